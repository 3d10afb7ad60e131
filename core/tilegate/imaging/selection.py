"""Choosing which candidate views to judge, by farthest-point sampling on thumbnails."""

from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from tilegate.contract import ROUND, Array
from tilegate.coverage import Place
from tilegate.imaging.detail import MOST_FLAT_DETAIL, detail, sample
from tilegate.imaging.frames import Size

SAME = 0.06
"""Pictures closer than this differ only by noise, so they share one view."""
DISTINCT = 0.7
"""A picture further than this from every judged one makes the coverage incomplete. Unrelated
photos are further apart than this."""
SIMILAR = 0.3
"""Beyond the first round, a still picture gets a view if it is further than this from the rest."""
_STILL_MS = 500
_FLAT_VIEWS = 4
"""The most views that flat shapes get, beside the first view."""
_STANDS_OUT = 2
_SIDE = 32
_BLOCKS = 4
_MAX_SHIFT = 3
_NOISE_LEVELS = 1.5
_CONTRAST_FLOOR = 3
_KEPT_AT_LEAST = 64
_PRUNED_EVERY = 192


@dataclass(eq=False)
class Candidate:
    name: str
    track: str
    """Names its window and backdrop, and is the same through all the frames."""
    place: Place
    picture: Image.Image | None
    """None after the candidate is dropped, to free its pixels. Its `thumbnail` is kept."""
    source: Size
    """The pixels that it was scaled from."""
    duration_ms: float = 0
    jump: float = inf
    """Its distance from the previous frame's candidate of the same track."""

    @property
    def is_still(self) -> bool:
        """A viewer has time to look at it, unlike at one frame of a movement."""
        return self.place.frame is None or self.duration_ms >= _STILL_MS

    @cached_property
    def pixels(self) -> Array:
        assert self.picture is not None
        return sample(self.picture, self.source)

    @cached_property
    def detail(self) -> float:
        found = detail(self.pixels)
        del self.pixels
        return found

    @property
    def is_flat(self) -> bool:
        return self.detail <= MOST_FLAT_DETAIL

    @cached_property
    def thumbnail(self) -> Array:
        """int16 `(side, side, 3)`: a small copy with its mean colour subtracted."""
        assert self.picture is not None
        small = self.picture.resize((_SIDE, _SIDE), Image.Resampling.BOX, reducing_gap=1)
        pixels = np.asarray(small, np.int16)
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

    def deviations(self) -> Array:
        """`(pictures,)`: each one's mean difference in levels from the average of them all."""
        return np.asarray(np.abs(self._thumbnails - self._thumbnails.mean(0)).mean(axis=(1, 2, 3)))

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

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._all: list[Candidate] = []
        self._latest: dict[str, Candidate] = {}

    def add(self, candidate: Candidate) -> bool:
        """False if it only repeats the frame before."""
        if before := self._latest.get(candidate.track):
            candidate.jump = float(Thumbnails.of([candidate]).distances(before)[0])
            if candidate.jump <= SAME:
                before.duration_ms += candidate.duration_ms
                return False
        self._latest[candidate.track] = candidate
        self._all.append(candidate)
        if len(self._all) % _PRUNED_EVERY == 0:
            self._prune()
        return True

    def choose(self) -> tuple[list[Candidate], bool]:
        """The candidates to judge, in file order, and whether they represent all the others."""
        if len(self._all) == 1:
            return self._all, True
        pictures, flat = _by_detail(self._all)
        sampling = _FarthestFirst(pictures)
        sampling.extend(min(ROUND, self._budget), SAME)
        covered = sampling.cover(self._budget)
        room = min(_FLAT_VIEWS, self._budget - len(sampling.chosen))
        chosen = {*sampling.chosen, *_most_unusual(flat, sampling.chosen, room)}
        return [candidate for candidate in self._all if candidate in chosen], covered

    def _prune(self) -> None:
        held = [candidate for candidate in self._all if candidate.picture]
        pictures, flat = _by_detail(held)
        sampling = _FarthestFirst(pictures)
        sampling.extend(_KEPT_AT_LEAST, SAME)
        sampling.extend(self._budget, SIMILAR)
        for dropped in {*held} - {*sampling.chosen, *_most_unusual(flat, pictures[:1], ROUND)}:
            dropped.picture = None


