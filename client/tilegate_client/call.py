"""One classification over gRPC, apart from the waiting: what to send, and what a failure means."""

import io
import random
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

from PIL import Image
from tritonclient.grpc import InferInput, InferRequestedOutput, InferResult
from tritonclient.utils import InferenceServerException

from tilegate.contract import ENSEMBLE, IMAGE, VERDICT, strings
from tilegate.errors import DeadlineError, OverloadedError, TilegateError, UnavailableError
from tilegate.verdict import Verdict

DEFAULT_TIMEOUT_S = 30.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 0.5


@cache
def probe_image() -> bytes:
    """A plain picture that passes through all five steps."""
    file = io.BytesIO()
    Image.new("RGB", (224, 224), "grey").save(file, "JPEG")
    return file.getvalue()


def read_verdict(result: InferResult) -> Verdict:
    return Verdict.from_json(result.as_numpy(VERDICT.name)[0])


def typed_error(error: InferenceServerException, address: str) -> TilegateError:
    text = " ".join(str(error.message()).split())
    if ours := TilegateError.from_wire(text):
        return ours
    if "Exceeds maximum queue size" in text:
        return OverloadedError(f"the server at {address} has a full queue")
    if error.status() == "StatusCode.DEADLINE_EXCEEDED":
        return DeadlineError(f"the server at {address} did not answer in time")
    if "failed to connect" in text and "Socket closed" in text:
        text += " (does it want TLS, or a client certificate?)"
    return UnavailableError(f"the server at {address} is unavailable: {text}")


class Call:
    """The attempts to get one verdict before a deadline.

    Overload is retried after a pause. A server that is unavailable is passed over for the next,
    and is not tried again. Any other error is final.
    """

    def __init__(
        self,
        data: bytes,
        addresses: Sequence[str],
        turn: int,
        timeout_s: float,
        retry_overload: bool,
        request_id: str = "",
    ) -> None:
        self._image = InferInput(IMAGE.name, list(IMAGE.shape), IMAGE.dtype)
        self._image.set_data_from_numpy(strings(bytes(data)))
        self._addresses = list(addresses)
        self._turn = turn
        self._deadline = time.monotonic() + timeout_s
        self._retry_overload = retry_overload
        self._request_id = request_id
        self._pause_s = _FIRST_PAUSE_S

    @property
    def address(self) -> str:
        """Where the next attempt goes."""
        return self._addresses[self._turn % len(self._addresses)]

    def arguments(self) -> dict[str, Any]:
        """For `infer`."""
        return {
            "model_name": ENSEMBLE,
            "inputs": [self._image],
            "outputs": [InferRequestedOutput(VERDICT.name)],
            "request_id": self._request_id,
            "client_timeout": self._deadline - time.monotonic(),
        }

    def pause_after(self, failure: InferenceServerException) -> float:
        """The seconds to wait before the next attempt. Raises when there is to be none."""
        error = typed_error(failure, self.address)
        if isinstance(error, UnavailableError) and len(self._addresses) > 1:
            self._addresses.remove(self.address)
            return 0.0
        pause_s = self._pause_s * random.uniform(0.5, 1.5)
        # Leave the last attempt time to be refused, so that the error names the overload.
        in_time = time.monotonic() + pause_s + self._pause_s < self._deadline
        if isinstance(error, OverloadedError) and self._retry_overload and in_time:
            self._turn += 1
            self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
            return pause_s
        raise error from None
