"""Bundles that are made from the package's own files on first use, and then kept."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from tilegate.bundle import MANIFEST
from tilegate.folders import cache_folder
from tilegate.progress import console

HERE = Path(__file__).parent
PROMPTS, HEAD, INTENT = HERE / "prompts.toml", HERE / "head.npz", HERE / "intent.npz"
NO_CATS = HERE.parent / "no_cats.toml"
_RECIPE = b"1"
"""Raise this when an export of the same files comes out differently, to have it made again."""


def cached_starter() -> Path:
    def export(out: Path) -> None:
        from tilegate_export.starter.export import export_starter

        export_starter(out)

    return _cached("starter", [PROMPTS, HEAD, INTENT], export)


def cached_no_cats() -> Path:
    """A bundle that blocks cats, to see blocking work without explicit images."""

    def export(out: Path) -> None:
        from tilegate_export.prompts import export_prompts

        export_prompts(NO_CATS, out)

    return _cached("no-cats", [NO_CATS], export)


def _cached(name: str, sources: list[Path], export: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(_RECIPE + b"".join(file.read_bytes() for file in sources))
    folder = cache_folder() / f"{name}-{digest.hexdigest()[:12]}"
    if not (folder / MANIFEST).exists():
        with FileLock(folder.with_suffix(".lock")):
            if not (folder / MANIFEST).exists():
                console.print(f"Making the {name} bundle, once, in {folder}")
                export(folder)
    return folder
