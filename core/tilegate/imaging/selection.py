"""Choosing which candidate views to judge, by farthest-point sampling on thumbnails."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from tilegate.contract import MAX_BATCH, Array
from tilegate.coverage import Place

SAME = 0.06
"""Pictures closer than this differ only by noise, so they share one view."""
DISTINCT = 0.7
"""A picture further than this from every judged one makes the coverage incomplete. Unrelated
photos are further apart than this."""
_SIDE = 32
_BLOCKS = 4
_MAX_SHIFT = 3
_NOISE_LEVELS = 1.5
_CONTRAST_FLOOR = 3
_KEPT_AFTER_PRUNING = 2 * MAX_BATCH
_MAX_HELD = 4 * _KEPT_AFTER_PRUNING


@dataclass(eq=False)
class Candidate:
    name: str
    place: Place
    picture: Image.Image | None
    """None after the candidate is dropped, to free its pixels. Its `thumbnail` is kept."""
    duration_ms: float = 0
    jump: float = 0
    """Its distance from the previous frame's candidate of the same track."""

    @cached_property
    def thumbnail(self) -> Array:
        """int16 `(side, side, 3)`: a small copy with its mean colour subtracted."""
        assert self.picture is not None
        pixels = np.asarray(self.picture.resize((_SIDE, _SIDE), Image.Resampling.BOX), np.int16)
        return np.asarray(pixels - pixels.reshape(-1, 3).sum(axis=0) // _SIDE**2, np.int16)

    @cached_property
    def contrast(self) -> float:
        return float(np.abs(self.thumbnail).mean())


class Thumbnails:
    """Measures how far several pictures are from one.

    The distance is that of the block that differs most, so an inset is not averaged away. It is
    relative to contrast, so faint pictures and line drawings are told apart as photos are.
    """

    def __init__(self, thumbnails: Array, contrasts: Array) -> None:
        """`(pictures, side, side, 3)` and `(pictures,)`."""
        self._thumbnails = thumbnails
        self._contrasts = contrasts

    @classmethod
    def of(cls, candidates: list[Candidate]) -> "Thumbnails":
        thumbnails = np.stack([candidate.thumbnail for candidate in candidates])
        return cls(thumbnails, np.array([candidate.contrast for candidate in candidates]))

    @classmethod
    def shifted(cls, candidate: Candidate) -> "Thumbnails":
        """One picture moved a little in every direction, as by a camera that pans or shakes."""
        padded = np.pad(candidate.thumbnail, [(_MAX_SHIFT,), (_MAX_SHIFT,), (0,)], "edge")
        shape = candidate.thumbnail.shape
        moved = sliding_window_view(padded, shape).reshape(-1, *shape)
        return cls(moved, np.full(len(moved), candidate.contrast))

    def distances(self, other: Candidate | None) -> Array:
        """`(pictures,)` distances to `other`, or to a blank picture of any colour if it is None."""
        thumbnail, contrast = (other.thumbnail, other.contrast) if other else (0, 0)
        delta = self._thumbnails - thumbnail
        block = _SIDE // _BLOCKS
        columns = np.abs(delta, out=delta).reshape(len(delta), _BLOCKS, block, -1)
        blocks = columns.sum(axis=2, dtype=np.int16).reshape(len(delta), _BLOCKS**2, -1)
        levels = blocks.sum(axis=2).max(axis=1) / (3 * block**2) - _NOISE_LEVELS
        return np.asarray(levels / (np.maximum(self._contrasts, contrast) + _CONTRAST_FLOOR))


class Selection:
    """Takes candidates as they are decoded, holding a bounded number of pictures."""

    def __init__(self) -> None:
        self._held: list[Candidate] = []
        self._dropped: list[Candidate] = []
        self._latest: dict[str, Candidate] = {}

    def add(self, candidate: Candidate, track: str) -> None:
        """`track` names one window and backdrop, and is the same through all the frames."""
        if before := self._latest.get(track):
            candidate.jump = float(Thumbnails.of([candidate]).distances(before)[0])
            if candidate.jump <= SAME:
                before.duration_ms += candidate.duration_ms
                return
        self._latest[track] = candidate
        self._held.append(candidate)
        if len(self._held) > _MAX_HELD:
            kept = set(_farthest_first(self._held, _KEPT_AFTER_PRUNING))
            for index, dropped in enumerate(self._held):
                if index not in kept:
                    dropped.picture = None
                    self._dropped.append(dropped)
            self._held = [held for held in self._held if held.picture]

    def choose(self, budget: int) -> tuple[list[Candidate], bool]:
        """Up to `budget` candidates in file order, and whether they represent all the others."""
        everything = self._held + self._dropped
        if len(everything) == 1:
            return everything, True
        chosen = [self._held[index] for index in sorted(_farthest_first(self._held, budget))]
        return chosen, _are_covered(everything, chosen)


def _are_covered(candidates: list[Candidate], judged: list[Candidate]) -> bool:
    """Whether each candidate is blank or resembles a judged view, allowing for a small shift."""
    thumbnails = Thumbnails.of(candidates)
    distances = np.stack([thumbnails.distances(view) for view in judged], axis=1)
    far = np.minimum(distances.min(axis=1), thumbnails.distances(None)) > DISTINCT
    shifted = cache(lambda view: Thumbnails.shifted(judged[view]))
    return all(
        any(
            shifted(view).distances(candidates[index]).min() <= DISTINCT
            for view in distances[index].argsort()[:2]
        )
        for index in np.flatnonzero(far)
    )


def _farthest_first(candidates: list[Candidate], budget: int) -> list[int]:
    """Indices in the order chosen, starting with 0. A larger budget only extends the list."""
    thumbnails = Thumbnails.of(candidates)
    jumps = np.array([candidate.jump for candidate in candidates])
    durations = np.array([candidate.duration_ms for candidate in candidates])
    weights = 1 + durations / max(durations.max(), 1)
    chosen = [0]
    gaps = thumbnails.distances(None)
    while len(chosen) < budget:
        gaps = np.minimum(gaps, thumbnails.distances(candidates[chosen[-1]]))
        if gaps.max() <= SAME:
            break
        # A scene cut counts double, so that one inserted frame outranks the frames of a slow pan.
        priority = (gaps + np.minimum(gaps, jumps)) * weights
        threshold = DISTINCT if gaps.max() > DISTINCT else SAME
        chosen.append(int(np.argmax(priority * (gaps > threshold))))
    return chosen
