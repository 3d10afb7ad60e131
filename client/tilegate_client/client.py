"""The blocking client."""

import threading
import time
from concurrent.futures import Future
from functools import partial

import grpc

from tilegate.classifier import Classifier, OnProgress
from tilegate.contract import ENSEMBLE, VERDICT
from tilegate.decision.verdict import Verdict
from tilegate.errors import TilegateError
from tilegate.files.inputs import Source, read_source
from tilegate_client.connections import Connections, is_large_media
from tilegate_client.joining import LONGEST_WAIT_S, JoinedRequest, JoinedResult
from tilegate_client.messages import Outputs, Query, image_request, probe_request, read_outputs


class Client(Connections, Classifier):
    _grpc = grpc

    def classify(
        self,
        data: Source,
        timeout_s: float | None = None,
        *,
        profile: str | None = None,
        timeline: bool = False,
        on_progress: OnProgress | None = None,
    ) -> Verdict:
        if is_large_media(data):
            from tilegate_client.large_media import classify_in_parts

            ask = partial(self.ask, timeout_s=timeout_s)
            return classify_in_parts(data, ask, profile, timeline, on_progress)
        outputs = self.ask(data, Query(profile=profile, timeline=timeline), timeout_s)
        return Verdict.from_json(outputs[VERDICT.name])

    def ask(self, data: Source, query: Query, timeout_s: float | None = None) -> Outputs:
        """`classify` for any of the ensemble's BYTES outputs, and a file that fits one request."""
        data = read_source(data)
        timeout_s = self._timeout_for(data, timeout_s)
        deadline, result = time.monotonic() + timeout_s, None
        if self._joiner.should_wait(data):
            result = self._joined(data, query, timeout_s)
        if isinstance(result, TilegateError):
            raise result
        if result is None:
            request = image_request([data], query)
            [result] = read_outputs(self._send(request, deadline - time.monotonic()))
        return result

    def probe(self, timeout_s: float | None = None, *, model: str = ENSEMBLE) -> Verdict:
        """Have a plain picture judged. Triton's own health calls stay true after a step dies."""
        [outputs] = read_outputs(self._send(probe_request(Query(), model), timeout_s))
        return Verdict.from_json(outputs[VERDICT.name])

    def _joined(self, data: bytes, query: Query, timeout_s: float) -> JoinedResult:
        """The thread that opens a group sends it."""
        future, released = Future[JoinedResult](), threading.Event()
        group = JoinedRequest(query, timeout_s, lambda _: released.set())
        if self._joiner.join(data, future, group):
            try:
                released.wait(LONGEST_WAIT_S)
                self._joiner.release(group)
                group.answer(self._send(image_request(group.images, query), timeout_s))
            except BaseException as error:
                self._joiner.release(group)
                group.fail(error)
                if not isinstance(error, TilegateError):
                    raise
        return future.result()

    def _send(self, request: bytes, timeout_s: float | None) -> bytes:
        call, ticket = self._call(timeout_s), self._joiner.started()
        try:
            while True:
                try:
                    return bytes(self._infer[call.address](request, timeout=call.seconds_left))
                except grpc.RpcError as failure:
                    time.sleep(call.pause_after(failure))
        finally:
            self._joiner.finished(ticket)

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()
