"""One layer of the hierarchy: binary SVMs that share a polynomial kernel and support vectors."""

from dataclasses import dataclass

import numpy as np

from tilegate.contract import MAX_BATCH, Array
from tilegate.decision.scores import softmax


@dataclass(frozen=True)
class Question:
    """One attribute or mood, or the intent itself."""

    name: str
    values: tuple[str, ...]
    first_number: int = 0
    """The number of `values[0]` in the published labels. The others follow in order."""
    shown: bool = False
    """Whether it beat its majority baseline in cross-validation, and so appears in verdicts."""


@dataclass(frozen=True)
class Projection:
    centre: Array
    """`(width,)`"""
    basis: Array
    """`(width, dimensions)`"""
    radius: float
    """Longer vectors are clipped to this norm, because a polynomial extrapolates badly."""

    def __call__(self, inputs: Array) -> Array:
        """`(rows, width)` to `(rows, dimensions)`."""
        points = _matmul(inputs - self.centre, self.basis)
        lengths = np.linalg.norm(points, axis=1, keepdims=True)
        capped: Array = points * (self.radius / np.maximum(lengths, self.radius))
        return capped


@dataclass(frozen=True)
class Kernel:
    degree: int
    gamma: float
    offset: float

    def __call__(self, points: Array, support: Array) -> Array:
        """`(rows, dimensions)` and `(vectors, dimensions)` to `(rows, vectors)`."""
        base = self.gamma * _matmul(points, support.T) + self.offset
        power: Array = base
        for _ in range(self.degree - 1):  # `**` calls pow() above degree 2, which is far slower
            power = power * base
        return power


@dataclass(frozen=True)
class Layer:
    """In the shapes, `classes` is the largest number of values that any question has."""

    questions: tuple[Question, ...]
    projection: Projection | None
    kernel: Kernel
    support: Array
    """`(vectors, dimensions)`"""
    dual_coef: Array
    """`(vectors, svms)`: dual coefficients, 0 where an SVM does not use the vector."""
    intercepts: Array
    """`(svms,)`"""
    coding: Array
    """`(svms, questions, classes)`: 1 for an SVM's positive classes, -1 for its negative ones."""
    slopes: Array
    """`(svms, questions, classes)`: with `biases`, turns decision values into logits."""
    biases: Array
    """`(questions, classes)`: minus infinity for a class that no training picture had."""

    def decisions(self, inputs: Array) -> Array:
        """`(rows, width)` to the SVMs' decision values, `(rows, svms)`."""
        points = self.projection(inputs) if self.projection else inputs
        decisions: Array = (
            _matmul(self.kernel(points, self.support), self.dual_coef) + self.intercepts
        )
        return decisions

    def probabilities(self, decisions: Array) -> Array:
        """`(rows, svms)` to calibrated probabilities, `(rows, questions, classes)`."""
        return softmax(self._per_class(decisions, self.slopes) + self.biases)

    def votes(self, decisions: Array) -> Array:
        """`(rows, svms)` to each question's class with the most votes, `(rows, questions)`."""
        tally = self._per_class(np.sign(decisions), self.coding)
        winners: Array = np.where(np.isfinite(self.biases), tally, -np.inf).argmax(axis=2)
        return winners

    def _per_class(self, decisions: Array, table: Array) -> Array:
        flat = _matmul(decisions, table.reshape(len(table), self.biases.size))
        return flat.reshape(-1, *self.biases.shape)


def _matmul(rows: Array, matrix: Array) -> Array:
    """Avoid BLAS for one image's views: its idle threads would spin on the backbone's cores."""
    product: Array = rows @ matrix if len(rows) > MAX_BATCH else np.einsum("ij,jk", rows, matrix)
    return product
