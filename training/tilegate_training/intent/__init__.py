"""Fitting the intent hierarchy, which `tilegate.intent` serves.

features, labels = load_arrays(Path("labelled.npz"), "embedding_160")  # raw, `(rows, width)`
held_out = cross_validate(features, labels)  # ten folds grouped by person, or `folds=`
held_out.scores, held_out.figures.auc

hierarchy = fit_intent(features, labels, held_out=held_out)  # or it cross-validates itself
hierarchy.save(folder / tilegate.bundle.INTENT)
hierarchy.scores(other_features)  # the probability of "yes"
"""

from tilegate_training.intent.fitting import fit_intent
from tilegate_training.intent.folds import make_folds
from tilegate_training.intent.labels import Labels, load_arrays
from tilegate_training.intent.recipes import RECIPES, IntentRecipe
from tilegate_training.intent.validation import Agreement, Figures, HeldOut, cross_validate

__all__ = [
    "RECIPES",
    "Agreement",
    "Figures",
    "HeldOut",
    "IntentRecipe",
    "Labels",
    "cross_validate",
    "fit_intent",
    "load_arrays",
    "make_folds",
]
