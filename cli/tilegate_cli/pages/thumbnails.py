"""The view that decided a verdict, and the model's attention over it, as data URLs."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from tilegate.classifier import Outcome
from tilegate.contract import MAX_VIEWS, Array
from tilegate.coverage import Box, Place
from tilegate.decision.verdict import Verdict
from tilegate.errors import ImageError
from tilegate.files.inputs import read_source
from tilegate.geometry import Geometry
from tilegate.imaging import display_size, first_view, read_views
from tilegate.imaging.frames import Size
from tilegate.imaging.windows import STRIP_ASPECT
from tilegate.system.progress import track

_SQUARE = Geometry(grid=1, side=224)
_CROPPING = Geometry(grid=1, side=224, crop=0.875)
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
    size = display_size(data)
    # A verdict does not say which model and policy chose its views, so look among those of each.
    for geometry, close_windows in product((_SQUARE, _CROPPING), (False, True)):
        views = read_views(data, geometry, MAX_VIEWS, close_windows)
        if verdict.view in views.names:
            index, box = views.names.index(verdict.view), verdict.place.box
            picture = Image.fromarray(views.pictures[index])
            if views.places[index].box == Place.box:  # the model may have cropped it
                left, top, right, bottom = (edge * _SQUARE.size for edge in box)
                picture = picture.crop((left, top, right, bottom))
            overlay = _data_url(Image.fromarray(_tint(np.array(verdict.attention))), "png")
            return Thumbnail(_data_url(picture, "jpeg"), _aspect(size, box), overlay)
    first = _data_url(Image.fromarray(first_view(data, _SQUARE)), "jpeg")
    return Thumbnail(first, _aspect(size, Place.box), None)


def _aspect(size: Size, box: Box) -> float:
    left, top, right, bottom = box
    aspect = (right - left) * size[0] / ((bottom - top) * size[1])
    return min(max(aspect, 1 / STRIP_ASPECT), STRIP_ASPECT)


def _tint(attention: Array) -> Array:
    """`(rows, columns)` to uint8 RGBA. Only what has more than an even share is coloured."""
    excess = np.maximum(attention - attention.mean(), 0) / max(attention.max(), 1e-9)
    colour = np.broadcast_to(_TINT, (*attention.shape, 3))
    return np.dstack([colour, excess * _DEEPEST_TINT]).astype(np.uint8)


def _data_url(picture: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    picture.save(file, kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
