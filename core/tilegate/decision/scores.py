"""From a model's logits to probabilities."""

import numpy as np

from tilegate.contract import Array


def softmax(logits: Array, temperature: float = 1.0) -> Array:
    """`(views, categories)` logits to probabilities of the same shape."""
    scaled = logits.astype(np.float64) / temperature
    with np.errstate(invalid="ignore"):  # callers report what is not finite
        weights = np.exp(scaled - scaled.max(axis=-1, keepdims=True))
    probabilities: Array = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities
