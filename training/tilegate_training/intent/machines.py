"""Binary SVMs on a kernel matrix that is computed once."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from tilegate.contract import Array
from tilegate_training.intent.labels import MISSING

Contests = Callable[[list[int]], list[tuple[list[int], list[int]]]]
"""From a question's values to the positive and the negative values of each of its machines."""


def each_pair(values: list[int]) -> list[tuple[list[int], list[int]]]:
    return [([high], [low]) for low, high in combinations(values, 2)]


def each_against_rest(values: list[int]) -> list[tuple[list[int], list[int]]]:
    if len(values) <= 2:
        return each_pair(values)
    return [([value], [other for other in values if other != value]) for value in values]


def each_step(values: list[int]) -> list[tuple[list[int], list[int]]]:
    """For values in rising order: all from each value up, against all below it."""
    return [(values[step:], values[:step]) for step in range(1, len(values))]


def choose_sides(answers: Array, slots: int, contests: Contests) -> Array:
    """`Layer.sides` for `(rows, questions)` answers. A question that never varies has none."""
    machines = []
    for question, column in enumerate(answers.T):
        for positives, negatives in contests(np.unique(column[column != MISSING]).tolist()):
            sides = np.zeros((answers.shape[1], slots), np.int8)
            sides[question, positives] = 1
            sides[question, negatives] = -1
            machines.append(sides)
    return np.array(machines, np.int8).reshape(-1, answers.shape[1], slots)


def targets_of(answers: Array, sides: Array) -> Array:
    """`(rows, machines)`: 1 or -1, or 0 where a machine does not train on the row."""
    one_hot = answers[:, :, None] == np.arange(sides.shape[2])
    return np.tensordot(one_hot.astype(np.float64), sides, axes=((1, 2), (1, 2)))


def fit_machines(gram: Array, targets: Array, cost: float, balanced: bool) -> tuple[Array, Array]:
    """Dual coefficients `(rows, machines)` and intercepts `(machines,)`."""
    weights, intercepts = np.zeros(targets.shape), np.zeros(targets.shape[1])
    for machine, column in enumerate(targets.T):
        rows = np.flatnonzero(column)
        if len(np.unique(column[rows])) < 2:  # a rare value that this fold lacks
            intercepts[machine] = np.sign(column.sum())
            continue
        svm = SVC(kernel="precomputed", C=cost, class_weight="balanced" if balanced else None)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svm.fit(gram if len(rows) == len(gram) else gram[np.ix_(rows, rows)], column[rows])
        weights[rows[svm.support_], machine] = svm.dual_coef_[0]
        intercepts[machine] = svm.intercept_[0]
    return weights, intercepts


def held_out_decisions(
    gram: Array, seen: Array, targets: Array, folds: Array, cost: float, balanced: bool
) -> Array:
    """Each row's decision values from machines that were fitted without its fold.

    `gram` is the kernel among the training inputs, and `seen` the kernel between what each row
    would be at serving time and those inputs. Both are `(rows, rows)`.
    """
    decisions = np.zeros(targets.shape)
    for fold in np.unique(folds):
        held, kept = folds == fold, folds != fold
        weights, intercepts = fit_machines(gram[np.ix_(kept, kept)], targets[kept], cost, balanced)
        decisions[held] = seen[np.ix_(held, kept)] @ weights + intercepts
    return decisions
