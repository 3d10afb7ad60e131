"""Running a pair of engines on a bundle's reference pictures."""

import numpy as np

from tilegate.bundle import REFERENCE, Bundle
from tilegate.bundle.deviation import Deviation
from tilegate.contract import TILES, Array, Stage, Tensors


def run_engines(backbone: Stage, pooling: Stage, tiles: Array) -> Tensors:
    """The pooling step's outputs for uint8 `(views, tiles, side, side, 3)`, a view at a time."""
    results = [pooling(backbone({TILES.name: view[None]})) for view in tiles]
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}


def reference_deviation(bundle: Bundle, backbone: Stage, pooling: Stage) -> Deviation:
    """Run the bundle's reference pictures, and compare with the outputs stored at export."""
    with np.load(bundle.folder / REFERENCE) as reference:
        return Deviation.between(run_engines(backbone, pooling, reference[TILES.name]), reference)
