"""From frames to views: which parts of each frame are offered to the selection."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from tilegate.contract import ROUND, Array
from tilegate.coverage import Coverage, Place
from tilegate.geometry import Geometry
from tilegate.imaging.candidates import FrameViews
from tilegate.imaging.frames import Frame, Size
from tilegate.imaging.panels import may_have_panels
from tilegate.imaging.selection import Candidate, Selection
from tilegate.imaging.thumbnails import DISTINCT
from tilegate.imaging.windows import Window, windows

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


class Sampler:
    def __init__(
        self,
        geometry: Geometry,
        max_views: int,
        close_windows: bool,
        spare_views: int = ROUND,
        check_time: Callable[[], None] = lambda: None,
    ) -> None:
        """`check_time` may raise, to end a file that takes too long."""
        self._geometry, self._close_windows, self._check_time = geometry, close_windows, check_time
        self._selection = Selection(max_views, spare_views)
        self._has_gaps = False
        self._windows_left = MAX_WINDOWS
        self._shows_something = False
        self._is_empty = True

    def add(self, frame: Frame) -> None:
        views = FrameViews(frame, self._geometry)
        if is_too_small(views.size):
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
        if self._has_gaps or not covered:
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
                self._check_time()
            self._is_empty = False
            if self._selection.add(candidate):
                new.append(candidate)
        return new

    def _admitted(self, parts: list[Window], frames: int = 1) -> list[Window]:
        if len(parts) * frames > MAX_WINDOWS or len(parts) > self._windows_left:
            self._has_gaps = True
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


def is_too_small(size: Size) -> bool:
    return min(size) < _THINNEST or max(size) <= _LARGEST_TINY_SIDE
