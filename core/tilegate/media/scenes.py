"""Dividing a video's frames into scenes, and passing over those that show nothing new."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np

from tilegate.contract import Array
from tilegate.imaging.thumbnails import DISTINCT, SAME, SIMILAR, Thumbnail

_SHORTEST_SCENE_S, _LONGEST_SCENE_S = 0.5, 4.0
"""Quicker cuts share a scene, in which repeats cost nothing. A long take starts a new one."""
_BETWEEN_LOOKS_S = 0.2
_CUT_OVER_MOVEMENT = 2
_SHORTEST_SLIDE_S = 0.25
"""Frames this far apart are slides, whose differences are no movement."""
_NEW_COLOURS = 0.2
"""Movement only rearranges a picture. When this share of its colours changes, it shows more."""


@dataclass(frozen=True)
class _Kept:
    thumbnail: Thumbnail
    histogram: Array


class SceneDetector:
    def __init__(self) -> None:
        self._previous: Thumbnail | None = None
        self._movement = 0.0
        """The recent distance from one frame to the next."""
        self._kept: _Kept | None = None
        self._previous_s = self._looked_s = self._scene_s = -inf
        self._scene_has_changed = False

    def see(
        self, frame: Thumbnail, colours: Callable[[], Array], time_s: float
    ) -> tuple[bool, bool]:
        """Whether the frame is a candidate for a view, and whether it starts a scene.

        `colours` gives samples of the frame as `(3, samples)`, in YUV and in levels of 255.
        """
        is_cut = self._is_cut(frame, time_s)
        if not is_cut and abs(time_s - self._looked_s) < _BETWEEN_LOOKS_S:
            return False, False
        self._looked_s, kept, age_s = time_s, self._kept, abs(time_s - self._scene_s)
        change = frame.distance(kept.thumbnail) if kept else inf
        starts_scene = (is_cut and age_s >= _SHORTEST_SCENE_S) or (
            age_s >= _LONGEST_SCENE_S and (change > SAME or self._scene_has_changed)
        )
        if not starts_scene and change <= SIMILAR:
            return False, False
        histogram = _histogram(colours())
        is_rearranged = kept and np.abs(histogram - kept.histogram).sum() / 2 < _NEW_COLOURS
        if is_rearranged and not starts_scene and not is_cut:
            return False, False
        self._kept, self._scene_has_changed = _Kept(frame, histogram), not starts_scene
        if starts_scene:
            self._scene_s = time_s
        return True, starts_scene

    def _is_cut(self, frame: Thumbnail, time_s: float) -> bool:
        previous, is_slide = self._previous, time_s - self._previous_s >= _SHORTEST_SLIDE_S
        self._previous, self._previous_s = frame, time_s
        if previous is None:
            return True
        step, usual = frame.distance(previous), self._movement
        self._movement += (min(step, 1) - usual) / 8
        return step > max(DISTINCT, 0 if is_slide else _CUT_OVER_MOVEMENT * usual)


def _histogram(colours: Array) -> Array:
    """The share of the samples at each of 8 levels of brightness and 16 by 16 of colour."""
    luma, blue, red = colours
    cells = (luma >> 5) << 8 | (blue + 8 >> 4 & 15) << 4 | red + 8 >> 4 & 15
    return np.asarray(np.bincount(cells, minlength=2048) / len(cells))
