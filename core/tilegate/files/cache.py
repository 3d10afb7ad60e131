"""Where tilegate keeps what it can make again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("TILEGATE_CACHE") or user_cache_path("tilegate"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder
