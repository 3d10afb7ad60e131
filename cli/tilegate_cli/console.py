"""Messages for the person at the terminal. They go to stderr, which leaves stdout for results."""

import logging
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tilegate.datasets.passes import Skipped

_LONGEST_NAME = 28


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a file name cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def short_name(path: Path) -> str:
    """For a progress bar, which must have room beside it."""
    name = printable(path.name)
    return name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def say_skipped(skipped: "Iterable[Skipped]") -> None:
    for file in skipped:
        say(f"Skipped {file.path}: {file.message}")


def say_log() -> None:
    """Show what the server and the gateway log."""

    class Say(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(record.getMessage())

    for package in ("tilegate_server", "tilegate_gateway"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [Say()], False
        logger.setLevel(logging.INFO)
