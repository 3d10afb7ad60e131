"""Step 1: the bytes of a request's files to the tiles of all their views."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from tilegate.contract import MAX_BATCH, SELECTION, TILES, Tensors
from tilegate.decision.policy import Sampling
from tilegate.errors import ImageError, TilegateError
from tilegate.geometry import Geometry
from tilegate.imaging import Views, read_views
from tilegate.stages.rounds import Prepared, blank_view
from tilegate.stages.selection import pack_selection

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

    def tensors(self, files: Sequence[Prepared | TilegateError]) -> Tensors:
        """A lone file's error is raised. Among several, each error travels on with its file."""
        if len(files) == 1 and isinstance(files[0], TilegateError):
            raise files[0]
        files = _within_one_batch(files)
        left = [each.pictures for each in files if isinstance(each, Prepared)]
        pictures = [each for each in left if len(each)] or [blank_view(self.geometry)]
        tiles = self.geometry.split(np.concatenate(pictures) if pictures[1:] else pictures[0])
        selected = [each.selected if isinstance(each, Prepared) else each for each in files]
        return {TILES.name: tiles, SELECTION.name: pack_selection(selected, len(tiles))}


def _within_one_batch(files: Sequence[Prepared | TilegateError]) -> list[Prepared | TilegateError]:
    """Turn away the files with the most views until the rest fit."""
    kept = list(files)
    counts = [len(each.pictures) if isinstance(each, Prepared) else 0 for each in files]
    while sum(counts) > MAX_BATCH:
        most = counts.index(max(counts))
        kept[most], counts[most] = _NO_ROOM, 0
    return kept
