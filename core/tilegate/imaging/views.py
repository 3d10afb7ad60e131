"""The views of one image, scaled for the model."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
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
from tilegate.imaging.frames import Frame, Reading, Size
from tilegate.imaging.panels import may_have_panels
from tilegate.imaging.readers import read_frames
from tilegate.imaging.selection import DISTINCT, Candidate, Selection
from tilegate.imaging.windows import Window, whole_box, windows

MAX_WINDOWS = 6_000
"""And panels, summed over all frames. Beyond it frames get none, and the coverage is incomplete."""
_FEW_PIXELS = 256
_THINNEST = 8
_LARGEST_TINY_SIDE = 16


@dataclass(frozen=True)
class Views:
    pictures: Array
    """uint8 `(views, size, size, 3)`. The first is the whole of the first frame."""
    names: tuple[str, ...]
    places: tuple[Place, ...]
    coverage: Coverage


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
    sampler = _Sampler(reading, geometry, max_views, close_windows)
    with _out_of_memory_as_error():
        for frame in read_frames(data, reading):
            sampler.add(frame)
        return sampler.views()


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


class _Sampler:
    """Offers the candidates of each frame to a `Selection`."""

    def __init__(
        self, reading: Reading, geometry: Geometry, max_views: int, close_windows: bool
    ) -> None:
        self._reading, self._geometry, self._close_windows = reading, geometry, close_windows
        self._selection = Selection(max_views)
        self._windows_left = MAX_WINDOWS
        self._shows_something = False
        self._is_empty = True

    def add(self, frame: Frame) -> None:
        views = FrameViews(frame, self._geometry)
        if _is_too_small(views.size):
            self._offer(views.whole()[:1] if self._is_empty else [])
            return
        self._shows_something = True
        parts = self._admitted(
            windows(views.size, self._geometry, self._close_windows), frame.count
        )
        whole = self._offer(views.whole())
        closer = self._offer(views.parts(parts))
        telling = closer if parts else whole  # a strip is too squashed in its whole view
        if any(map(_may_have_new_panels, telling)):
            panels = [each for each in views.panels() if not any(map(each.matches, parts))]
            if self._admitted(panels):
                self._offer(views.sharp_enough_for(panels).parts(panels))

    def views(self) -> Views:
        chosen, covered = self._selection.choose()
        if self._reading.has_gaps or not covered:
            coverage = Coverage.INCOMPLETE
        else:
            coverage = Coverage.COMPLETE if self._shows_something else Coverage.TOO_SMALL
        pictures = np.stack([np.asarray(view.picture) for view in chosen])
        names, places = zip(*((view.name, view.place) for view in chosen), strict=True)
        return Views(pictures, names, places, coverage)

    def _offer(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Return those that do not repeat the frame before."""
        new = []
        for candidate in candidates:
            if not self._is_empty:
                self._reading.budget.check(self._reading.work)
            self._is_empty = False
            if self._selection.add(candidate):
                new.append(candidate)
        return new

    def _admitted(self, parts: list[Window], frames: int = 1) -> list[Window]:
        if len(parts) * frames > MAX_WINDOWS or len(parts) > self._windows_left:
            self._reading.has_gaps = True
            return []
        self._windows_left -= len(parts)
        return parts


def _may_have_new_panels(candidate: Candidate) -> bool:
    if candidate.picture is None or not (candidate.is_still or candidate.jump > DISTINCT):
        return False  # in a moving picture, the layout changes only with the scene
    # In a view from few pixels, even the smallest panel would show as detail.
    return may_have_panels(candidate.picture) and (
        min(candidate.source) > _FEW_PIXELS or not candidate.is_flat
    )


def may_be_one_view(size: Size, profile: bytes | None, geometry: Geometry, close: bool) -> bool:
    """Whether an opaque still picture of this upright size is one view, unless it has panels."""
    return not (_is_too_small(size) or windows(size, geometry, close) or is_drastic(profile))


def one_view(picture: Array) -> Views | None:
    """For a picture that `may_be_one_view` and was scaled elsewhere. None if it may have panels."""
    if may_have_panels(Image.fromarray(picture)):
        return None
    return Views(picture[None], (WHOLE,), (Place(),), Coverage.COMPLETE)


def _is_too_small(size: Size) -> bool:
    return min(size) < _THINNEST or max(size) <= _LARGEST_TINY_SIDE


def _reduction(geometry: Geometry, close_windows: bool, size: Size) -> float:
    parts = windows(size, geometry, close_windows)
    return allowed_reduction([whole_box(size, geometry), *(part.box for part in parts)], geometry)
