"""Step 1: a file's bytes to the tiles of each view."""

from dataclasses import dataclass

from tilegate.contract import IMAGE, SELECTION, TILES, Tensors, pack
from tilegate.decision.policy import Sampling
from tilegate.geometry import Geometry
from tilegate.imaging import read_views


@dataclass(frozen=True)
class Preprocess:
    geometry: Geometry
    sampling: Sampling

    def __call__(self, tensors: Tensors) -> Tensors:
        data, sampling = tensors[IMAGE.name][0], self.sampling
        views = read_views(data, self.geometry, sampling.max_views, sampling.close_windows)
        return {
            TILES.name: self.geometry.split(views.pictures),
            SELECTION.name: pack([views.names, list(map(vars, views.places)), views.coverage]),
        }
