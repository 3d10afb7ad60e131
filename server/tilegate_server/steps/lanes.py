"""Decoding heavy files one at a time in a worker process, so that light files need not wait.

A thread would not do, because some decoders hold the GIL. And a worker that crashes or runs out of
memory takes only its own file with it.
"""

import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from tilegate.contract import QUEUE_FULL
from tilegate.errors import ImageError, OverloadedError, TilegateError
from tilegate.imaging.budget import TOO_HEAVY
from tilegate.stages import Preprocess
from tilegate.stages.preprocess import Decoded
from tilegate_server.steps.base import Answer, public_error

_LONGEST_WAIT_S = 60
"""Triton does not tell a waiting job that its caller has given up."""
_HUNG_AFTER_S = 120
_IDLE_S = 2


@dataclass
class Job:
    """A request that is answered in the background."""

    files: list[bytes]
    images: list[Decoded]
    finish: Callable[["Job"], None]
    """Called once all its files are decoded. It sets the answer."""
    answer: Future[Answer] = field(default_factory=Future)
    arrived: float = field(default_factory=time.monotonic)


def is_too_heavy(image: Decoded) -> bool:
    return isinstance(image, TilegateError) and image.reason == TOO_HEAVY


class Lane:
    """Decodes what takes up to `budget_ms`, and hands the rest to the lane `then`.

    The last lane's files are rare and slow, so its worker runs only while there are some.
    """

    def __init__(
        self, stage: Preprocess, length: int, budget_ms: float = inf, then: "Lane | None" = None
    ) -> None:
        self._stage, self._budget_ms, self._then = stage, budget_ms, then
        self._jobs = queue.Queue[Job](length)
        self._worker = _start_worker() if then else None
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, job: Job) -> None:
        try:
            self._jobs.put_nowait(job)
        except queue.Full:
            job.answer.set_result(OverloadedError(QUEUE_FULL))

    def _serve(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=_IDLE_S if self._worker and not self._then else None)
            except queue.Empty:
                self._stop_worker()
            else:
                self._work_on(job)
                del job  # or its files would be kept until the next one comes

    def _work_on(self, job: Job) -> None:
        try:
            if time.monotonic() > job.arrived + _LONGEST_WAIT_S:
                raise OverloadedError(QUEUE_FULL)
            job.images = [
                self._decode(data) if is_too_heavy(image) else image
                for data, image in zip(job.files, job.images, strict=True)
            ]
            if self._then and any(map(is_too_heavy, job.images)):
                self._then.submit(job)
            else:
                job.finish(job)
        except Exception as cause:
            job.answer.set_result(public_error(cause))

    def _decode(self, data: bytes) -> Decoded:
        if self._worker is None or self._worker.poll() is not None:
            self._worker = _start_worker()
        worker = self._worker
        assert worker.stdin and worker.stdout
        watchdog = threading.Timer(_HUNG_AFTER_S, worker.kill)
        watchdog.start()
        try:
            pickle.dump((self._stage, data, self._budget_ms), worker.stdin)
            worker.stdin.flush()
            decoded: Decoded = pickle.load(worker.stdout)
            return decoded
        except (OSError, EOFError, pickle.UnpicklingError):
            self._stop_worker()
            return ImageError("the decoder crashed, hung or was killed", "decoder_died")
        finally:
            watchdog.cancel()

    def _stop_worker(self) -> None:
        if worker := self._worker:
            self._worker = None
            with suppress(subprocess.TimeoutExpired):
                worker.communicate(timeout=1)  # when its input closes, it ends its own sandboxes
            worker.kill()
            worker.wait()


def _start_worker() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "tilegate_server.decoding_worker"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