def _by_detail(candidates: list[Candidate]) -> tuple[list[Candidate], list[Candidate]]:
    """The first and all that could be pictures, and then those that are a few flat shapes."""
    first, *rest = candidates
    flat = [candidate for candidate in rest if candidate.is_flat]
    return [first, *(each for each in rest if not each.is_flat)], flat


def _most_unusual(flat: list[Candidate], judged: list[Candidate], count: int) -> list[Candidate]:
    """The most detailed and least typical of `flat`, and up to `count` that stand out as well."""
    if not (flat := [candidate for candidate in flat if candidate.picture]):
        return []
    thumbnails = Thumbnails.of(flat)
    gaps = np.min([thumbnails.distances(other) for other in (None, *judged[:ROUND])], axis=0)
    scores = (thumbnails.deviations() + 1) * [candidate.detail + 1 for candidate in flat]
    chosen: list[Candidate] = []
    while len(chosen) < count and gaps.max() > SIMILAR:
        best = int(np.argmax(scores * (gaps > SIMILAR)))
        if chosen and scores[best] < _STANDS_OUT * np.median(scores):
            break
        chosen.append(flat[best])
        gaps = np.minimum(gaps, thumbnails.distances(flat[best]))
    return chosen


class _FarthestFirst:
    """Starts with the first candidate. A larger budget only extends `chosen`."""

    def __init__(self, candidates: list[Candidate]) -> None:
        self.chosen: list[Candidate] = []
        self._candidates = candidates
        self._thumbnails = Thumbnails.of(candidates)
        self._is_held = np.array([candidate.picture is not None for candidate in candidates])
        self._jumps = np.array([candidate.jump for candidate in candidates])
        durations = np.array([candidate.duration_ms for candidate in candidates])
        self._weights = 1 + durations / max(durations.max(), 1)
        self._gaps = self._thumbnails.distances(None)
        """Each candidate's distance from the nearest chosen one, or from a blank picture."""
        self._distances: list[Array] = []
        self._take(0)

    def extend(self, budget: int, tolerance: float) -> None:
        """Choose until every held candidate is within `tolerance` of a chosen one."""
        while len(self.chosen) < budget and (gaps := self._gaps * self._is_held).max() > tolerance:
            self._take(self._best(gaps > (DISTINCT if gaps.max() > DISTINCT else tolerance)))

    def cover(self, budget: int) -> bool:
        """Choose what is still unlike every chosen one. False if something distinct is left."""
        is_still = np.array([candidate.is_still for candidate in self._candidates])
        while (is_distinct := self._gaps > DISTINCT).any():
            index = self._best(is_distinct)
            if not is_still[index] and self._is_a_pan(index):
                self._gaps[index] = 0
            elif len(self.chosen) >= budget or not self._take_nearest_held(index):
                return False
        self._is_held &= is_still
        self.extend(budget, SIMILAR)
        return True

    def _best(self, is_eligible: Array) -> int:
        # A scene cut counts double, so that one inserted frame outranks the frames of a slow pan.
        priority = (self._gaps + np.minimum(self._gaps, self._jumps)) * self._weights
        return int(np.argmax(priority * is_eligible))

    def _take(self, index: int) -> None:
        self.chosen.append(self._candidates[index])
        self._distances.append(self._thumbnails.distances(self.chosen[-1]))
        self._gaps = np.minimum(self._gaps, self._distances[-1])

    def _take_nearest_held(self, index: int) -> bool:
        if not self._is_held[index]:
            distances = np.where(
                self._is_held, self._thumbnails.distances(self._candidates[index]), inf
            )
            if distances[index := int(distances.argmin())] > DISTINCT:
                return False
        self._take(index)
        return True

    def _is_a_pan(self, index: int) -> bool:
        """Whether it resembles one of the two nearest chosen pictures, moved a little."""
        nearest = np.argsort([distances[index] for distances in self._distances])[:2]
        return any(
            Thumbnails.shifted(self.chosen[at]).distances(self._candidates[index]).min() <= DISTINCT
            for at in nearest
        )
