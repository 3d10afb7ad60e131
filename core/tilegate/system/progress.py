"""Progress bars, drawn on stderr and only at a terminal."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

T = TypeVar("T")
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # so that results scroll above the bar
        disable=not console.is_terminal,
    ) as progress:
        yield from progress.track(items, total=total, description=description)


@contextmanager
def phase(description: str) -> Iterator[None]:
    """Name a long piece of work, with a spinner while it lasts."""
    if console.is_terminal:
        with console.status(Text(description)):
            yield
    else:
        console.print(f"{description}...")
        yield
