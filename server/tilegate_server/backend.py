"""Any of the five stages as a model of Triton's Python backend."""

import json
import logging
import os
import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import triton_python_backend_utils as triton

from tilegate import contract
from tilegate.bundle import Bundle
from tilegate.contract import Tensors, strings
from tilegate.decision.policy import Policy
from tilegate.errors import ImageError, InputError, TilegateError
from tilegate.runtimes.engine import run_together
from tilegate.runtimes.targets import Target, choose_target
from tilegate.stages import Threshold, load_stage
from tilegate_server import LOG_MARK, POLICY_FILE, metrics

log = logging.getLogger(__name__)
_HUNG_AFTER_S = 120


class TritonPythonModel:
    def initialize(self, arguments: Mapping[str, str]) -> None:
        logging.basicConfig(format=f"{LOG_MARK}%(message)s")
        log.setLevel(logging.INFO)
        config = json.loads(arguments["model_config"])
        settings = {key: value["string_value"] for key, value in config["parameters"].items()}
        self._step = next(step for step in contract.STEPS if step.name == settings["step"])
        home = Path(arguments["model_repository"], settings["bundle"])
        self._policy_file = home / POLICY_FILE
        self._policy_version = _version(self._policy_file)
        try:
            bundle = Bundle.open(home, verify=False)  # the repository's writer has verified it
            self._stage = load_stage(
                self._step,
                bundle,
                bundle.manifest.policy.overlaid(Policy.read(self._policy_file)),
                choose_target(Target(settings.get("target", Target.CPU)), bundle),
                int(settings.get("threads", 0)),
            )
        except TilegateError as error:
            raise triton.TritonModelException(error.to_wire()) from None
        self._seconds = metrics.STAGE_SECONDS.labels(self._step.name)
        if self._step is contract.PREPROCESS:
            # Requests that are under way come first. Under overload the backlog then forms ahead
            # of decoding, where refusing a request wastes nothing.
            os.nice(19)
        if self._step is contract.BACKBONE:
            log.info("The backbone runs on %s", getattr(self._stage, "description", ""))

    def execute(self, requests: Sequence[Any]) -> list[Any]:
        """Only an engine gets several requests at once, and so only an engine fails several."""
        # The alarm ends this process, and the supervisor then restarts Triton. Its probes alone
        # would not notice one hung instance among several.
        signal.alarm(_HUNG_AFTER_S)
        counted = sum(request.request_id() != contract.PROBE_ID for request in requests)
        started = time.perf_counter()
        try:
            self._refresh_policy()
            results = run_together(self._step, self._stage, list(map(self._inputs, requests)))
            if counted:
                self._count(results, time.perf_counter() - started)
            return list(map(_response, requests, results))
        except Exception as cause:  # left to Triton, it would send the caller a traceback
            error = self._public(cause)
            metrics.ERRORS.labels(error.reason).inc(counted)
            codes = triton.TritonError
            code = (
                codes.INVALID_ARG if isinstance(error, ImageError | InputError) else codes.INTERNAL
            )
            failure = triton.TritonError(error.to_wire(), code)
            return [triton.InferenceResponse(error=failure) for _ in requests]
        finally:
            signal.alarm(0)

    def _refresh_policy(self) -> None:
        """New rules arrive as a new policy file, so that no model has to be loaded again."""
        if not isinstance(self._stage, Threshold):
            return
        if (version := _version(self._policy_file)) != self._policy_version:
            self._policy_version = version
            try:
                self._stage.policy = Policy.read(self._policy_file)
            except InputError as error:
                log.error("The old rules stay in force: %s", error)

    def _inputs(self, request: Any) -> Tensors:
        tensors = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        if self._step is contract.THRESHOLD:
            profile = json.loads(request.parameters()).get(contract.PROFILE)
            if profile is not None:
                tensors[contract.PROFILE] = strings(str(profile).encode())
        return tensors

    def _count(self, results: Sequence[Tensors], seconds: float) -> None:
        self._seconds.observe(seconds)
        if self._step is contract.THRESHOLD:
            for outputs in results:
                verdict = json.loads(outputs[contract.VERDICT.name][0])
                metrics.verdicts(verdict["action"], verdict["category"]).inc()

    def _public(self, cause: Exception) -> TilegateError:
        if isinstance(cause, TilegateError):
            return cause.detached()
        # Only the type: an unforeseen message might quote the caller's data.
        error = TilegateError(f"the {self._step.name} step failed with {type(cause).__name__}")
        log.error("%s", error)
        return error


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_ino, status.st_mtime_ns


def _response(request: Any, outputs: Tensors) -> Any:
    wanted = request.requested_output_names()
    return triton.InferenceResponse([triton.Tensor(name, outputs[name]) for name in wanted])
