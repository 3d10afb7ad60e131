"""Fitting the layers from the bottom up.

What the upper layers train on, every calibration and every choice of setting rest on out-of-fold
decision values, because those are what an unseen picture gets.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tilegate.contract import Array
from tilegate.errors import InputError
from tilegate.intent import Hierarchy, Kernel, Layer, Projection, Wiring, inputs_above
from tilegate_training.intent import machines
from tilegate_training.intent.folds import make_folds
from tilegate_training.intent.labels import MISSING, Labels
from tilegate_training.intent.questions import INTENT, LAYERS, YES
from tilegate_training.intent.recipes import Recipe, Setting

DIMENSIONS = 64


def fit_layers(features: Array, labels: Labels, recipe: Recipe) -> Hierarchy:
    """A hierarchy on `(rows, width)` features, which shows no finding yet."""
    folds = make_folds(labels, recipe.inner_folds)
    layers: dict[str, Layer] = {}
    held_out: list[Array] = []
    for name in recipe.layers:
        seen = taught = inputs_above(recipe.wiring, features, list(layers.values()), held_out)
        learnt = [below for below, layer in layers.items() if layer.intercepts.size]
        if learnt and recipe.wiring is Wiring.VALUES:
            below = learnt[-1]
            taught = np.where(labels.answers[below] == MISSING, seen, labels.numbers(below))
        layers[name], decisions = _fit_layer(name, taught, seen, labels, folds, recipe)
        held_out.append(decisions)
    return Hierarchy(recipe.wiring, layers)


def _fit_layer(
    name: str, taught: Array, seen: Array, labels: Labels, folds: Array, recipe: Recipe
) -> tuple[Layer, Array]:
    """The layer, and its out-of-fold `(rows, machines)` decision values on the `seen` inputs."""
    questions, answers = LAYERS[name], labels.answers[name]
    contests: machines.Contests
    if recipe.wiring is Wiring.VALUES:
        projection, balanced, contests = None, False, machines.each_pair
        support = taught.astype(np.float32)
        gamma = 1 / (taught.shape[1] * (float(taught.var()) or 1))
    else:
        projection, gamma, balanced = _projection(taught), 1.0, True
        contests = machines.each_step if name == "intent" else machines.each_against_rest
        seen = projection(seen)
        support = seen.astype(np.float16)  # rounded before fitting, so the small file is exact
    points = support.astype(np.float64)
    setting = _best_setting(recipe.layers[name], points, labels, folds)
    kernel = Kernel(setting.degree, gamma, setting.offset)
    gram = kernel(points, points)

    sides = machines.choose_sides(answers, max(len(q.values) for q in questions), contests)
    targets = machines.targets_of(answers, sides)
    weights, intercepts = machines.fit_machines(gram, targets, setting.cost, balanced)
    decisions = machines.held_out_decisions(
        gram, kernel(seen, points), targets, folds, setting.cost, balanced
    )
    if contests is machines.each_step:  # Platt scaling of "yes", so "no" stands for "maybe" too
        answers = np.where(answers == YES, YES, 0)
    used = weights.any(axis=1)
    support, weights = support[used], weights[used].astype(np.float32)
    slopes, biases = _calibrate(decisions, answers, sides)
    layer = Layer(
        questions, projection, kernel, support, weights, intercepts, sides, slopes, biases
    )
    return layer, decisions


def _projection(inputs: Array) -> Projection:
    """Onto the leading principal components, scaled so that a typical row has length 1."""
    if inputs.std(axis=0).max(initial=0) < 1e-4:  # the scale would not fit half precision
        raise InputError("the pictures or their attributes vary too little to learn from")
    pca = PCA(min(DIMENSIONS, *inputs.shape), random_state=0).fit(inputs)
    basis = (pca.components_.T / np.sqrt(pca.explained_variance_.sum())).astype(np.float16)
    lengths = np.linalg.norm((inputs - pca.mean_) @ basis, axis=1)
    return Projection(pca.mean_, basis, float(lengths.max()))


def _best_setting(
    settings: Sequence[Setting], points: Array, labels: Labels, folds: Array
) -> Setting:
    """The one under which `(rows, dimensions)` points best predict intent, out of fold.

    Judging by intent takes two machines, where the attributes' own would take about fifty.
    """
    if len(settings) == 1:
        return settings[0]
    intent = labels.answers["intent"]
    sides = machines.choose_sides(intent, len(INTENT.values), machines.each_step)
    targets = machines.targets_of(intent, sides)

    def auc(setting: Setting) -> float:
        gram = Kernel(setting.degree, 1.0, setting.offset)(points, points)
        decisions = machines.held_out_decisions(gram, gram, targets, folds, setting.cost, True)
        return float(roc_auc_score(labels.yes, decisions.sum(axis=1)))

    return max(settings, key=auc)


def _calibrate(decisions: Array, answers: Array, sides: Array) -> tuple[Array, Array]:
    """`Layer.slopes` and `Layer.biases`: a logistic regression for each question."""
    slopes, biases = np.zeros(sides.shape, np.float32), np.full(sides.shape[1:], -np.inf)
    for question, column in enumerate(answers.T):
        known = column != MISSING
        if len(np.unique(column[known])) < 2:
            biases[question, max(column.max(), 0)] = 0
            continue
        own = np.flatnonzero(sides[:, question].any(axis=1))
        values = decisions[known][:, own]
        # Decision values shrink with C, and the regression's penalty must not follow them.
        mean, spread = values.mean(axis=0), np.maximum(values.std(axis=0), 1e-3)
        model = LogisticRegression(max_iter=1000).fit((values - mean) / spread, column[known])
        # With two values, scikit-learn gives the second one's logit against the first.
        biases[question, model.classes_] = 0
        fitted = model.classes_[-len(model.coef_) :]
        slopes[own[:, None], question, fitted] = (model.coef_ / spread).T
        biases[question, fitted] = model.intercept_ - model.coef_ @ (mean / spread)
    return slopes, biases
