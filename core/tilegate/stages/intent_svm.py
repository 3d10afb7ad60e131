"""Step 4: each view's pooled features to attributes, moods and intent."""

from tilegate.bundle import INTENT, Bundle
from tilegate.contract import FEATURES, INTENTS, Tensors, pack
from tilegate.errors import BundleError
from tilegate.intent import Hierarchy


class IntentSvm:
    def __init__(self, bundle: Bundle) -> None:
        self._hierarchy = Hierarchy.load(bundle.folder / INTENT) if bundle.has(INTENT) else None
        if self._hierarchy and self._hierarchy.width != bundle.manifest.width:
            raise BundleError(
                f"{bundle.folder} is damaged: {INTENT} takes {self._hierarchy.width} features, "
                f"and the model gives {bundle.manifest.width}"
            )

    def __call__(self, tensors: Tensors) -> Tensors:
        features = tensors[FEATURES.name]
        if self._hierarchy is None:
            return {INTENTS.name: pack([None] * len(features))}
        return {INTENTS.name: pack([each.to_dict() for each in self._hierarchy.explain(features)])}
