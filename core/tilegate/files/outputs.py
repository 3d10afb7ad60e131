"""Every file and folder that a command writes goes through here.

An output replaces only what tilegate wrote and nobody has changed since, and it appears whole or
not at all. Commands call a `check_` function before their work, and writing checks again.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from tilegate.errors import InputError
from tilegate.files.inputs import sha256_of
from tilegate.files.scratch import abandoned_folders, scratch_folder

RECEIPT = "tilegate-files.json"
"""Lists what tilegate wrote in a folder that has no manifest to do so."""

Hashes = Mapping[str, str]
"""The SHA-256 of each file, by its path within a folder."""


def check_file(path: Path) -> None:
    """Raise unless `path` is new, empty, or as `new_file` left it with its checksum."""
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device; name a file")
    if path.exists() and path.stat().st_size and not _has_its_checksum(path):
        raise InputError(f"{path} exists and may hold your own work; move it or name another file")


@contextmanager
def new_file(path: Path, *, replaceable: bool = False) -> Iterator[Path]:
    """Yield a path to write, which becomes `path` when the block succeeds.

    A `replaceable` file, such as a page or a plot, ends in a checksum by which a later run knows
    it. Files that users are meant to edit get none, and so are never replaced.
    """
    check_file(path)
    with rewritten_file(path) as draft:
        yield draft
        if replaceable:
            checksum = _checksum_line(sha256_of(draft))
            with draft.open("ab") as file:
                file.write(checksum)
        check_file(path)


@contextmanager
def rewritten_file(path: Path) -> Iterator[Path]:
    """As `new_file`, unchecked: for a file that is tilegate's own, or that it edits in place."""
    path = path.resolve()
    with scratch_folder(path.parent) as scratch:
        draft = scratch / f"draft{path.suffix}"
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
            with suppress(PermissionError, AttributeError):  # it takes root, and not on Windows
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        draft.replace(path)


def check_folder(out: Path, written: Hashes) -> None:
    """Raise unless each file under `out` is one of those `written`, and unchanged."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; name a folder")
    abandoned = abandoned_folders(out)
    for path in out.rglob("*"):
        name = path.relative_to(out).as_posix()
        is_leftover = path.match("__pycache__/*.pyc") or any(map(path.is_relative_to, abandoned))
        if is_leftover or (path.is_dir() and not path.is_symlink()):
            continue
        if name not in written or not path.is_file():
            raise InputError(f"{out} holds {name!r}, which would be lost; name another folder")
        if sha256_of(path) != written[name]:
            raise InputError(
                f"{out} holds {name!r} with changes that would be lost; name another folder"
            )


@contextmanager
def new_folder(out: Path, written: Callable[[Path], Hashes]) -> Iterator[Path]:
    """Yield an empty folder, which becomes `out` when the block succeeds.

    `written` lists what tilegate wrote in an existing `out`.
    """
    out = out.resolve()
    check_folder(out, written(out))
    out.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(out.parent) as scratch:
        (draft := scratch / "draft").mkdir()
        yield draft
        check_folder(out, written(out))
        # The old one steps aside in plain sight, where a kill between the renames cannot lose it.
        old = out.with_name(f"{out.name}{scratch.name}")
        if out.exists():
            out.rename(old)
        draft.rename(out)
        if old.exists():
            old.rename(scratch / "old")


@contextmanager
def filled_folder(out: Path, last: str) -> Iterator[Path]:
    """Yield a folder whose files move into the empty `out` afterwards, the one named `last` last.

    Unlike `new_folder`, this works where `out` is a mounted volume.
    """
    check_folder(out, {})
    out.mkdir(parents=True, exist_ok=True)
    with scratch_folder(out) as scratch:
        (draft := scratch / "draft").mkdir()
        yield draft
        for file in sorted(draft.iterdir(), key=lambda file: file.name == last):
            check_file(out / file.name)
            file.replace(out / file.name)


def write_receipt(folder: Path) -> None:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    hashes = {path.relative_to(folder).as_posix(): sha256_of(path) for path in files}
    (folder / RECEIPT).write_text(json.dumps({"format_version": 1, "files": hashes}, indent=2))


def read_receipt(folder: Path) -> Hashes:
    try:
        hashes = json.loads((folder / RECEIPT).read_bytes())["files"]
        return {**hashes, RECEIPT: sha256_of(folder / RECEIPT)}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _checksum_line(digest: str) -> bytes:
    """A comment in HTML and SVG, and ignored after the end of a PNG, JPEG or PDF."""
    return f"\n<!-- tilegate sha256 {digest} -->\n".encode()


def _has_its_checksum(path: Path) -> bool:
    length = len(_checksum_line("0" * 64))
    with path.open("rb") as file:
        end = file.seek(max(0, path.stat().st_size - length))
        if not (line := file.read()).startswith(b"\n<!-- tilegate"):
            return False
        file.seek(0)
        return line == _checksum_line(hashlib.sha256(file.read(end)).hexdigest())
