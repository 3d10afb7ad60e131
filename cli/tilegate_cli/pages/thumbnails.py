"""The view that decided a verdict, and the model's attention over it, as data URLs."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from tilegate.classifier import Outcome, read_source
from tilegate.contract import MAX_BATCH, Array
from tilegate.errors import ImageError
from tilegate.geometry import Geometry
from tilegate.imaging import display_size, read_views
from tilegate.imaging.windows import STRIP_ASPECT
from tilegate.progress import track
from tilegate.verdict import Verdict

_SQUARE = Geometry(grid=1, side=224)
_TINT = (255, 0, 140)
_DEEPEST_TINT = 150


@dataclass(frozen=True)
class Thumbnail:
    picture: str
    """Squashed to a square, as the model saw it. The page stretches it back to `aspect`."""
    aspect: float
    attention: str | None
    """None when the deciding view was not found again, and the picture is the file's first."""


def thumbnails(results: Sequence[tuple[str, Outcome]]) -> Iterator[Thumbnail | None]:
    """One for each path and outcome, or None where the file cannot be shown."""
    for path, outcome in track(results, "Making thumbnails"):
        try:
            yield _thumbnail(Path(path), outcome) if isinstance(outcome, Verdict) else None
        except ImageError:  # it has gone since, or only the server has its decoder
            yield None


def _thumbnail(path: Path, verdict: Verdict) -> Thumbnail:
    data = read_source(path)
    width, height = display_size(data)
    whole = min(max(width / height, 1 / STRIP_ASPECT), STRIP_ASPECT)
    # A verdict does not say which policy chose its views, so look among those of either.
    for close_windows in (False, True):
        views = read_views(data, _SQUARE, MAX_BATCH, close_windows)
        if verdict.view in views.names:
            picture = _data_url(views.pictures[views.names.index(verdict.view)], "jpeg")
            aspect = 1 if "window" in verdict.view else whole
            return Thumbnail(picture, aspect, _data_url(_tint(np.array(verdict.attention)), "png"))
    return Thumbnail(_data_url(views.pictures[0], "jpeg"), whole, None)


def _tint(attention: Array) -> Array:
    """`(rows, columns)` to uint8 RGBA. Only what has more than an even share is coloured."""
    excess = np.maximum(attention - attention.mean(), 0) / max(attention.max(), 1e-9)
    colour = np.broadcast_to(_TINT, (*attention.shape, 3))
    return np.dstack([colour, excess * _DEEPEST_TINT]).astype(np.uint8)


def _data_url(pixels: Array, kind: str) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
