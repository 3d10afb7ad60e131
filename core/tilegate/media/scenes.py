"""Dividing a video's frames into scenes, and passing over those that show nothing new."""

from math import inf

from tilegate.imaging.thumbnails import DISTINCT, SAME, SIMILAR, Thumbnail

_SHORTEST_SCENE_S, _LONGEST_SCENE_S = 0.5, 4.0
"""Quicker cuts share a scene, in which repeats cost nothing. A long take starts a new one."""
_BETWEEN_MOVING_FRAMES_S = 0.25
_CUT_OVER_MOVEMENT = 2


class SceneDetector:
    def __init__(self) -> None:
        self._previous: Thumbnail | None = None
        self._movement = 0.0
        """The recent distance from one frame to the next, without cuts."""
        self._kept: Thumbnail | None = None
        self._kept_s = self._scene_s = -inf
        self._scene_has_changed = False

    def see(self, frame: Thumbnail, time_s: float) -> tuple[bool, bool]:
        """Whether the frame is a candidate for a view, and whether it starts a scene."""
        previous, self._previous = self._previous, frame
        step = frame.distance(previous) if previous else inf
        is_cut = step > max(DISTINCT, _CUT_OVER_MOVEMENT * self._movement)
        self._movement += (min(step, 1) - self._movement) / 8
        if self._kept and not is_cut and abs(time_s - self._kept_s) < _BETWEEN_MOVING_FRAMES_S:
            return False, False
        change, age_s = (
            frame.distance(self._kept) if self._kept else inf,
            abs(time_s - self._scene_s),
        )
        starts_scene = (is_cut and age_s >= _SHORTEST_SCENE_S) or (
            age_s >= _LONGEST_SCENE_S and (change > SAME or self._scene_has_changed)
        )
        if not starts_scene and change <= SIMILAR:
            return False, False
        self._kept, self._kept_s, self._scene_has_changed = frame, time_s, not starts_scene
        if starts_scene:
            self._scene_s = time_s
        return True, starts_scene
