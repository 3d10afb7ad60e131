"""Dynamic batching for threads that share engines, as Triton does it for requests."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import accumulate

from tilegate.contract import MAX_BATCH, TILES, Tensors


class Batcher:
    """An image runs at once if the engines are idle. Images that queue meanwhile form one batch.

    There is no worker thread: one of the waiting callers runs the batch.
    """

    def __init__(self, run: Callable[[Sequence[Tensors]], Sequence[Tensors]], cores: int) -> None:
        self._run = run
        self._cores = cores
        self._waiting = deque[tuple[Tensors, Future[Tensors]]]()
        self._changed = threading.Condition()
        self._is_busy = False

    def __call__(self, tensors: Tensors) -> Tensors:
        result = Future[Tensors]()
        with self._changed:
            self._waiting.append((tensors, result))
        while batch := self._next_batch(result):
            inputs, results = zip(*batch, strict=True)
            try:
                for future, outputs in zip(results, self._run(inputs), strict=True):
                    future.set_result(outputs)
            except BaseException as error:
                for future in results:
                    future.set_exception(error)
            finally:
                with self._changed:
                    self._is_busy = False
                    self._changed.notify_all()
        return result.result()

    def _next_batch(self, wanted: Future[Tensors]) -> list[tuple[Tensors, Future[Tensors]]]:
        """Wait until the engines are idle and claim a batch, or return [] if `wanted` is done."""
        with self._changed:
            self._changed.wait_for(lambda: wanted.done() or not self._is_busy)
            if wanted.done():
                return []
            self._is_busy = True
            views = accumulate(len(tensors[TILES.name]) for tensors, _ in self._waiting)
            count = sum(total <= MAX_BATCH for total in views)
            # Each core takes one view at a time, so a multiple of the cores leaves none idle.
            count = count - count % self._cores or count
            return [self._waiting.popleft() for _ in range(count)]
