"""The five steps in this process, with no server."""

from collections.abc import Sequence
from pathlib import Path

from tilegate.bundle import Bundle
from tilegate.classifier import Classifier, OnProgress
from tilegate.contract import ENGINES, Tensors
from tilegate.decision.decide import decide
from tilegate.decision.evidence import Evidence
from tilegate.decision.policy import Policy
from tilegate.decision.verdict import Verdict
from tilegate.errors import SetupError, TilegateError
from tilegate.files.inputs import Source, open_source, read_source
from tilegate.media import is_media
from tilegate.media.reading import MediaReader
from tilegate.runtimes.batcher import Batcher
from tilegate.runtimes.engine import run_together
from tilegate.runtimes.loading import load_engine
from tilegate.runtimes.targets import Target, choose_target
from tilegate.stages import IntentSvm, Preprocess, Threshold
from tilegate.stages.rounds import RoundScorer, StopRule, stop_at_block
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
        self._rounds = RoundScorer(self.bundle.manifest.geometry, self._score)

    def classify(
        self,
        data: Source,
        *,
        profile: str | None = None,
        timeline: bool = False,
        on_progress: OnProgress | None = None,
    ) -> Verdict:
        rules = self.policy.rules(profile)
        stop = None if timeline else stop_at_block(self.bundle, rules)
        return decide(self._evidence(self._tensors(data, stop, on_progress)), rules)

    def evidence(self, data: Source) -> Evidence:
        """The model's findings, which `decide` can judge under any rules."""
        return self._evidence(self._tensors(data))

    def tensors(self, data: Source) -> Tensors:
        """By name, every tensor that the first four steps make of an image's first round."""
        if isinstance(views := self._preprocess.decode(read_source(data)), TilegateError):
            raise views
        return self._score(self._preprocess.tensors([self._rounds.image(views)]))

    def _evidence(self, tensors: Tensors) -> Evidence:
        [evidence] = self._threshold.evidence(tensors)
        assert isinstance(evidence, Evidence)  # a lone file's error has been raised
        return evidence

    def _tensors(
        self, data: Source, stop: StopRule | None = None, on_progress: OnProgress | None = None
    ) -> Tensors:
        if not is_media(data):
            return self.tensors(data)
        with open_source(data) as file:
            reader = MediaReader(
                file, self._rounds.geometry, self.policy.close_windows, on_progress
            )
            return self._score(self._preprocess.tensors([self._rounds.media(reader, stop)]))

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
