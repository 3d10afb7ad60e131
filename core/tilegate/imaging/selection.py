"""Choosing which candidate views to judge, by farthest-point sampling on thumbnails."""

from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from PIL import Image

from tilegate.contract import ROUND, Array
from tilegate.coverage import Place
from tilegate.imaging.detail import MOST_FLAT_DETAIL, detail, sample
from tilegate.imaging.frames import Size
from tilegate.imaging.thumbnails import DISTINCT, SAME, SIMILAR, Thumbnail, Thumbnails

_STILL_MS = 500
_FLAT_VIEWS = 4
"""The most views that flat shapes get, beside the first view."""
_STANDS_OUT = 2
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
        return self.place.time_s is None or self.duration_ms >= _STILL_MS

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
    def thumbnail(self) -> Thumbnail:
        assert self.picture is not None
        return Thumbnail.of(self.picture)


class Selection:
    """Takes candidates as they are decoded, holding a bounded number of pictures."""

    def __init__(self, budget: int, spare_views: int) -> None:
        """Up to `spare_views` go to any pictures that differ at all, and the rest where needed."""
        self._budget, self._spare_views = budget, min(spare_views, budget)
        self._all: list[Candidate] = []
        self._latest: dict[str, Candidate] = {}

    def add(self, candidate: Candidate) -> bool:
        """False if it only repeats the frame before."""
        if before := self._latest.get(candidate.track):
            candidate.jump = candidate.thumbnail.distance(before.thumbnail)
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
        sampling.extend(self._spare_views, SAME)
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
    thumbnails = Thumbnails.of([candidate.thumbnail for candidate in flat])
    others = (None, *(candidate.thumbnail for candidate in judged[:ROUND]))
    gaps = np.min([thumbnails.distances(other) for other in others], axis=0)
    scores = (thumbnails.deviations() + 1) * [candidate.detail + 1 for candidate in flat]
    chosen: list[Candidate] = []
    while len(chosen) < count and gaps.max() > SIMILAR:
        best = int(np.argmax(scores * (gaps > SIMILAR)))
        if chosen and scores[best] < _STANDS_OUT * np.median(scores):
            break
        chosen.append(flat[best])
        gaps = np.minimum(gaps, thumbnails.distances(flat[best].thumbnail))
    return chosen


class _FarthestFirst:
    """Starts with the first candidate. A larger budget only extends `chosen`."""

    def __init__(self, candidates: list[Candidate]) -> None:
        self.chosen: list[Candidate] = []
        self._candidates = candidates
        self._thumbnails = Thumbnails.of([candidate.thumbnail for candidate in candidates])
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
        # The furthest goes first, so that the end of a cross-fade is judged and not its middle.
        while (is_distinct := self._gaps > DISTINCT).any():
            index = int(np.argmax(np.min(self._distances, axis=0) * is_distinct))
            if not is_still[index] and self._is_a_pan(index):
                self._gaps[index] = 0
            elif len(self.chosen) >= budget or not self._take_nearest_held(index):
                self.extend(budget, DISTINCT)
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
        self._distances.append(self._thumbnails.distances(self.chosen[-1].thumbnail))
        self._gaps = np.minimum(self._gaps, self._distances[-1])

    def _take_nearest_held(self, index: int) -> bool:
        if not self._is_held[index]:
            distances = self._thumbnails.distances(self._candidates[index].thumbnail)
            distances[~self._is_held] = inf
            if distances[index := int(distances.argmin())] > DISTINCT:
                return False
        self._take(index)
        return True

    def _is_a_pan(self, index: int) -> bool:
        """Whether it resembles one of the two nearest chosen pictures, moved a little."""
        nearest = np.argsort([distances[index] for distances in self._distances])[:2]
        shifted = (Thumbnails.shifted(self.chosen[at].thumbnail) for at in nearest)
        own = self._candidates[index].thumbnail
        return any(each.distances(own).min() <= DISTINCT for each in shifted)
