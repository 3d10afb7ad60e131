"""Messages for the person at the terminal. They go to stderr, which leaves stdout for results."""

import sys


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a file name cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)
