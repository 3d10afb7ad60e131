"""Fitting the layers from the bottom up."""

from dataclasses import replace

import numpy as np
from scipy.stats import binom
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from tilegate.contract import Array
from tilegate.errors import InputError
from tilegate.intent import Hierarchy, Kernel, Layer, Projection, Wiring, inputs_above
from tilegate_training.intent import machines
from tilegate_training.intent.folds import make_folds
from tilegate_training.intent.labels import MISSING, Labels
from tilegate_training.intent.questions import LAYERS
from tilegate_training.intent.recipes import RECIPES, Recipe

INNER_FOLDS = 5
SIGNIFICANCE = 0.05


def fit_intent(features: Array, labels: Labels, recipe: Recipe = RECIPES["default"]) -> Hierarchy:
    """Fit on a model's raw `(rows, width)` features.

    Layers above the first, every calibration and the choice of what verdicts show all rest on
    out-of-fold decision values, because those are what an unseen picture gets.
    """
    folds = make_folds(labels, INNER_FOLDS)
    layers: dict[str, Layer] = {}
    held_out: list[Array] = []
    for name in recipe.degrees:
        seen = inputs_above(recipe.wiring, features, list(layers.values()), held_out)
        taught = seen
        if layers and recipe.wiring is Wiring.VALUES:
            below = list(layers)[-1]
            taught = np.where(labels.answers[below] == MISSING, seen, true_numbers(labels, below))
        layer, decisions = _fit_layer(name, taught, seen, labels.answers[name], folds, recipe)
        layers[name] = layer
        held_out.append(decisions)
    return Hierarchy(recipe.wiring, layers)


def true_numbers(labels: Labels, layer: str) -> Array:
    """A layer's answers by their published numbers, `(rows, questions)`."""
    numbers: Array = labels.answers[layer] + np.array([q.first_number for q in LAYERS[layer]])
    return numbers


def _fit_layer(
    name: str, taught: Array, seen: Array, answers: Array, folds: Array, recipe: Recipe
) -> tuple[Layer, Array]:
    """The layer, and its out-of-fold `(rows, machines)` decision values on the `seen` inputs."""
    questions = LAYERS[name]
    paper = recipe.wiring is Wiring.VALUES
    if paper:
        # The paper names no scale or offset, so these are LIBSVM's defaults.
        projection, kernel = None, Kernel(recipe.degrees[name], 1 / taught.shape[1], 0.0)
        support = taught.astype(np.float32)
    else:
        projection, kernel = _projection(taught, recipe), Kernel(recipe.degrees[name], 0.5, 1.0)
        seen = projection(seen)
        support = seen.astype(np.float16)  # rounded before fitting, so the small file is exact
    points = support.astype(np.float64)
    gram = kernel(points, points)

    sides = machines.choose_sides(answers, max(len(q.values) for q in questions), pairwise=paper)
    targets = machines.targets_of(answers, sides)
    weights, intercepts = machines.fit_machines(gram, targets, recipe.cost, not paper)
    decisions = machines.held_out_decisions(
        gram, kernel(seen, points), targets, folds, recipe.cost, not paper
    )
    used = weights.any(axis=1)
    layer = Layer(
        questions,
        projection,
        kernel,
        support[used],
        weights[used].astype(np.float32),
        intercepts,
        sides,
        *_calibrate(decisions, answers, sides),
    )
    likeliest = layer.probabilities(decisions).argmax(axis=2)
    questions = tuple(
        replace(question, shown=_beats_majority(likeliest[:, index], answers[:, index]))
        for index, question in enumerate(questions)
    )
    return replace(layer, questions=questions), decisions


def _projection(inputs: Array, recipe: Recipe) -> Projection:
    """Onto the leading principal components, scaled so that a typical row has length 1."""
    if not inputs.size or not np.ptp(inputs, axis=0).any():
        raise InputError("all the pictures look the same to the model, so nothing can be learnt")
    pca = PCA(min(recipe.dimensions, *inputs.shape), random_state=0).fit(inputs)
    basis = pca.components_.T / np.sqrt(pca.explained_variance_.sum())
    centre, basis = pca.mean_.astype(np.float32), basis.astype(np.float16)
    lengths = np.linalg.norm((inputs - centre) @ basis.astype(np.float64), axis=1)
    return Projection(centre, basis, float(lengths.max()))


def _calibrate(decisions: Array, answers: Array, sides: Array) -> tuple[Array, Array]:
    """`Layer.slopes` and `Layer.biases`: a logistic regression for each question."""
    slopes, biases = np.zeros(sides.shape, np.float32), np.full(sides.shape[1:], -np.inf)
    for question, column in enumerate(answers.T):
        known = column != MISSING
        own = np.flatnonzero(sides[:, question].any(axis=1))
        if not len(own):
            biases[question, max(column.max(), 0)] = 0
            continue
        model = LogisticRegression(max_iter=1000).fit(decisions[known][:, own], column[known])
        # With two values, scikit-learn gives the second one's logit against the first.
        biases[question, model.classes_] = 0
        fitted = model.classes_[-len(model.coef_) :]
        slopes[own[:, None], question, fitted] = model.coef_.T
        biases[question, fitted] = model.intercept_
    return slopes, biases


def _beats_majority(predicted: Array, answers: Array) -> bool:
    """Whether `predicted` is right more often than the commonest answer, by a sign test."""
    known = answers != MISSING
    right = predicted[known] == answers[known]
    baseline = answers[known] == np.bincount(answers[known], minlength=1).argmax()
    wins, losses = (right & ~baseline).sum(), (baseline & ~right).sum()
    return bool(binom.sf(wins - 1, wins + losses, 0.5) < SIGNIFICANCE)
