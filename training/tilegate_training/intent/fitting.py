"""Fitting the served hierarchy on all rows. Cross-validation decides which findings it shows."""

from dataclasses import replace

from tilegate.contract import Array
from tilegate.intent import Hierarchy
from tilegate_training.intent.labels import Labels
from tilegate_training.intent.layers import fit_layers
from tilegate_training.intent.recipes import RECIPES, IntentRecipe
from tilegate_training.intent.validation import HeldOut, cross_validate


def fit_intent(
    features: Array,
    labels: Labels,
    recipe: IntentRecipe = RECIPES["default"],
    held_out: HeldOut | None = None,
) -> Hierarchy:
    """Fit on a model's raw `(rows, width)` features.

    `held_out` is `cross_validate`'s result for the same arguments, if the caller has it already.
    """
    held_out = held_out or cross_validate(features, labels, recipe)
    layers = {}
    for name, layer in fit_layers(features, labels, recipe).layers.items():
        shown = {q for q, found in held_out.agreements(name).items() if found.beats_majority}
        questions = tuple(replace(q, shown=q.name in shown) for q in layer.questions)
        layers[name] = replace(layer, questions=questions)
    return Hierarchy(recipe.wiring, layers)
