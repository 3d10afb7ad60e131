"""What the backend gives a step, and what it expects back."""

import json
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import Any

from tilegate.contract import JOINED, PROBE_ID, PROFILE, Tensors
from tilegate.decision.policy import Policy
from tilegate.errors import TilegateError
from tilegate.files.settings import Settings
from tilegate.runtimes.targets import Target
from tilegate_server import DEFAULT_QUEUE, POLICY_FILE

log = logging.getLogger(__name__)


class StepSettings(Settings):
    """The `parameters` of a step's config.pbtxt, and which of its instances this is."""

    step: str
    bundle: Path
    instance: int
    target: Target = Target.CPU
    threads: int | None = None
    queue: int = DEFAULT_QUEUE
    model_suffix: str = ""
    """What follows each step's name in the names of this deployment's models."""
    gpu_decoders: int = 0
    """How many of the `preprocess` instances decode JPEG on the GPU."""

    def read_policy(self) -> Policy:
        return Policy.read(self.bundle / POLICY_FILE)


class StepRequest:
    """One of Triton's requests. Most steps look only at `tensors`, and pay for nothing else."""

    def __init__(self, original: Any) -> None:
        self.original = original
        self.tensors: Tensors = {tensor.name(): tensor.as_numpy() for tensor in original.inputs()}
        self.is_probe: bool = original.request_id() == PROBE_ID

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return dict(json.loads(self.original.parameters()))

    @property
    def profile(self) -> str | None:
        return None if (name := self.parameters.get(PROFILE)) is None else str(name)

    @property
    def is_joined(self) -> bool:
        return bool(self.parameters.get(JOINED))

    @property
    def is_counted(self) -> bool:
        """Whether the metrics count its errors. Those of joined images come again, alone."""
        return not self.is_probe and not self.is_joined


Answer = Tensors | TilegateError
BatchFunction = Callable[[Sequence[StepRequest]], Sequence[Answer | Future[Answer]]]


def public_error(cause: Exception) -> TilegateError:
    """What the caller may be told. An unforeseen message might quote another caller's data."""
    if isinstance(cause, TilegateError):
        return cause.detached()
    error = TilegateError(f"a step failed with {type(cause).__name__}")
    log.error("%s", error)
    return error
