"""Step 4: each view's pooled features to attributes, moods and intent."""

import numpy as np

from tilegate.bundle import INTENT, Bundle
from tilegate.contract import FEATURES, INTENTS, Tensors
from tilegate.errors import BundleError
from tilegate.intent import Hierarchy


class IntentSvm:
    def __init__(self, bundle: Bundle) -> None:
        self._hierarchy = load_hierarchy(bundle)

    def __call__(self, tensors: Tensors) -> Tensors:
        features = tensors[FEATURES.name]
        if self._hierarchy is None:
            return {INTENTS.name: np.zeros((len(features), 1))}
        return {INTENTS.name: self._hierarchy.predict(features)}


def load_hierarchy(bundle: Bundle) -> Hierarchy | None:
    if not bundle.has(INTENT):
        return None
    hierarchy = Hierarchy.load(bundle.folder / INTENT)
    if hierarchy.width != bundle.manifest.width:
        raise BundleError(
            f"{bundle.folder} is damaged: {INTENT} takes {hierarchy.width} features, "
            f"and the model gives {bundle.manifest.width}"
        )
    return hierarchy
