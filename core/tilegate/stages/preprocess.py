"""Step 1: a file's bytes to the tiles of each view."""

from dataclasses import dataclass

from tilegate.contract import IMAGE, SELECTION, TILES, Tensors, pack
from tilegate.geometry import Geometry
from tilegate.imaging import read_views
from tilegate.policy import Policy


@dataclass(frozen=True)
class Preprocess:
    geometry: Geometry
    policy: Policy

    def __call__(self, tensors: Tensors) -> Tensors:
        data = tensors[IMAGE.name][0]
        views = read_views(data, self.geometry, self.policy.max_views, self.policy.close_windows)
        return {
            TILES.name: self.geometry.split(views.pictures),
            SELECTION.name: pack([views.names, views.coverage]),
        }
