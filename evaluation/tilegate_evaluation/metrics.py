"""Proportions with confidence intervals, and the curves of a binary classifier."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import (
    average_precision_score,
    precision_recall_curve,
    roc_auc_score,
    roc_curve,
)

from tilegate.contract import Array

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A proportion, with its Wilson interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: Array) -> Self | None:
        """The share of true among `(cases,)` booleans, or None when there are no cases."""
        if not len(hits):
            return None
        low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(CONFIDENCE, "wilson")
        return cls(float(hits.mean()), float(low), float(high))

    def __str__(self) -> str:
        return f"{self.value:.1%} ({100 * self.low:.1f} to {100 * self.high:.1f})"


@dataclass(frozen=True)
class Detection:
    """How well one class is told from the rest. None stands where there are no cases."""

    accuracy: Estimate | None
    f1: Estimate | None
    precision: Estimate | None
    recall: Estimate | None
    false_positive_rate: Estimate | None

    @classmethod
    def of(cls, true: Array, predicted: Array) -> Self:
        """Both are `(images,)` booleans."""
        # F1 is monotonic in the Jaccard index, which is a proportion and so has an interval.
        jaccard = Estimate.of((true & predicted)[true | predicted])
        return cls(
            Estimate.of(true == predicted),
            jaccard and Estimate(*(2 * share / (1 + share) for share in vars(jaccard).values())),
            Estimate.of(true[predicted]),
            Estimate.of(predicted[true]),
            Estimate.of(predicted[~true]),
        )


@dataclass(frozen=True)
class Curves:
    roc_auc: float
    average_precision: float
    roc: tuple[tuple[float, float], ...]
    """False-positive rate and recall."""
    precision_recall: tuple[tuple[float, float], ...]
    """Recall and precision."""

    @classmethod
    def of(cls, true: Array, scores: Array) -> Self | None:
        """Both are `(images,)`. None unless both classes occur."""
        if true.all() or not true.any():
            return None
        false_positive_rate, recall, _ = roc_curve(true, scores)
        precision, falling_recall, _ = precision_recall_curve(true, scores, drop_intermediate=True)
        return cls(
            float(roc_auc_score(true, scores)),
            float(average_precision_score(true, scores)),
            _points(false_positive_rate, recall),
            _points(falling_recall[::-1], precision[::-1]),
        )


def _points(across: Array, up: Array) -> tuple[tuple[float, float], ...]:
    return tuple(dict.fromkeys((x, y) for x, y in np.column_stack([across, up]).round(4).tolist()))
