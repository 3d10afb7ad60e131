"""The asyncio client."""

import asyncio
import time
from collections.abc import Iterable
from typing import Self

import grpc

from tilegate.classifier import Outcome
from tilegate.contract import VERDICT
from tilegate.decision.verdict import Verdict
from tilegate.errors import TilegateError
from tilegate.files.inputs import Source, read_source
from tilegate_client.connections import Connections, is_large_media
from tilegate_client.joining import LONGEST_WAIT_S, JoinedRequest, JoinedResult
from tilegate_client.messages import Outputs, Query, image_request, probe_request, read_outputs

_TASKS = set[asyncio.Task[None]]()
"""The event loop keeps only weak references to its tasks."""


class AsyncClient(Connections):
    """`Client` for asyncio. Make it inside the event loop that will use it."""

    _grpc = grpc.aio

    async def classify(
        self,
        data: Source,
        timeout_s: float | None = None,
        *,
        profile: str | None = None,
        timeline: bool = False,
    ) -> Verdict:
        if is_large_media(data):
            from tilegate_client.large_media import classify_in_parts

            loop = asyncio.get_running_loop()

            def ask(view: bytes, query: Query) -> Outputs:
                return asyncio.run_coroutine_threadsafe(
                    self.ask(view, query, timeout_s), loop
                ).result()

            return await asyncio.to_thread(classify_in_parts, data, ask, profile, timeline)
        outputs = await self.ask(data, Query(profile=profile, timeline=timeline), timeout_s)
        return Verdict.from_json(outputs[VERDICT.name])

    async def probe(self, timeout_s: float | None = None) -> Verdict:
        return Verdict.from_json((await self.ask_probe(Query(), timeout_s))[VERDICT.name])

    async def classify_many(
        self, images: Iterable[Source], *, profile: str | None = None, timeline: bool = False
    ) -> list[Outcome]:
        """One outcome for each image, in order. A bad image's error takes its place."""
        outcomes: dict[int, Outcome] = {}
        waiting = enumerate(images)

        async def work() -> None:
            for index, image in waiting:
                try:
                    outcomes[index] = await self.classify(image, profile=profile, timeline=timeline)
                except TilegateError as error:
                    outcomes[index] = error.detached()

        await asyncio.gather(*(work() for _ in range(self.concurrency)))
        return [outcomes[index] for index in range(len(outcomes))]

    async def ask(self, data: Source, query: Query, timeout_s: float | None = None) -> Outputs:
        """`classify` for any of the ensemble's BYTES outputs, and a file that fits one request."""
        data = read_source(data)
        timeout_s = self._timeout_for(data, timeout_s)
        deadline, result = time.monotonic() + timeout_s, None
        if self._joiner.should_wait(data):
            result = await self._joined(data, query, timeout_s)
        if isinstance(result, TilegateError):
            raise result
        if result is None:
            request = image_request([data], query)
            [result] = read_outputs(await self._send(request, deadline - time.monotonic()))
        return result

    async def ask_probe(self, query: Query, timeout_s: float | None = None) -> Outputs:
        return read_outputs(await self._send(probe_request(query), timeout_s))[0]

    def _joined(self, data: bytes, query: Query, timeout_s: float) -> asyncio.Future[JoinedResult]:
        loop = asyncio.get_running_loop()
        future, group = loop.create_future(), JoinedRequest(query, timeout_s, self._start_sending)
        if self._joiner.join(data, future, group):
            loop.call_later(LONGEST_WAIT_S, self._joiner.release, group)
        return future

    def _start_sending(self, group: JoinedRequest) -> None:
        """Send in a task of its own, so that cancelling one caller does not fail the others."""

        async def send() -> None:
            try:
                request = image_request(group.images, group.query)
                group.answer(await self._send(request, group.timeout_s))
            except BaseException as error:
                group.fail(error)
                if not isinstance(error, Exception):
                    raise

        task = asyncio.create_task(send())
        _TASKS.add(task)
        task.add_done_callback(_TASKS.discard)

    async def _send(self, request: bytes, timeout_s: float | None) -> bytes:
        call, ticket = self._call(timeout_s), self._joiner.started()
        try:
            while True:
                try:
                    return bytes(
                        await self._infer[call.address](request, timeout=call.seconds_left)
                    )
                except grpc.RpcError as failure:
                    await asyncio.sleep(call.pause_after(failure))
        finally:
            self._joiner.finished(ticket)

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
