"""From a model's logits to probabilities."""

import numpy as np

from tilegate.contract import Array


def softmax(logits: Array) -> Array:
    """`(views, categories)` logits to probabilities of the same shape."""
    logits = logits.astype(np.float64)
    with np.errstate(invalid="ignore"):  # callers report what is not finite
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Array = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities
