"""Step 4: each view's pooled features to attributes, moods and intent."""

from tilegate.bundle import Bundle
from tilegate.contract import FEATURES, INTENTS, Tensors, strings


class IntentSvm:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    def __call__(self, tensors: Tensors) -> Tensors:
        return {INTENTS.name: strings(*[b"null"] * len(tensors[FEATURES.name]))}
