"""Fitting the layers from the bottom up.

Stacking, calibration and hyperparameter search all use out-of-fold decision values, because those
are distributed like the values of an unseen picture.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tilegate.contract import Array
from tilegate.errors import InputError
from tilegate.intent import Hierarchy, Kernel, Layer, Projection, Wiring, next_layer_inputs
from tilegate_training.intent import svms
from tilegate_training.intent.folds import make_folds
from tilegate_training.intent.labels import MISSING, Labels
from tilegate_training.intent.questions import INTENT, LAYERS, YES
from tilegate_training.intent.recipes import Hyperparameters, IntentRecipe

DIMENSIONS = 64


def fit_layers(features: Array, labels: Labels, recipe: IntentRecipe) -> Hierarchy:
    """Fit on `(rows, width)` features. No question is marked as `shown` yet."""
    folds = make_folds(labels, recipe.inner_folds)
    layers: dict[str, Layer] = {}
    out_of_fold: list[Array] = []
    for name in recipe.layers:
        test = train = next_layer_inputs(recipe.wiring, features, [*layers.values()], out_of_fold)
        fitted_below = [below for below, layer in layers.items() if layer.intercepts.size]
        if fitted_below and recipe.wiring is Wiring.VALUES:
            below = fitted_below[-1]
            train = np.where(labels.answers[below] == MISSING, test, labels.numbers(below))
        layers[name], decisions = _fit_layer(name, train, test, labels, folds, recipe)
        out_of_fold.append(decisions)
    return Hierarchy(recipe.wiring, layers)


def _fit_layer(
    name: str, train: Array, test: Array, labels: Labels, folds: Array, recipe: IntentRecipe
) -> tuple[Layer, Array]:
    """The layer, and its out-of-fold `(rows, svms)` decision values on `test`.

    `train` and `test` are the same rows. They differ where `train` holds true labels from below.
    """
    questions, answers = LAYERS[name], labels.answers[name]
    strategy: svms.Strategy
    if recipe.wiring is Wiring.VALUES:
        projection, balanced, strategy = None, False, svms.one_vs_one
        support = train.astype(np.float32)
        gamma = 1 / (train.shape[1] * (float(train.var()) or 1))
    else:
        projection, gamma, balanced = _projection(train), 1.0, True
        strategy = svms.ordinal if name == "intent" else svms.one_vs_rest
        test = projection(test)
        support = test.astype(np.float16)  # round first, so that the stored SVM is the fitted one
    points = support.astype(np.float64)
    params = _grid_search(recipe.layers[name], points, labels, folds)
    kernel = Kernel(params.degree, gamma, params.offset)
    gram = kernel(points, points)

    coding = svms.coding_matrix(answers, max(len(q.values) for q in questions), strategy)
    targets = svms.binary_targets(answers, coding)
    dual_coef, intercepts = svms.fit_svms(gram, targets, params.c, balanced)
    decisions = svms.out_of_fold_decisions(
        gram, kernel(test, points), targets, folds, params.c, balanced
    )
    if strategy is svms.ordinal:  # Platt scaling of "yes" against "maybe" and "no" together
        answers = np.where(answers == YES, YES, 0)
    used = dual_coef.any(axis=1)
    support, dual_coef = support[used], dual_coef[used].astype(np.float32)
    slopes, biases = _calibrate(decisions, answers, coding)
    layer = Layer(
        questions, projection, kernel, support, dual_coef, intercepts, coding, slopes, biases
    )
    return layer, decisions


def _projection(inputs: Array) -> Projection:
    """PCA, scaled so that a typical row has norm 1."""
    if inputs.std(axis=0).max(initial=0) < 1e-4:  # the scale would overflow float16
        raise InputError("the pictures or their attributes vary too little to learn from")
    pca = PCA(min(DIMENSIONS, *inputs.shape), random_state=0).fit(inputs)
    basis = (pca.components_.T / np.sqrt(pca.explained_variance_.sum())).astype(np.float16)
    lengths = np.linalg.norm((inputs - pca.mean_) @ basis, axis=1)
    return Projection(pca.mean_, basis, float(lengths.max()))


def _grid_search(
    grid: Sequence[Hyperparameters], points: Array, labels: Labels, folds: Array
) -> Hyperparameters:
    """The entry with the best out-of-fold AUC for intent, on `(rows, dimensions)` points.

    Scoring on intent needs two SVMs, where scoring on the attributes would need about fifty.
    """
    if len(grid) == 1:
        return grid[0]
    intent = labels.answers["intent"]
    coding = svms.coding_matrix(intent, len(INTENT.values), svms.ordinal)
    targets = svms.binary_targets(intent, coding)

    def auc(params: Hyperparameters) -> float:
        gram = Kernel(params.degree, 1.0, params.offset)(points, points)
        decisions = svms.out_of_fold_decisions(gram, gram, targets, folds, params.c, True)
        return float(roc_auc_score(labels.yes, decisions.sum(axis=1)))

    return max(grid, key=auc)


def _calibrate(decisions: Array, answers: Array, coding: Array) -> tuple[Array, Array]:
    """`Layer.slopes` and `Layer.biases`: a logistic regression for each question."""
    slopes, biases = np.zeros(coding.shape, np.float32), np.full(coding.shape[1:], -np.inf)
    for question, column in enumerate(answers.T):
        known = column != MISSING
        if len(np.unique(column[known])) < 2:
            biases[question, max(column.max(), 0)] = 0
            continue
        own = np.flatnonzero(coding[:, question].any(axis=1))
        values = decisions[known][:, own]
        # Decision values shrink with C. Standardising keeps the regularisation independent of it.
        mean, std = values.mean(axis=0), np.maximum(values.std(axis=0), 1e-3)
        model = LogisticRegression(max_iter=1000).fit((values - mean) / std, column[known])
        # With two classes, scikit-learn gives the second one's logit against the first.
        biases[question, model.classes_] = 0
        fitted = model.classes_[-len(model.coef_) :]
        slopes[own[:, None], question, fitted] = (model.coef_ / std).T
        biases[question, fitted] = model.intercept_ - model.coef_ @ (mean / std)
    return slopes, biases
