"""Nested cross-validation: each fold refits everything, including the PCA and the grid search."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import binom
from sklearn.metrics import accuracy_score, f1_score, recall_score, roc_auc_score

from tilegate.contract import Array
from tilegate.errors import InputError
from tilegate.intent import Wiring
from tilegate.system.progress import track
from tilegate_training.intent.folds import make_folds
from tilegate_training.intent.labels import MISSING, Labels
from tilegate_training.intent.layers import fit_layers
from tilegate_training.intent.questions import LAYERS, YES
from tilegate_training.intent.recipes import RECIPES, IntentRecipe

FOLDS = 10
SIGNIFICANCE = 0.05
MIN_GROUPS = 4


@dataclass(frozen=True)
class Figures:
    """For "yes" against "maybe" and "no", as in the paper."""

    accuracy: float
    f_measure: float
    sensitivity: float
    specificity: float
    auc: float

    @classmethod
    def of(cls, yes: Array, predictions: Array, scores: Array) -> Self:
        """All three are `(rows,)`."""
        return cls(
            float(accuracy_score(yes, predictions)),
            float(f1_score(yes, predictions)),
            float(recall_score(yes, predictions)),
            float(recall_score(~yes, ~predictions)),
            float(roc_auc_score(yes, scores)),
        )


@dataclass(frozen=True)
class Agreement:
    """One question's accuracy, compared with always predicting its majority class."""

    accuracy: float
    majority: float
    beats_majority: bool
    """Whether the gain is significant in a one-sided sign test."""

    @classmethod
    def of(cls, true: Array, predicted: Array) -> Self:
        right, baseline = predicted == true, true == np.bincount(true).argmax()
        wins, losses = (right & ~baseline).sum(), (baseline & ~right).sum()
        p_value = binom.sf(wins - 1, wins + losses, 0.5)
        return cls(float(right.mean()), float(baseline.mean()), bool(p_value < SIGNIFICANCE))


@dataclass(frozen=True)
class HeldOut:
    """Out-of-fold predictions: each row's come from a hierarchy fitted without its fold."""

    labels: Labels
    folds: Array
    """`(rows,)`"""
    scores: Array
    """`(rows,)` probabilities of "yes"."""
    predictions: Array
    """`(rows,)`, true for "yes"."""
    answers: dict[str, Array]
    """Each fitted layer's predicted values, laid out as `Labels.answers`."""
    is_three_way: bool

    @property
    def figures(self) -> Figures:
        return Figures.of(self.labels.yes, self.predictions, self.scores)

    @property
    def baselines(self) -> dict[str, Figures]:
        ones = np.ones(len(self.labels), bool)
        answers = {"always_yes": ones, "always_no": ~ones}
        return {name: Figures.of(self.labels.yes, a, a) for name, a in answers.items()}

    @property
    def three_way_accuracy(self) -> float | None:
        """Over "yes", "maybe" and "no". None for the default recipe, which merges the last two."""
        return self.agreements("intent")["intent"].accuracy if self.is_three_way else None

    def agreements(self, layer: str) -> dict[str, Agreement]:
        """For each of the layer's questions that any row answers."""
        columns = zip(self.labels.answers[layer].T, self.answers[layer].T, strict=True)
        return {
            question.name: Agreement.of(true[true != MISSING], predicted[true != MISSING])
            for question, (true, predicted) in zip(LAYERS[layer], columns, strict=True)
            if (true != MISSING).any()
        }


def check_enough(labels: Labels) -> None:
    """Raise unless every outer and inner fold can have both classes to train on."""
    for name, rows in (("yes", labels.yes), ("maybe or no", ~labels.yes)):
        if (found := len(np.unique(labels.groups[rows]))) < MIN_GROUPS:
            raise InputError(
                f"too few labels: intent must be {name} in pictures of at least {MIN_GROUPS} "
                f"different people, and is for {found}"
            )


def cross_validate(
    features: Array,
    labels: Labels,
    recipe: IntentRecipe = RECIPES["default"],
    folds: Array | None = None,
) -> HeldOut:
    """`features` is `(rows, width)`, and `folds` each row's fold: by default ten, by group.

    Where the recipe is `given` a layer, pass `labels.numbers` of that layer as the features.
    """
    check_enough(labels)
    folds = make_folds(labels, FOLDS) if folds is None else folds
    scores, predictions = np.zeros(len(labels)), np.zeros(len(labels), bool)
    answers = {n: np.zeros((len(labels), len(LAYERS[n])), np.int64) for n in recipe.layers}
    for fold in track(np.unique(folds), "Cross-validating"):
        test, train_labels = folds == fold, labels[folds != fold]
        hierarchy = fit_layers(features[~test], train_labels, recipe)
        scores[test] = hierarchy.scores(features[test])
        for name, decisions in hierarchy.decisions(features[test]).items():
            layer = hierarchy.layers[name]
            if recipe.wiring is Wiring.VALUES:
                answers[name][test] = layer.votes(decisions)
            else:
                answers[name][test] = layer.probabilities(decisions).argmax(axis=2)
        if recipe.wiring is Wiring.VALUES:
            predictions[test] = answers["intent"][test, 0] == YES
        else:
            # On calibrated scores, the base rate as threshold maximises balanced accuracy.
            predictions[test] = scores[test] > train_labels.yes.mean()
    return HeldOut(labels, folds, scores, predictions, answers, recipe.wiring is Wiring.VALUES)
