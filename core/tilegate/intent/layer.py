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
    """Longer vectors are cut to this length, as a polynomial grows without bound past its data."""

    def __call__(self, inputs: Array) -> Array:
        """`(rows, width)` to `(rows, dimensions)`."""
        points = _product(inputs - self.centre, self.basis)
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
        base = self.gamma * _product(points, support.T) + self.offset
        power: Array = base
        for _ in range(self.degree - 1):  # `**` calls pow() above degree 2, which is far slower
            power = power * base
        return power


@dataclass(frozen=True)
class Layer:
    """`slots` is the most values that any of the questions has."""

    questions: tuple[Question, ...]
    projection: Projection | None
    kernel: Kernel
    support: Array
    """`(vectors, dimensions)`"""
    weights: Array
    """`(vectors, machines)`: dual coefficients, 0 where a machine does not use the vector."""
    intercepts: Array
    """`(machines,)`"""
    sides: Array
    """`(machines, questions, slots)`: 1 for a machine's positive values, -1 for its negative."""
    slopes: Array
    """`(machines, questions, slots)`: with `biases`, turns decision values into logits."""
    biases: Array
    """`(questions, slots)`: minus infinity for a value that no training picture had."""

    def decisions(self, inputs: Array) -> Array:
        """`(rows, width)` to the SVMs' decision values, `(rows, machines)`."""
        points = self.projection(inputs) if self.projection else inputs
        decisions: Array = (
            _product(self.kernel(points, self.support), self.weights) + self.intercepts
        )
        return decisions

    def probabilities(self, decisions: Array) -> Array:
        """`(rows, machines)` to calibrated probabilities, `(rows, questions, slots)`."""
        return softmax(self._by_value(decisions, self.slopes) + self.biases)

    def votes(self, decisions: Array) -> Array:
        """`(rows, machines)` to the index of each question's elected value, `(rows, questions)`."""
        tally = self._by_value(np.sign(decisions), self.sides)
        elected: Array = np.where(np.isfinite(self.biases), tally, -np.inf).argmax(axis=2)
        return elected

    def _by_value(self, decisions: Array, table: Array) -> Array:
        flat = _product(decisions, table.reshape(len(table), self.biases.size))
        return flat.reshape(-1, *self.biases.shape)


def _product(rows: Array, matrix: Array) -> Array:
    """One image's views do without BLAS, whose threads would then spin on the backbone's cores."""
    product: Array = rows @ matrix if len(rows) > MAX_BATCH else np.einsum("ij,jk", rows, matrix)
    return product
