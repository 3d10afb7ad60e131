"""Spending the budget of views on the pictures that differ most."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from tilegate.contract import MAX_BATCH, Array
from tilegate.coverage import Place

SAME = 0.06
"""Pictures nearer than this differ by noise, and one view does for both."""
DISTINCT = 0.7
"""A picture further than this from every judged one is content left unjudged. Unrelated photos lie
further apart than this."""
_CELLS = 32
_BLOCKS = 4
_DRIFT_CELLS = 3
_NOISE_LEVELS = 1.5
_CONTRAST_FLOOR = 3
_KEPT = 2 * MAX_BATCH
_HELD = 4 * _KEPT


@dataclass(eq=False)
class Candidate:
    name: str
    place: Place
    picture: Image.Image | None
    """None after the candidate is dropped, to free its pixels. Its `sketch` is kept."""
    duration_ms: float = 0
    jump: float = 0
    """Its distance from the previous frame's candidate of the same track."""

    @cached_property
    def sketch(self) -> Array:
        """int16 `(cells, cells, 3)`: a coarse copy without its mean colour."""
        assert self.picture is not None
        cells = np.asarray(self.picture.resize((_CELLS, _CELLS), Image.Resampling.BOX), np.int16)
        return np.asarray(cells - cells.reshape(-1, 3).sum(axis=0) // _CELLS**2, np.int16)

    @cached_property
    def contrast(self) -> float:
        return float(np.abs(self.sketch).mean())


class Sketches:
    """Measures how far several pictures are from one.

    The distance is that of the block that differs most, so an inset is not averaged away. It is
    relative to contrast, so faint pictures and line drawings are told apart as photos are.
    """

    def __init__(self, sketches: Array, contrasts: Array) -> None:
        """`(pictures, cells, cells, 3)` and `(pictures,)`."""
        self._sketches = sketches
        self._contrasts = contrasts

    @classmethod
    def of(cls, candidates: list[Candidate]) -> "Sketches":
        sketches = np.stack([candidate.sketch for candidate in candidates])
        return cls(sketches, np.array([candidate.contrast for candidate in candidates]))

    @classmethod
    def drifted(cls, candidate: Candidate) -> "Sketches":
        """One picture moved a little in every direction, as by a camera that pans or shakes."""
        padded = np.pad(candidate.sketch, [(_DRIFT_CELLS,), (_DRIFT_CELLS,), (0,)], "edge")
        shape = candidate.sketch.shape
        moved = sliding_window_view(padded, shape).reshape(-1, *shape)
        return cls(moved, np.full(len(moved), candidate.contrast))

    def distances(self, other: Candidate | None) -> Array:
        """`(pictures,)`. None is a blank picture, of any colour."""
        sketch, contrast = (other.sketch, other.contrast) if other else (0, 0)
        apart = self._sketches - sketch
        side = _CELLS // _BLOCKS
        columns = np.abs(apart, out=apart).reshape(len(apart), _BLOCKS, side, -1)
        blocks = columns.sum(axis=2, dtype=np.int16).reshape(len(apart), _BLOCKS**2, -1)
        levels = blocks.sum(axis=2).max(axis=1) / (3 * side**2) - _NOISE_LEVELS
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
            candidate.jump = float(Sketches.of([candidate]).distances(before)[0])
            if candidate.jump <= SAME:
                before.duration_ms += candidate.duration_ms
                return
        self._latest[track] = candidate
        self._held.append(candidate)
        if len(self._held) > _HELD:
            kept = set(_farthest_first(self._held, _KEPT))
            for index, loser in enumerate(self._held):
                if index not in kept:
                    loser.picture = None
                    self._dropped.append(loser)
            self._held = [held for held in self._held if held.picture]

    def choose(self, budget: int) -> tuple[list[Candidate], bool]:
        """The first candidate and the best others in their order, and whether they cover all."""
        everything = self._held + self._dropped
        if len(everything) == 1:
            return everything, True
        chosen = [self._held[index] for index in sorted(_farthest_first(self._held, budget))]
        return chosen, _are_covered(everything, chosen)


def _are_covered(candidates: list[Candidate], judged: list[Candidate]) -> bool:
    """Each candidate is blank, or near a judged one, or near one of the two nearest once moved."""
    sketches = Sketches.of(candidates)
    apart = np.stack([sketches.distances(view) for view in judged], axis=1)
    far = np.minimum(apart.min(axis=1), sketches.distances(None)) > DISTINCT
    drifted = cache(lambda view: Sketches.drifted(judged[view]))
    return all(
        any(
            drifted(view).distances(candidates[index]).min() <= DISTINCT
            for view in apart[index].argsort()[:2]
        )
        for index in np.flatnonzero(far)
    )


def _farthest_first(candidates: list[Candidate], budget: int) -> list[int]:
    """Indices, best first. A larger budget only adds to the list."""
    sketches = Sketches.of(candidates)
    jumps = np.array([candidate.jump for candidate in candidates])
    durations = np.array([candidate.duration_ms for candidate in candidates])
    weights = 1 + durations / max(durations.max(), 1)
    chosen = [0]
    gaps = sketches.distances(None)
    while len(chosen) < budget:
        gaps = np.minimum(gaps, sketches.distances(candidates[chosen[-1]]))
        if gaps.max() <= SAME:
            break
        # A cut to something new counts double, so a spliced frame beats the steps of a pan.
        merit = (gaps + np.minimum(gaps, jumps)) * weights
        bar = DISTINCT if gaps.max() > DISTINCT else SAME
        chosen.append(int(np.argmax(merit * (gaps > bar))))
    return chosen
