"""Bundles that are exported on first use, and then kept."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from tilegate.bundle import MANIFEST
from tilegate.files.cache import cache_folder
from tilegate.system.progress import console
from tilegate_export import starter

_EXPORT_VERSION = b"3"
"""Raise this when the same sources export differently, so that cached bundles are made again."""


def cached_starter() -> Path:
    def export(out: Path) -> None:
        from tilegate_export.starter.export import export_starter

        export_starter(out)

    return _cached("starter", [starter.PROMPTS, starter.HEAD, starter.INTENT], export)


def cached_prompts(categories: Path) -> Path:
    """The zero-shot bundle for a categories file that has prompts."""

    def export(out: Path) -> None:
        from tilegate_export.prompts import export_prompts

        export_prompts(categories, out)

    return _cached(categories.stem, [categories], export)


def _cached(name: str, sources: list[Path], export: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(_EXPORT_VERSION + b"".join(file.read_bytes() for file in sources))
    folder = cache_folder() / f"{name}-{digest.hexdigest()[:12]}"
    if not (folder / MANIFEST).exists():
        with FileLock(folder.with_suffix(".lock")):
            if not (folder / MANIFEST).exists():
                console.print(f"Making the {name} bundle, once, in {folder}")
                export(folder)
    return folder
