"""What the steps count. Under the supervisor, each process writes these to a shared folder."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import cache
from pathlib import Path

from prometheus_client import Counter, Histogram

verdicts = cache(Counter("tilegate_verdicts", "Images judged.", ["action", "category"]).labels)
errors = cache(Counter("tilegate_errors", "Images that a step could not judge.", ["reason"]).labels)
_STAGE_SECONDS = Histogram(
    "tilegate_stage_seconds",
    "Time in one run of a stage, without its queue.",
    ["stage"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
)
_RECORD_EVERY_S = 0.5


def start(stage: str) -> Callable[[float], None]:
    """A function that records the stage's seconds. This also reserves disk space for the counts.

    They live in sparse, memory-mapped files, and touching a new page on a full disk is a SIGBUS.
    """
    errors("internal")  # the first counter makes the file
    seconds = _STAGE_SECONDS.labels(stage)
    if folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
        for path in Path(folder).glob(f"*_{os.getpid()}.db"):
            with path.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    pending = deque[float]()

    def record() -> None:
        while True:
            time.sleep(_RECORD_EVERY_S)
            while pending:
                seconds.observe(pending.popleft())

    threading.Thread(target=record, daemon=True).start()  # so that no request waits for it
    return pending.append
