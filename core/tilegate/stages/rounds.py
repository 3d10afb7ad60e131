"""Scoring a file that has more views than one pass through the ensemble can take."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from tilegate.bundle import Bundle
from tilegate.contract import ROUND, TILES, Array, Stage
from tilegate.coverage import Coverage, Place
from tilegate.decision.decide import blocks
from tilegate.decision.policy import Rules
from tilegate.geometry import Geometry
from tilegate.imaging import Views
from tilegate.media.reading import MediaReader
from tilegate.stages.selection import Row, Selected, rows_of

StopRule = Callable[[Row], bool]


class Prepared(NamedTuple):
    """A file of which at most one round is left to score."""

    pictures: Array
    """uint8 `(views, size, size, 3)`, for the rows of `selected` that are None."""
    selected: Selected


class RoundScorer(NamedTuple):
    geometry: Geometry
    score: Stage
    """Runs the backbone, the pooling and the intent SVM on one round's tiles."""

    def image(self, views: Views) -> Prepared:
        """Leaves the first round, which for nearly every image is the only one."""
        first = views.pictures[:ROUND]
        rows: list[Row | None] = [None] * len(first)
        for start in range(ROUND, len(views.names), ROUND):
            rows += self._rows(views.pictures[start : start + ROUND])
        return Prepared(first, Selected(views.names, views.places, views.coverage, rows))

    def media(self, reader: MediaReader, stop: StopRule | None) -> Prepared:
        """Scores each round as it is decoded, and leaves only a last one that is not full."""
        names, places, rows = list[str](), list[Place](), list[Row | None]()
        left, is_stopped = blank_view(self.geometry)[:0], False
        with closing(reader.rounds()) as rounds:
            for views in rounds:
                names += views.names
                places += views.places
                if len(views.names) < ROUND:
                    left = views.pictures
                    continue
                rows += (scored := self._rows(views.pictures))
                if is_stopped := bool(stop and any(map(stop, scored))):
                    break
        if not names:
            names, places, left = ["blank"], [Place()], blank_view(self.geometry)
        coverage = Coverage.STOPPED if is_stopped else reader.coverage
        rows += [None] * len(left)
        return Prepared(left, Selected(names, places, coverage, rows, reader.duration_s))

    def _rows(self, pictures: Array) -> list[Row]:
        return list(rows_of(self.score({TILES.name: self.geometry.split(pictures)})))


def blank_view(geometry: Geometry) -> Array:
    """An ensemble cannot branch, so the engines get this when there is nothing to score."""
    return np.zeros((1, geometry.size, geometry.size, 3), np.uint8)


def needs_further_rounds(image: object) -> bool:
    return isinstance(image, Views) and len(image.names) > ROUND


def stop_at_block(bundle: Bundle, rules: Rules) -> StopRule:
    groups = [category.group for category in bundle.manifest.categories]
    return lambda row: blocks(row.logits, groups, rules)
