"""The five steps in this process, with no server."""

from collections.abc import Sequence
from pathlib import Path

from tilegate.bundle import Bundle
from tilegate.classifier import Classifier
from tilegate.contract import ENGINES, Tensors
from tilegate.decision.decide import decide
from tilegate.decision.evidence import Evidence
from tilegate.decision.policy import Policy
from tilegate.decision.verdict import Verdict
from tilegate.errors import SetupError
from tilegate.files.inputs import Source, read_source
from tilegate.runtimes.batcher import Batcher
from tilegate.runtimes.engine import run_together
from tilegate.runtimes.loading import load_engine
from tilegate.runtimes.targets import Target, choose_target
from tilegate.stages import IntentSvm, Preprocess, Threshold
from tilegate.system.threads import cores


class Moderator(Classifier):
    concurrency = min(2 * cores(), 8)  # some in the engines while the next are decoded

    def __init__(
        self,
        bundle: Path | str,
        policy: Policy | Path | str | None = None,
        target: Target | str = Target.CPU,
    ) -> None:
        """`policy` is a whole policy, or a TOML file whose keys replace the bundle's own."""
        self.bundle = Bundle.open(bundle)
        self.policy = policy if isinstance(policy, Policy) else self.bundle.policy(policy)
        self._preprocess = Preprocess(self.bundle.manifest.geometry, self.policy.sampling)
        target = choose_target(Target(target), self.bundle)
        self.engines = [load_engine(step, self.bundle, target) for step in ENGINES]
        self._intent = IntentSvm(self.bundle)
        self._threshold = Threshold(self.bundle, self.policy)
        self._batcher = Batcher(self._run_engines, cores())

    def classify(self, data: Source, *, profile: str | None = None) -> Verdict:
        rules = self.policy.rules(profile)
        return decide(self.evidence(data), rules)

    def evidence(self, data: Source) -> Evidence:
        """The model's findings, which `decide` can judge under any rules."""
        [evidence] = self._threshold.evidence(self.tensors(data))
        assert isinstance(evidence, Evidence)  # `tensors` has raised a lone image's error
        return evidence

    def tensors(self, data: Source) -> Tensors:
        """By name, every tensor that the first four steps make of an image's first round."""
        image = self._preprocess.decode(read_source(data))
        return self._score(self._preprocess.tensors([image], self._score))

    def _score(self, tensors: Tensors) -> Tensors:
        tensors = self._batcher(tensors)
        return {**tensors, **self._intent(tensors)}

    def _run_engines(self, images: Sequence[Tensors]) -> Sequence[Tensors]:
        if not (engines := self.engines):
            raise SetupError("this Moderator is closed", "closed")
        for step, engine in zip(ENGINES, engines, strict=True):
            results = zip(images, run_together(step, engine, images), strict=True)
            images = [{**inputs, **outputs} for inputs, outputs in results]
        return images

    def close(self) -> None:
        self.engines = []
