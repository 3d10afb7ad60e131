"""Finding the files that a user means by a list of files and folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path


def find_files(arguments: Iterable[str | Path]) -> Iterator[str]:
    """Every file, whatever its name, in sorted order. Each path starts with its argument as given.

    What cannot be listed is yielded too, so that reading it reports why it was not judged.
    """
    for argument in arguments:
        yield from _walk(os.fspath(argument), frozenset())


def _walk(path: str, ancestors: frozenset[Path]) -> Iterator[str]:
    try:
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        yield path
        return
    real = Path(path).resolve()
    if real in ancestors:  # a link back to a folder that is being walked
        return
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, ancestors | {real})
        elif entry.is_file() or not Path(entry.path).exists():  # a pipe would block the reader
            yield entry.path
