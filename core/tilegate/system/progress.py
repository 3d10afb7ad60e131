"""Progress bars, drawn on stderr and only at a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console, RenderableType
from rich.progress import MofNCompleteColumn, Progress, Task, TextColumn
from rich.text import Text

T = TypeVar("T")
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
_QUICK_S = 0.5
"""An item that is done sooner gets no bar of its own, which would only flicker."""


class Bars(Progress):
    """One bar that counts items, and below it one for each item that takes long."""

    def __init__(self) -> None:
        super().__init__(
            TextColumn("{task.description}", markup=False),
            *Progress.get_default_columns()[1:],
            _Count(),
            console=console,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),  # so that results scroll above the bar
            disable=not console.is_terminal,
        )

    @contextmanager
    def item(self, name: str) -> Iterator[Callable[[float], None]]:
        """Gives a function to call with the share that is done. Until then, the bar pulses."""
        task = self.add_task(name, total=None, is_item=True)
        try:
            yield lambda share: self.update(task, total=1, completed=share)
        finally:
            self.remove_task(task)

    def get_renderables(self) -> Iterable[RenderableType]:
        yield self.make_tasks_table(
            task for task in self.tasks if not task.fields or (task.elapsed or 0) > _QUICK_S
        )


class _Count(MofNCompleteColumn):
    def render(self, task: Task) -> Text:
        return Text() if task.fields else super().render(task)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with Bars() as bars:
        yield from bars.track(items, total=total, description=description)


@contextmanager
def phase(description: str) -> Iterator[None]:
    """Name a long piece of work, with a spinner while it lasts."""
    if console.is_terminal:
        with console.status(Text(description)):
            yield
    else:
        console.print(f"{description}...")
        yield
