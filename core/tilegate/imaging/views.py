"""The views of one image, scaled for the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np
from PIL import Image

from tilegate.contract import Array
from tilegate.coverage import Coverage, Place
from tilegate.errors import ImageError
from tilegate.geometry import Geometry
from tilegate.imaging.budget import Budget
from tilegate.imaging.candidates import WHOLE, FrameViews, allowed_reduction
from tilegate.imaging.colour import is_drastic
from tilegate.imaging.frames import Reading, Size
from tilegate.imaging.panels import may_have_panels
from tilegate.imaging.readers import read_frames
from tilegate.imaging.sampler import Sampler, Views, is_too_small
from tilegate.imaging.windows import whole_box, windows


def read_views(
    data: bytes,
    geometry: Geometry,
    max_views: int = 1,
    close_windows: bool = False,
    budget_ms: float = inf,
) -> Views:
    """What a person would see in a file, in at most `max_views` pictures. Raises `ImageError`.

    A file that would take more than about `budget_ms` is refused as `too_heavy`.
    """
    reading = start_reading(data, geometry, close_windows, budget_ms)
    sampler = Sampler(geometry, max_views, close_windows, check_time=lambda: reading.spend(0))
    with _out_of_memory_as_error():
        for frame in read_frames(data, reading):
            sampler.add(frame)
        views = sampler.views()
    return replace(views, coverage=Coverage.INCOMPLETE) if reading.has_gaps else views


def first_view(data: bytes, geometry: Geometry) -> Array:
    """uint8 `(size, size, 3)`: the first of `read_views`, without the search for the others."""
    with _out_of_memory_as_error():
        frame = next(read_frames(data, start_reading(data, geometry, False, inf)))
        return np.array(FrameViews(frame, geometry).whole()[0].picture)


@contextmanager
def _out_of_memory_as_error() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        message = "there is not enough memory to decode the file"
        raise ImageError(message, "out_of_memory") from error


def start_reading(
    data: bytes, geometry: Geometry, close_windows: bool, budget_ms: float
) -> Reading:
    reduction = partial(_reduction, geometry, close_windows)
    return Reading(reduction, read_frames, Budget(data, budget_ms))


def may_be_one_view(size: Size, profile: bytes | None, geometry: Geometry, close: bool) -> bool:
    """Whether an opaque still picture of this upright size is one view, unless it has panels."""
    return not (is_too_small(size) or windows(size, geometry, close) or is_drastic(profile))


def one_view(picture: Array) -> Views | None:
    """For a picture that `may_be_one_view` and was scaled elsewhere. None if it may have panels."""
    if may_have_panels(Image.fromarray(picture)):
        return None
    return Views(picture[None], (WHOLE,), (Place(),), Coverage.COMPLETE)


def _reduction(geometry: Geometry, close_windows: bool, size: Size) -> float:
    parts = windows(size, geometry, close_windows)
    return allowed_reduction([whole_box(size, geometry), *(part.box for part in parts)], geometry)
