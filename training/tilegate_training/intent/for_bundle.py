"""`train-intent`: fit a hierarchy on a bundle's features and a user's labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tilegate.bundle import INTENT
from tilegate.bundle.writing import TRAINED_INTENT, new_bundle, seal
from tilegate.contract import FEATURES, Array
from tilegate.datasets.passes import Skipped, run_over
from tilegate.errors import ModelError
from tilegate.moderator import Moderator
from tilegate_training.intent.fitting import fit_intent
from tilegate_training.intent.recipes import RECIPES
from tilegate_training.intent.sheet import IntentSheet
from tilegate_training.intent.validation import HeldOut, check_enough, cross_validate


@dataclass(frozen=True)
class Trained:
    held_out: HeldOut
    skipped: tuple[Skipped, ...]


def train_for_bundle(moderator: Moderator, sheet: IntentSheet, recipe: str, out: Path) -> Trained:
    """Write `out`: the moderator's bundle, with a new hierarchy replacing any old one."""
    check_enough(sheet.labels)
    with new_bundle(out, new_head_for=moderator.bundle) as folder:
        read = run_over(sheet.paths, lambda path: _features(moderator, path))
        features, labels = (
            np.array([*read.results.values()]),
            sheet.labels[np.array([*read.results])],
        )
        held_out = cross_validate(features, labels, RECIPES[recipe])
        moderator.bundle.copy_files(folder)
        fit_intent(features, labels, RECIPES[recipe], held_out).save(folder / INTENT)
        manifest = moderator.bundle.manifest
        record = {"recipe": recipe, "images": len(labels), **vars(held_out.figures)}
        provenance = {**manifest.provenance, TRAINED_INTENT: record}
        seal(folder, manifest.model_copy(update={"provenance": provenance}))
    return Trained(held_out, read.skipped)


def _features(moderator: Moderator, path: Path) -> Array:
    """`(width,)` features of the image's first view, from the engines that will serve them."""
    features: Array = moderator.tensors(path)[FEATURES.name][0].copy()
    if not np.isfinite(features).all():
        raise ModelError(f"the model's features for {path} are not finite numbers")
    return features
