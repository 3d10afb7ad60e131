"""One pass over a user's image files, in which an unreadable file does not stop the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from tilegate.contract import Array
from tilegate.errors import ImageError, InputError, TilegateError
from tilegate.files.inputs import read_source
from tilegate.geometry import Geometry
from tilegate.imaging import first_view
from tilegate.moderator import Moderator
from tilegate.system.progress import track
from tilegate.system.threads import cores, ordered_map

T = TypeVar("T")


@dataclass(frozen=True)
class Skipped:
    path: str
    message: str


@dataclass(frozen=True)
class PassResults(Generic[T]):
    results: dict[int, T]
    """Keyed by index into the paths, in order."""
    skipped: tuple[Skipped, ...]


def run_over(paths: Sequence[Path], work: Callable[[Path], T]) -> PassResults[T]:
    """Run a model on each file, in threads. Any failure but an `ImageError` ends the pass."""
    results, skipped = {}, []
    outcomes = ordered_map(work, paths, Moderator.concurrency, keep=ImageError)
    for index, outcome in enumerate(track(outcomes, "Judging", len(paths))):
        if isinstance(outcome, TilegateError):
            skipped.append(Skipped(str(paths[index]), outcome.message))
        else:
            results[index] = outcome
    if not results:
        first = f", such as {skipped[0].path}: {skipped[0].message}" if skipped else ""
        raise InputError(f"no image could be read among {len(paths)} files{first}")
    return PassResults(results, tuple(skipped))


def read_picture(path: Path, geometry: Geometry) -> Array:
    """uint8 `(size, size, 3)`: the file's first view, decoded as a server decodes it."""
    return first_view(read_source(path), geometry)


def read_pictures(paths: Iterable[Path], geometry: Geometry) -> Iterator[Array | TilegateError]:
    """`read_picture` for each file in order, or the reason why it cannot be read."""
    return ordered_map(partial(read_picture, geometry=geometry), paths, cores(), keep=ImageError)
