"""The view that decided a verdict, and the model's attention over it, as data URLs."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from tilegate.classifier import OnProgress, Outcome
from tilegate.contract import MAX_VIEWS, Array
from tilegate.coverage import Box, Place
from tilegate.decision.verdict import Stretch, Verdict
from tilegate.errors import ImageError
from tilegate.files.inputs import read_source
from tilegate.geometry import Geometry
from tilegate.imaging import display_size, first_view, read_views
from tilegate.imaging.frames import Size
from tilegate.imaging.windows import STRIP_ASPECT
from tilegate.media import is_media
from tilegate.system.progress import Bars
from tilegate_cli.console import short_name

if TYPE_CHECKING:
    from tilegate_cli.pages.stills import Still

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
    stretches: Mapping[Stretch, "Thumbnail"] = field(default_factory=dict)
    """A frame of each stretch that a video's card lists."""


def thumbnails(results: Sequence[tuple[str, Outcome]]) -> Iterator[Thumbnail | None]:
    """One for each path and outcome, or None where the file cannot be shown."""
    with Bars() as bars:
        for path, outcome in bars.track(results, description="Making thumbnails"):
            yield _thumbnail(Path(path), outcome, bars)


def _thumbnail(path: Path, outcome: Outcome, bars: Bars) -> Thumbnail | None:
    if not isinstance(outcome, Verdict) or not outcome.views:
        return None
    try:
        if not is_media(path):
            return _of_image(path, outcome)
        with bars.item(short_name(path)) as on_progress:
            return _of_media(path, outcome, on_progress)
    except (ImageError, ModuleNotFoundError):  # it has gone, or only the server has its decoder
        return None


def _of_media(path: Path, verdict: Verdict, on_progress: OnProgress) -> Thumbnail | None:
    from tilegate_cli.pages.stills import find_stills  # the base install lacks what it imports

    deciding, frames = find_stills(path, verdict, _SQUARE, on_progress)
    if deciding is None:
        return None
    stretches = {stretch: _of_still(still) for stretch, still in frames.items()}
    return replace(_of_still(deciding), attention=_overlay(verdict), stretches=stretches)


def _of_still(still: "Still") -> Thumbnail:
    return Thumbnail(_data_url(still.picture, "jpeg"), _aspect(still.frame_size, still.box), None)


def _of_image(path: Path, verdict: Verdict) -> Thumbnail:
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
            return Thumbnail(_data_url(picture, "jpeg"), _aspect(size, box), _overlay(verdict))
    first = _data_url(Image.fromarray(first_view(data, _SQUARE)), "jpeg")
    return Thumbnail(first, _aspect(size, Place.box), None)


def _aspect(size: Size, box: Box) -> float:
    left, top, right, bottom = box
    aspect = (right - left) * size[0] / ((bottom - top) * size[1])
    return min(max(aspect, 1 / STRIP_ASPECT), STRIP_ASPECT)


def _overlay(verdict: Verdict) -> str:
    return _data_url(Image.fromarray(_tint(np.array(verdict.attention))), "png")


def _tint(attention: Array) -> Array:
    """`(rows, columns)` to uint8 RGBA. Only what has more than an even share is coloured."""
    excess = np.maximum(attention - attention.mean(), 0) / max(attention.max(), 1e-9)
    colour = np.broadcast_to(_TINT, (*attention.shape, 3))
    return np.dstack([colour, excess * _DEEPEST_TINT]).astype(np.uint8)


def _data_url(picture: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    picture.save(file, kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
