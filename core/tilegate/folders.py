"""Where tilegate keeps what it makes, and how it writes a folder whole or not at all."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from tilegate.errors import InputError


def cache_folder() -> Path:
    """Holds only what can be made again."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("TILEGATE_CACHE") or user_cache_path("tilegate"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def staged(out: Path, owned: Collection[str]) -> Iterator[Path]:
    """Yield an empty folder that becomes `out` when the block succeeds.

    An existing `out` is replaced only if it holds nothing but the `owned` names.
    """
    out = out.resolve()
    if out.is_file():
        raise InputError(f"{out} is a file; name a folder")
    if foreign := sorted(entry.name for entry in out.glob("*") if entry.name not in owned):
        raise InputError(f"{out} holds {foreign[0]!r}, which would be lost; name another folder")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        yield new
        if out.exists():
            out.rename(Path(scratch, "old"))
        new.rename(out)
