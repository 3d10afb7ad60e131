"""How many cores there are, and how threads share them."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tilegate.errors import TilegateError

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """The cores that this process may use, within its container's CPU quota."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no such file, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        allowed = min(allowed, max(1, quota // period))
    return allowed


def never_preempt() -> None:
    """Use SCHED_BATCH here and in all child threads: a woken thread does not preempt its waker."""
    with suppress(OSError):  # some sandboxes refuse, which costs only time
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def ordered_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    keep: type[TilegateError],
) -> Iterator[Result | TilegateError]:
    """Map over threads, in order, reading only a few items ahead.

    An error of the kind `keep` takes its item's place in the results. Any other is raised.
    """

    def attempt(item: Item) -> Result | TilegateError:
        try:
            return work(item)
        except keep as error:
            return error.detached()

    pending = deque[Future[Result | TilegateError]]()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(attempt, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
