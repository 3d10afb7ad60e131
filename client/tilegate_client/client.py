"""The blocking client."""

import time

import grpc

from tilegate.classifier import Classifier, Source
from tilegate.contract import ENSEMBLE
from tilegate.verdict import Verdict
from tilegate_client.call import Call
from tilegate_client.connections import Connections
from tilegate_client.messages import image_request, probe_request, read_verdict


class Client(Connections, Classifier):
    _grpc = grpc

    def classify(self, data: Source, timeout_s: float | None = None) -> Verdict:
        return self._complete(self._call(image_request(data), timeout_s))

    def probe(self, timeout_s: float | None = None, *, model: str = ENSEMBLE) -> Verdict:
        """Have a plain picture judged. Triton's own health calls stay true after a step dies."""
        return self._complete(self._call(probe_request(model), timeout_s))

    def _complete(self, call: Call) -> Verdict:
        while True:
            try:
                return read_verdict(
                    self._infer[call.address](call.request, timeout=call.seconds_left)
                )
            except grpc.RpcError as failure:
                time.sleep(call.pause_after(failure))

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()
