"""Folds for cross-validation."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from tilegate.contract import Array
from tilegate_training.intent.labels import Labels


def make_folds(labels: Labels, count: int, seed: int = 0) -> Array:
    """Each row's fold, `(rows,)`. Groups stay whole, and the folds are stratified on "yes".

    There are fewer than `count` folds when there are too few groups.
    """
    count = min(count, len(np.unique(labels.groups)), np.bincount(labels.yes).max())
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    folds = np.zeros(len(labels), np.int64)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, rows) in enumerate(splitter.split(folds, labels.yes, labels.groups)):
            folds[rows] = fold
    return folds
