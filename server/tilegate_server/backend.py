"""Any of the five steps as a model of Triton's Python backend."""

import json
import logging
import signal
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import triton_python_backend_utils as triton

from tilegate.errors import ImageError, InputError, OverloadedError, SetupError, TilegateError
from tilegate_server import LOG_MARK, metrics
from tilegate_server.steps import load_step
from tilegate_server.steps.base import Answer, StepRequest, StepSettings, public_error

_HUNG_AFTER_S = 120
_ERROR_CODES = {
    ImageError: "INVALID_ARG",
    InputError: "INVALID_ARG",
    OverloadedError: "UNAVAILABLE",
}


class TritonPythonModel:
    def initialize(self, arguments: Mapping[str, str]) -> None:
        logging.basicConfig(format=f"{LOG_MARK}%(message)s")
        logging.getLogger("tilegate_server").setLevel(logging.INFO)
        parameters = json.loads(arguments["model_config"])["parameters"]
        values = {key: value["string_value"] for key, value in parameters.items()}
        values["bundle"] = Path(arguments["model_repository"], values["bundle"])
        instance = arguments["model_instance_name"].rpartition("_")[2]
        settings = StepSettings(**values, instance=int(instance) if instance.isdecimal() else 0)
        self._name = settings.step
        try:
            self._record_seconds = metrics.start(self._name)
            self._run = load_step(settings)
        except Exception as cause:  # in this form, the supervisor can pick it out of Triton's log
            message = f"the {self._name} step cannot start: {type(cause).__name__}: {cause}"
            error = cause if isinstance(cause, TilegateError) else SetupError(message)
            raise triton.TritonModelException(error.to_wire()) from None

    def execute(self, batch: Sequence[Any]) -> list[Any]:
        """Answer all the requests that were waiting. None marks one that is answered later."""
        # The alarm ends this process, and the supervisor then restarts Triton. Its probes alone
        # would not notice one hung instance among several.
        signal.alarm(_HUNG_AFTER_S)
        started = time.perf_counter()
        requests = list(map(StepRequest, batch))
        answers: Sequence[Answer | Future[Answer]]
        try:
            answers = self._run(requests)
        except Exception as cause:  # left to Triton, it would send the caller a traceback
            answers = [public_error(cause)] * len(requests)
        if not all(request.is_probe for request in requests):
            self._record_seconds(time.perf_counter() - started)
        responses = list(map(_response, requests, answers))
        signal.alarm(0)
        return responses


def _response(request: StepRequest, answer: Answer | Future[Answer]) -> Any:
    if isinstance(answer, Future):
        sender = request.original.get_response_sender()
        last = triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL
        answer.add_done_callback(lambda done: sender.send(_response(request, done.result()), last))
        return None
    if not isinstance(answer, TilegateError):
        return triton.InferenceResponse([triton.Tensor(*named) for named in answer.items()])
    if request.is_counted and not isinstance(answer, OverloadedError):
        metrics.errors(answer.reason).inc()
    code = getattr(triton.TritonError, _ERROR_CODES.get(type(answer), "INTERNAL"))
    return triton.InferenceResponse(error=triton.TritonError(answer.to_wire(), code))
