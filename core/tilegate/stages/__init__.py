"""The five steps from bytes to a verdict, shared by Triton and `Moderator`.

`preprocess`, `intent_svm` and `threshold` are the modules here. `backbone` and
`attention_pooling` are the bundle's two graphs, run by `tilegate.runtimes`.
"""

from tilegate.stages.intent_svm import IntentSvm
from tilegate.stages.preprocess import Preprocess
from tilegate.stages.threshold import Threshold

__all__ = ["IntentSvm", "Preprocess", "Threshold"]
