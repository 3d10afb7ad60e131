"""One classification over gRPC, apart from the waiting: its attempts, and what a failure means."""

import random
import time
from collections.abc import Sequence

import grpc

from tilegate.contract import QUEUE_FULL
from tilegate.errors import DeadlineError, OverloadedError, TilegateError, UnavailableError

DEFAULT_TIMEOUT_S, DEFAULT_MEDIA_TIMEOUT_S = 30.0, 900.0
_RETRIES_OF_ONE_NAME = 2
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 0.5


def typed_error(message: str | None, address: str, *, timed_out: bool = False) -> TilegateError:
    text = " ".join(str(message).split())
    if QUEUE_FULL in text:
        return OverloadedError(f"the server at {address} has a full queue")
    if ours := TilegateError.from_wire(text):
        return ours
    if timed_out:
        return DeadlineError(f"the server at {address} did not answer in time")
    if "failed to connect" in text and "Socket closed" in text:
        text += " (does it want TLS, or a client certificate?)"
    return UnavailableError(f"the server at {address} is unavailable: {text}")


class Call:
    """The attempts to get one verdict before a deadline.

    Overload is retried after a pause. A server that is unavailable is passed over for the next,
    and is not tried again. The last one is tried again, because its name may stand for several
    replicas, among which gRPC takes turns. Any other error is final.
    """

    def __init__(
        self,
        addresses: Sequence[str],
        turn: int,
        timeout_s: float,
        retry_overload: bool,
    ) -> None:
        self._addresses = list(addresses)
        self._turn = turn
        self._deadline = time.monotonic() + timeout_s
        self._retry_overload = retry_overload
        self._pause_s = _FIRST_PAUSE_S
        self._retries_left = _RETRIES_OF_ONE_NAME

    @property
    def address(self) -> str:
        """Where the next attempt goes."""
        return self._addresses[self._turn % len(self._addresses)]

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def pause_after(self, failure: grpc.RpcError) -> float:
        """The seconds to wait before the next attempt. Raises when there is to be none."""
        timed_out = failure.code() is grpc.StatusCode.DEADLINE_EXCEEDED
        error = typed_error(failure.details(), self.address, timed_out=timed_out)
        if isinstance(error, UnavailableError) and len(self._addresses) > 1:
            self._addresses.remove(self.address)
            return 0.0
        is_down = (
            isinstance(error, UnavailableError) and failure.code() is grpc.StatusCode.UNAVAILABLE
        )
        if is_down and self._retries_left:
            self._retries_left -= 1
            return 0.0
        pause_s = self._pause_s * random.uniform(0.5, 1.5)
        # Leave the last attempt time to be refused, so that the error names the overload.
        in_time = pause_s + self._pause_s < self.seconds_left
        if isinstance(error, OverloadedError) and self._retry_overload and in_time:
            self._turn += 1
            self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
            return pause_s
        raise error from None
