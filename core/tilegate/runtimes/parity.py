"""How far one engine's outputs are from the FP32 reference's."""

from dataclasses import dataclass

import numpy as np

from tilegate.bundle import REFERENCE, Bundle
from tilegate.contract import FEATURES, LOGITS, TILES, Array, Stage, Tensors
from tilegate.scores import softmax


@dataclass(frozen=True)
class Deviation:
    """The worst view's figures. They are NaN when an output is not finite."""

    cosine: float
    """Between the pooled features."""
    probability: float
    """The largest difference in any category."""

    @classmethod
    def between(cls, outputs: Tensors, reference: Tensors) -> "Deviation":
        ours, theirs = (t[FEATURES.name].astype(np.float64) for t in (outputs, reference))
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        with np.errstate(invalid="ignore"):
            cosine = (ours * theirs).sum(axis=1) / lengths
        difference = softmax(outputs[LOGITS.name]) - softmax(reference[LOGITS.name])
        return cls(float(cosine.min()), float(np.abs(difference).max()))

    def within(self, limit: "Deviation") -> bool:
        return self.cosine >= limit.cosine and self.probability <= limit.probability

    def __str__(self) -> str:
        return f"feature cosine {self.cosine:.4f}, probabilities within {self.probability:.2g}"


def run_engines(backbone: Stage, pooling: Stage, tiles: Array) -> Tensors:
    """The pooling step's outputs for uint8 `(views, tiles, side, side, 3)`, a view at a time."""
    results = [pooling(backbone({TILES.name: view[None]})) for view in tiles]
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}


def reference_deviation(bundle: Bundle, backbone: Stage, pooling: Stage) -> Deviation:
    """Run the bundle's reference pictures, and compare with the outputs stored at export."""
    with np.load(bundle.folder / REFERENCE) as reference:
        return Deviation.between(run_engines(backbone, pooling, reference[TILES.name]), reference)
