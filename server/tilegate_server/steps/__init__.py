"""What each of Triton's Python steps does with a batch of requests, around its stage."""

import logging
from collections.abc import Sequence

from tilegate import contract
from tilegate.bundle import Bundle
from tilegate.contract import Stage
from tilegate.runtimes.engine import run_together
from tilegate.runtimes.loading import load_engine
from tilegate.runtimes.targets import choose_target
from tilegate.stages import IntentSvm
from tilegate_server.steps.base import Answer, BatchFunction, StepRequest, StepSettings
from tilegate_server.steps.deciding import DecidingStep
from tilegate_server.steps.decoding import DecodingStep

log = logging.getLogger(__name__)


def load_step(settings: StepSettings) -> BatchFunction:
    bundle = Bundle.open(settings.bundle, verify=False)  # the repository's writer has verified it
    step = next(step for step in contract.STEPS if step.name == settings.step)
    if step is contract.PREPROCESS:
        return DecodingStep(bundle, settings)
    if step is contract.THRESHOLD:
        return DecidingStep(bundle, settings)
    stage: Stage
    if step.is_engine:
        target = choose_target(settings.target, bundle)
        stage = engine = load_engine(step, bundle, target, settings.threads)
        if step is contract.BACKBONE:
            log.info("The backbone runs on %s", engine.description)
    else:
        stage = IntentSvm(bundle)

    def run(requests: Sequence[StepRequest]) -> Sequence[Answer]:
        return run_together(step, stage, [request.tensors for request in requests])

    return run
