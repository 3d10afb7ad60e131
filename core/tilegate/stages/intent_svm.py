"""Step 4: each view's pooled features to attributes, moods and intent."""

import json

from tilegate.bundle import INTENT, Bundle
from tilegate.contract import FEATURES, INTENTS, Tensors, strings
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
            return {INTENTS.name: strings(*[b"null"] * len(features))}
        intents = self._hierarchy.explain(features)
        return {INTENTS.name: strings(*(json.dumps(i.to_dict()).encode() for i in intents))}
