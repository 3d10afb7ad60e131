"""The blocking client."""

import time

import grpc

from tilegate.classifier import Classifier
from tilegate.contract import ENSEMBLE, VERDICT
from tilegate.decision.verdict import Verdict
from tilegate.files.inputs import Source
from tilegate_client.call import Call
from tilegate_client.connections import Connections
from tilegate_client.messages import image_request, probe_request, read_outputs


class Client(Connections, Classifier):
    _grpc = grpc

    def classify(
        self, data: Source, timeout_s: float | None = None, *, profile: str | None = None
    ) -> Verdict:
        return self._verdict(self._call(image_request(data, profile), timeout_s))

    def probe(self, timeout_s: float | None = None, *, model: str = ENSEMBLE) -> Verdict:
        """Have a plain picture judged. Triton's own health calls stay true after a step dies."""
        return self._verdict(self._call(probe_request(model), timeout_s))

    def _verdict(self, call: Call) -> Verdict:
        while True:
            try:
                response = self._infer[call.address](call.request, timeout=call.seconds_left)
                return Verdict.from_json(read_outputs(response)[VERDICT.name])
            except grpc.RpcError as failure:
                time.sleep(call.pause_after(failure))

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()
