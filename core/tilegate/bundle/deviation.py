"""How far one engine's outputs are from the FP32 reference's."""

from dataclasses import dataclass

import numpy as np

from tilegate.contract import FEATURES, LOGITS, Tensors
from tilegate.decision.scores import softmax


@dataclass(frozen=True)
class Deviation:
    """The worst view's figures. They are NaN when an output is not finite."""

    cosine: float
    """The cosine similarity of the pooled features."""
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

    def widened(self, factor: float, floor: "Deviation") -> "Deviation":
        """A limit of `factor` times this error, and no tighter than `floor`."""
        return Deviation(
            min(1 - factor * (1 - self.cosine), floor.cosine),
            max(factor * self.probability, floor.probability),
        )

    def __str__(self) -> str:
        return f"feature cosine {self.cosine:.4f}, probabilities within {self.probability:.2g}"
