"""Binary SVMs on a kernel matrix that is computed once."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from tilegate.contract import Array
from tilegate_training.intent.labels import MISSING

Strategy = Callable[[list[int]], list[tuple[list[int], list[int]]]]
"""Maps a question's classes to the positive and the negative classes of each binary SVM."""


def one_vs_one(classes: list[int]) -> list[tuple[list[int], list[int]]]:
    return [([high], [low]) for low, high in combinations(classes, 2)]


def one_vs_rest(classes: list[int]) -> list[tuple[list[int], list[int]]]:
    if len(classes) <= 2:
        return one_vs_one(classes)
    return [([own], [other for other in classes if other != own]) for own in classes]


def ordinal(classes: list[int]) -> list[tuple[list[int], list[int]]]:
    """For ordered classes: one SVM for each threshold, with the classes above it as positive."""
    return [(classes[step:], classes[:step]) for step in range(1, len(classes))]


def coding_matrix(answers: Array, n_classes: int, strategy: Strategy) -> Array:
    """`Layer.coding` for `(rows, questions)` answers. A constant question gets no SVM."""
    rows = []
    for question, column in enumerate(answers.T):
        for positives, negatives in strategy(np.unique(column[column != MISSING]).tolist()):
            coding = np.zeros((answers.shape[1], n_classes), np.int8)
            coding[question, positives] = 1
            coding[question, negatives] = -1
            rows.append(coding)
    return np.array(rows, np.int8).reshape(-1, answers.shape[1], n_classes)


def binary_targets(answers: Array, coding: Array) -> Array:
    """`(rows, svms)`: 1 or -1, or 0 where an SVM does not train on the row."""
    one_hot = answers[:, :, None] == np.arange(coding.shape[2])
    return np.tensordot(one_hot.astype(np.float64), coding, axes=((1, 2), (1, 2)))


def fit_svms(gram: Array, targets: Array, c: float, balanced: bool) -> tuple[Array, Array]:
    """Dual coefficients `(rows, svms)` and intercepts `(svms,)`."""
    dual_coef, intercepts = np.zeros(targets.shape), np.zeros(targets.shape[1])
    for index, column in enumerate(targets.T):
        rows = np.flatnonzero(column)
        if len(np.unique(column[rows])) < 2:  # a rare class that this fold lacks
            intercepts[index] = np.sign(column.sum())
            continue
        svm = SVC(kernel="precomputed", C=c, class_weight="balanced" if balanced else None)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svm.fit(gram if len(rows) == len(gram) else gram[np.ix_(rows, rows)], column[rows])
        dual_coef[rows[svm.support_], index] = svm.dual_coef_[0]
        intercepts[index] = svm.intercept_[0]
    return dual_coef, intercepts


def out_of_fold_decisions(
    gram: Array, test_gram: Array, targets: Array, folds: Array, c: float, balanced: bool
) -> Array:
    """Each row's decision values from SVMs that were fitted without its fold.

    `gram` is the kernel among the training inputs, and `test_gram` the kernel between each row's
    input at prediction time and the training inputs. Both are `(rows, rows)`.
    """
    decisions = np.zeros(targets.shape)
    for fold in np.unique(folds):
        test, train = folds == fold, folds != fold
        dual_coef, intercepts = fit_svms(gram[np.ix_(train, train)], targets[train], c, balanced)
        decisions[test] = test_gram[np.ix_(test, train)] @ dual_coef + intercepts
    return decisions
