"""Joining calls into one request while the server is busy with this client's earlier ones.

A request costs more than a small image's decoding, on both sides. This module only keeps the
books; the two clients do the waiting and the sending.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tilegate.contract import ACTION
from tilegate.errors import DeadlineError, OverloadedError, TilegateError
from tilegate.media import is_media
from tilegate_client.messages import Outputs, Query, read_outputs

LONGEST_WAIT_S = 0.01
_BUSY_REQUESTS = 4
"""With fewer requests than this under way, a call is sent at once."""
_RECENT_S = 0.1
"""An older request does not count: its file is heavy, or the model too slow to gain from this."""
_MOST_IMAGES = 8
_LARGEST_BYTES = 2**19

JoinedResult = Outputs | TilegateError | None
"""None means that the image must be sent again, alone."""


@dataclass(eq=False)
class JoinedRequest:
    query: Query
    timeout_s: float
    on_release: Callable[["JoinedRequest"], object]
    """Called once, when the group is closed and should be sent."""
    images: list[bytes] = field(default_factory=list)
    futures: list[Any] = field(default_factory=list)
    """For each image, a future of either kind that waits for its `JoinedResult`."""

    def answer(self, response: bytes) -> None:
        """An image that failed goes again alone, to be decoded at leisure or get its own error."""
        answers = read_outputs(response, len(self.images))
        self._settle([None if each.get(ACTION.name) == b"error" else each for each in answers])

    def fail(self, error: BaseException) -> None:
        """If the whole request failed, one image may be the cause, or the server may not join."""
        is_shared = isinstance(error, OverloadedError | DeadlineError) or len(self.images) == 1
        if is_shared and isinstance(error, TilegateError):
            self._settle([error.detached() for _ in self.images])
        else:
            self._settle([None] * len(self.images))

    def _settle(self, results: list[JoinedResult]) -> None:
        for future, result in zip(self.futures, results, strict=True):
            if not future.done():  # its caller may have been cancelled
                future.set_result(result)


class Joiner:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._started = dict[object, float]()
        """When each request that is under way began, oldest first."""
        self._open = dict[tuple[Query, float], JoinedRequest]()

    def should_wait(self, data: bytes) -> bool:
        if len(self._started) < _BUSY_REQUESTS or len(data) > _LARGEST_BYTES or is_media(data):
            return False
        starts = list(self._started.copy().values())[-_BUSY_REQUESTS:]
        return len(starts) == _BUSY_REQUESTS and time.monotonic() - starts[0] < _RECENT_S

    def join(self, data: bytes, future: Any, new: JoinedRequest) -> bool:
        """Add to the open group that is like `new`, or else to `new`. True in the second case.

        The caller that opened a group must `release` it after `LONGEST_WAIT_S`.
        """
        with self._lock:
            group = self._open.setdefault((new.query, new.timeout_s), new)
            group.images.append(data)
            group.futures.append(future)
            if len(group.images) == _MOST_IMAGES:
                self.release(group)
        return group is new

    def release(self, group: JoinedRequest) -> None:
        with self._lock:
            if self._open.get(key := (group.query, group.timeout_s)) is group:
                del self._open[key]
                group.on_release(group)

    def started(self) -> object:
        """Call before each request, and give the result to `finished` after it."""
        self._started[ticket := object()] = time.monotonic()
        return ticket

    def finished(self, ticket: object) -> None:
        """This releases the group that has waited longest."""
        del self._started[ticket]
        if self._open and len(self._started) < _BUSY_REQUESTS:
            with self._lock:
                for group in list(self._open.values())[:1]:
                    self.release(group)
