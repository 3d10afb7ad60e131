"""One pass over a user's files, in which an unreadable one is set aside."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from tilegate.errors import ImageError, InputError, TilegateError
from tilegate.moderator import Moderator
from tilegate.progress import track

T = TypeVar("T")


@dataclass(frozen=True)
class Skipped:
    path: str
    message: str


@dataclass(frozen=True)
class Pass(Generic[T]):
    results: dict[int, T]
    """By index into the paths, in order."""
    skipped: tuple[Skipped, ...]


def run_over(paths: Sequence[Path], work: Callable[[Path], T]) -> Pass[T]:
    """`work` runs a `Moderator` on one file. Any failure but the image's own ends the pass."""

    def attempt(path: Path) -> T | TilegateError:
        try:
            return work(path)
        except ImageError as error:
            return error.detached()

    results, skipped = {}, []
    pool = ThreadPoolExecutor(Moderator.concurrency)
    try:
        for index, outcome in enumerate(track(pool.map(attempt, paths), "Judging", len(paths))):
            if isinstance(outcome, TilegateError):
                skipped.append(Skipped(str(paths[index]), outcome.message))
            else:
                results[index] = outcome
    finally:
        pool.shutdown(cancel_futures=True)
    if not results:
        first = f", such as {skipped[0].path}: {skipped[0].message}" if skipped else ""
        raise InputError(f"no image could be read among {len(paths)} files{first}")
    return Pass(results, tuple(skipped))
