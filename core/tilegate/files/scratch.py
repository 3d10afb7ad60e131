"""Temporary folders that a later command removes if their owner was killed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = ".tilegate-"
_LOCK = ".lock"
"""Held for as long as the owner lives. The kernel releases it even after `kill -9`."""
_MARKER = ".tilegate-scratch"
"""Made once the lock is held. A folder without it is never removed."""


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A new private folder in `parent`. Abandoned ones there are removed first."""
    for folder in abandoned_folders(parent):
        shutil.rmtree(folder, ignore_errors=True)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as name,
        FileLock(Path(name, _LOCK)),
    ):
        Path(name, _MARKER).touch()
        yield Path(name)


def abandoned_folders(parent: Path) -> list[Path]:
    abandoned = []
    for marker in parent.glob(f"{_PREFIX}*/{_MARKER}"):
        # It may be in use (a timeout), another user's, or gone by now.
        with suppress(OSError), FileLock(marker.with_name(_LOCK), timeout=0):
            abandoned.append(marker.parent)
    return abandoned
