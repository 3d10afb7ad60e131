"""Fitting the intent hierarchy, which `tilegate.intent` serves.

features, labels = load_arrays(Path("labelled.npz"), "embedding_160")
hierarchy = fit_intent(features, labels)  # raw pooled features, `(rows, width)`
hierarchy.save(folder / tilegate.bundle.INTENT)
hierarchy.scores(other_features)  # the probability of "yes"

held_out = cross_validate(features, labels)  # ten folds grouped by person, or `folds=`
held_out.scores, held_out.figures.auc
"""

from tilegate_training.intent.fitting import fit_intent
from tilegate_training.intent.folds import make_folds
from tilegate_training.intent.labels import Labels, load_arrays
from tilegate_training.intent.recipes import RECIPES, Recipe
from tilegate_training.intent.validation import Figures, HeldOut, cross_validate

__all__ = [
    "RECIPES",
    "Figures",
    "HeldOut",
    "Labels",
    "Recipe",
    "cross_validate",
    "fit_intent",
    "load_arrays",
    "make_folds",
]
