"""The five steps from bytes to a verdict, shared by Triton and `Moderator`.

`preprocess`, `intent_svm` and `threshold` are the modules here. `backbone` and
`attention_pooling` are the bundle's two graphs, run by `tilegate.runtimes`.
"""

from tilegate.bundle import Bundle
from tilegate.contract import INTENT_SVM, PREPROCESS, Stage, Step
from tilegate.decision.policy import Policy
from tilegate.runtimes.loading import load_engine
from tilegate.runtimes.targets import Target
from tilegate.stages.intent_svm import IntentSvm
from tilegate.stages.preprocess import Preprocess
from tilegate.stages.threshold import Threshold

__all__ = ["IntentSvm", "Preprocess", "Threshold", "load_stage"]


def load_stage(
    step: Step, bundle: Bundle, policy: Policy, target: Target, threads: int | None = None
) -> Stage:
    if step.is_engine:
        return load_engine(step, bundle, target, threads)
    if step is PREPROCESS:
        return Preprocess(bundle.manifest.geometry, policy.sampling)
    return IntentSvm(bundle) if step is INTENT_SVM else Threshold(bundle, policy)
