"""The blocking client."""

import time

from tritonclient.grpc import InferenceServerClient
from tritonclient.utils import InferenceServerException

from tilegate.classifier import Classifier, Source
from tilegate.verdict import Verdict
from tilegate_client.call import Call, read_verdict
from tilegate_client.connections import Connections


class Client(Connections, Classifier):
    _connect = InferenceServerClient

    def classify(self, data: Source, timeout_s: float | None = None) -> Verdict:
        return self._complete(self._call(data, timeout_s))

    def probe(self, timeout_s: float | None = None) -> Verdict:
        """Have a plain picture judged. Triton's own health calls stay true after a step dies."""
        return self._complete(self._probe_call(timeout_s))

    def _complete(self, call: Call) -> Verdict:
        while True:
            try:
                return read_verdict(self._servers[call.address].infer(**call.arguments()))
            except InferenceServerException as failure:
                time.sleep(call.pause_after(failure))

    def close(self) -> None:
        for server in self._servers.values():
            server.close()
