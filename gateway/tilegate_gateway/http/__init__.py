"""The HTTP API, and the page for trying an image."""
