"""Step 1: the bytes of a request's files to the tiles of all their views."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from tilegate.contract import MAX_BATCH, ROUND, SELECTION, TILES, Stage, Tensors
from tilegate.decision.policy import Sampling
from tilegate.errors import ImageError, TilegateError
from tilegate.geometry import Geometry
from tilegate.imaging import Views, read_views
from tilegate.stages.selection import Row, Selected, pack_selection, rows_of

Decoded = Views | TilegateError

_NO_ROOM = ImageError(
    f"the request's images have more than {MAX_BATCH} views together; send this one alone",
    "send_alone",
)


@dataclass(frozen=True)
class Preprocess:
    geometry: Geometry
    sampling: Sampling

    def decode(self, data: bytes, budget_ms: float = inf) -> Decoded:
        sampling = self.sampling
        try:
            return read_views(
                data, self.geometry, sampling.max_views, sampling.close_windows, budget_ms
            )
        except ImageError as error:
            return error.detached()

    def tensors(self, images: Sequence[Decoded], score: Stage) -> Tensors:
        """A lone image's error is raised. Among several, each error travels on with its image.

        The tiles are those of each image's first round. `score` runs the next three steps on the
        further rounds, whose results travel on in the selection.
        """
        if len(images) == 1 and isinstance(images[0], TilegateError):
            raise images[0]
        images = _within_one_batch(images)
        size = self.geometry.size
        # An ensemble cannot branch, so the engines get a blank view if every image failed.
        pictures = [image.pictures[:ROUND] for image in images if isinstance(image, Views)] or [
            np.zeros((1, size, size, 3), np.uint8)
        ]
        tiles = self.geometry.split(np.concatenate(pictures) if pictures[1:] else pictures[0])
        selected = [
            self._selected(each, score) if isinstance(each, Views) else each for each in images
        ]
        return {TILES.name: tiles, SELECTION.name: pack_selection(selected, len(tiles))}

    def _selected(self, views: Views, score: Stage) -> Selected:
        further = list[Row]()
        for start in range(ROUND, len(views.names), ROUND):
            tiles = self.geometry.split(views.pictures[start : start + ROUND])
            further += rows_of(score({TILES.name: tiles}))
        return Selected(views.names, views.places, views.coverage, further)


def needs_further_rounds(image: Decoded) -> bool:
    return isinstance(image, Views) and len(image.names) > ROUND


def _within_one_batch(images: Sequence[Decoded]) -> list[Decoded]:
    """Turn away the images with the most views until the rest fit."""
    kept = list(images)
    counts = [min(len(image.names), ROUND) if isinstance(image, Views) else 0 for image in images]
    while sum(counts) > MAX_BATCH:
        most = counts.index(max(counts))
        kept[most], counts[most] = _NO_ROOM, 0
    return kept
