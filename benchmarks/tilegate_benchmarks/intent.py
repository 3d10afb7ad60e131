"""The intent paper's tables, on its own published arrays."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tilegate.system.progress import console
from tilegate_training.intent import RECIPES, HeldOut, cross_validate, load_arrays, make_folds
from tilegate_training.intent.labels import feature_names
from tilegate_training.intent.validation import FOLDS, check_enough

Results = dict[str, dict[str, HeldOut]]
"""By feature set, then by recipe."""


def reproduce(path: Path, features: Sequence[str], seed: int) -> Results:
    """Cross-validate our recipe on folds grouped by person, and the paper's on ungrouped folds."""
    loaded = {name: load_arrays(path, name) for name in features or feature_names(path)}
    _, labels = next(iter(loaded.values()))
    check_enough(labels)
    ungrouped = replace(labels, groups=np.arange(len(labels)))
    by_person, by_picture = (make_folds(rows, FOLDS, seed) for rows in (labels, ungrouped))
    from_true_labels = {
        name.replace("-", "_"): cross_validate(
            labels.numbers(recipe.given), ungrouped, recipe, by_picture
        )
        for name, recipe in RECIPES.items()
        if recipe.given
    }
    results = {}
    for name, (matrix, _) in loaded.items():
        console.print(f"Cross-validating on {name}...")
        results[name] = {
            "default": cross_validate(matrix, labels, RECIPES["default"], by_person),
            "paper": cross_validate(matrix, ungrouped, RECIPES["paper"], by_picture),
            "direct": cross_validate(matrix, ungrouped, RECIPES["direct"], by_picture),
            **from_true_labels,
        }
    return results


def to_dict(results: Results) -> dict[str, Any]:
    return {
        features: {name: _entry(held_out) for name, held_out in recipes.items()}
        | {name: vars(figures) for name, figures in recipes["default"].baselines.items()}
        for features, recipes in results.items()
    }


def _entry(held_out: HeldOut) -> dict[str, Any]:
    layers = {
        layer: {name: vars(found) for name, found in held_out.agreements(layer).items()}
        for layer in held_out.answers
        if layer != "intent"
    }
    rows = {name: getattr(held_out, name).tolist() for name in ("folds", "predictions", "scores")}
    three_way = {"three_way_accuracy": held_out.three_way_accuracy}
    return {**vars(held_out.figures), **three_way, **layers, **rows}
