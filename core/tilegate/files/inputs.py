"""Finding and reading the files that a user names."""

import hashlib
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tilegate.contract import MAX_IMAGE_BYTES
from tilegate.errors import ImageError

Source = bytes | Path
"""A file's content, or the file."""


def read_source(source: Source) -> bytes:
    """The bytes to judge, refused here when there are too many to send."""
    if isinstance(source, Path):
        try:
            with source.open("rb") as file:
                source = file.read(
                    min(source.stat().st_size or MAX_IMAGE_BYTES, MAX_IMAGE_BYTES) + 1
                )
        except OSError as error:
            raise _unreadable(error) from error
    if len(source) > MAX_IMAGE_BYTES:
        raise ImageError(f"the file is over {MAX_IMAGE_BYTES >> 20} MiB", "too_many_bytes")
    return source


@contextmanager
def open_source(source: Source) -> Iterator[BinaryIO]:
    """For a file that is read in parts, and so may be of any size."""
    try:
        file = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
    except OSError as error:
        raise _unreadable(error) from error
    with file:
        yield file


def _unreadable(error: OSError) -> ImageError:
    return ImageError(f"cannot read the file: {error.strerror}", "no_file")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
