"""The five steps in this process, with no server."""

import threading
from pathlib import Path

from tilegate.bundle import Bundle
from tilegate.classifier import Classifier, Source, read_source
from tilegate.contract import ENGINES, IMAGE, Tensors, strings
from tilegate.errors import SetupError
from tilegate.policy import Policy
from tilegate.runtimes import load_engine
from tilegate.stages import IntentSvm, Preprocess, Threshold
from tilegate.target import Target
from tilegate.verdict import Verdict


class Moderator(Classifier):
    concurrency = 3  # one image in the engines while the next are decoded

    def __init__(
        self,
        bundle: Path | str,
        policy: Policy | Path | str | None = None,
        target: Target | str = Target.CPU,
    ) -> None:
        """`policy` is a whole policy, or a TOML file whose keys replace the bundle's own."""
        self.bundle = Bundle.open(bundle)
        self.policy = policy if isinstance(policy, Policy) else self.bundle.policy(policy)
        self._preprocess = Preprocess(self.bundle.manifest.geometry, self.policy)
        self.engines = [load_engine(step, self.bundle, Target(target)) for step in ENGINES]
        self._intent = IntentSvm(self.bundle)
        self._threshold = Threshold(self.bundle, self.policy)
        self._engine_lock = threading.Lock()

    def classify(self, data: Source) -> Verdict:
        return self._threshold.judge(self.tensors(data))

    def tensors(self, data: Source) -> Tensors:
        """Every tensor that the first four steps make of one image, by its contract name."""
        tensors = dict(self._preprocess({IMAGE.name: strings(read_source(data))}))
        with self._engine_lock:
            if not self.engines:
                raise SetupError("this Moderator is closed", "closed")
            for engine in self.engines:
                tensors.update(engine(tensors))
        tensors.update(self._intent(tensors))
        return tensors

    def close(self) -> None:
        with self._engine_lock:
            self.engines = []
