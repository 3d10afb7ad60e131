"""Finding, reading and writing users' files."""
