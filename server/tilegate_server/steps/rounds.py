"""Scoring a file's further rounds of views, with the server's own models.

An ensemble cannot loop, so `preprocess` calls the three steps after it through Triton's business
logic scripting (BLS), and only then answers with the round that is left.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from tilegate.contract import BACKBONE, INTENT_SVM, POOLING, QUEUE_FULL, TILES, Step, Tensors
from tilegate.errors import OverloadedError, UnavailableError
from tilegate.runtimes.engine import joined
from tilegate_server.steps.base import Answer

_FILES_TAKING_TURNS = 8
_VIEWS_A_CALL = 4


class Rounds:
    def __init__(self, model_suffix: str, queue: int) -> None:
        self._suffix = model_suffix
        self._places = threading.Semaphore(queue)
        self._threads = ThreadPoolExecutor(_FILES_TAKING_TURNS)
        # One thread makes all the calls, in turn, so a photo waits for one of them at most.
        self._caller = ThreadPoolExecutor(1)

    def start(self, work: Callable[[], Answer], answer: Future[Answer]) -> None:
        """Run `work`, which calls `score` and never raises, in the background."""
        if not self._places.acquire(blocking=False):
            answer.set_result(OverloadedError(QUEUE_FULL))
            return
        answer.add_done_callback(lambda _: self._places.release())
        self._threads.submit(lambda: answer.set_result(work()))

    def score(self, tensors: Tensors) -> Tensors:
        tiles = tensors[TILES.name]
        parts = (
            tiles[start : start + _VIEWS_A_CALL] for start in range(0, len(tiles), _VIEWS_A_CALL)
        )
        return joined(
            [self._caller.submit(self._score, {TILES.name: part}).result() for part in parts]
        )

    def _score(self, tensors: Tensors) -> Tensors:
        for step in (BACKBONE, POOLING, INTENT_SVM):
            tensors = {**tensors, **self._call(step, tensors)}
        return tensors

    def _call(self, step: Step, tensors: Tensors) -> Tensors:
        import triton_python_backend_utils as triton  # it exists only inside Triton

        response = triton.InferenceRequest(
            model_name=step.name + self._suffix,
            inputs=[triton.Tensor(each.name, tensors[each.name]) for each in step.inputs],
            requested_output_names=[each.name for each in step.outputs],
            preferred_memory=triton.PreferredMemory(triton.TRITONSERVER_MEMORY_CPU, 0),
        ).exec()
        if response.has_error():
            if QUEUE_FULL in response.error().message():
                raise OverloadedError(QUEUE_FULL)
            raise UnavailableError(f"the {step.name} step failed on a further round of views")
        return {each.name(): each.as_numpy().copy() for each in response.output_tensors()}
