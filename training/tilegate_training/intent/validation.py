"""Cross-validation. Everything is fitted again in each fold, the projection included."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.metrics import accuracy_score, f1_score, recall_score, roc_auc_score

from tilegate.contract import Array
from tilegate.intent import Wiring
from tilegate.progress import track
from tilegate_training.intent.fitting import fit_intent, true_numbers
from tilegate_training.intent.folds import make_folds
from tilegate_training.intent.labels import MISSING, Labels
from tilegate_training.intent.questions import LAYERS, YES
from tilegate_training.intent.recipes import RECIPES, Recipe

FOLDS = 10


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
class HeldOut:
    """What each row got from a hierarchy that was fitted without its fold."""

    labels: Labels
    folds: Array
    """`(rows,)`"""
    scores: Array
    """`(rows,)` probabilities of "yes"."""
    predictions: Array
    """`(rows,)`, true for "yes"."""
    answers: dict[str, Array]
    """Each fitted layer's predicted values, laid out as `Labels.answers`."""

    @property
    def figures(self) -> Figures:
        known = self.labels.intent != MISSING
        return Figures.of(self.labels.yes[known], self.predictions[known], self.scores[known])


def cross_validate(
    features: Array, labels: Labels, recipe: Recipe = RECIPES["default"], folds: Array | None = None
) -> HeldOut:
    """`features` is `(rows, width)`, and `folds` each row's fold: by default ten, by group."""
    folds = make_folds(labels, FOLDS) if folds is None else folds
    if recipe.given:
        features = true_numbers(labels, recipe.given)
    scores, predictions = np.zeros(len(labels)), np.zeros(len(labels), bool)
    answers = {n: np.zeros((len(labels), len(LAYERS[n])), np.int64) for n in recipe.degrees}
    for fold in track(np.unique(folds), "Cross-validating"):
        held, training = folds == fold, labels[folds != fold]
        hierarchy = fit_intent(features[~held], training, recipe)
        scores[held] = hierarchy.scores(features[held])
        for name, decisions in hierarchy.decisions(features[held]).items():
            layer = hierarchy.layers[name]
            if recipe.wiring is Wiring.VALUES:
                answers[name][held] = layer.votes(decisions)
            else:
                answers[name][held] = layer.probabilities(decisions).argmax(axis=2)
        if recipe.wiring is Wiring.VALUES:
            predictions[held] = answers["intent"][held, 0] == YES
        else:
            predictions[held] = scores[held] > training.yes[training.intent != MISSING].mean()
    return HeldOut(labels, folds, scores, predictions, answers)
