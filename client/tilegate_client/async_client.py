"""The asyncio client."""

import asyncio
from collections.abc import Iterable
from typing import Self

import grpc

from tilegate.classifier import Outcome
from tilegate.contract import VERDICT
from tilegate.decision.verdict import Verdict
from tilegate.errors import TilegateError
from tilegate.files.inputs import Source
from tilegate_client.connections import Connections
from tilegate_client.messages import image_request, probe_request, read_outputs


class AsyncClient(Connections):
    """`Client` for asyncio. Make it inside the event loop that will use it."""

    _grpc = grpc.aio

    async def classify(
        self, data: Source, timeout_s: float | None = None, *, profile: str | None = None
    ) -> Verdict:
        outputs = await self.infer(image_request(data, profile), timeout_s)
        return Verdict.from_json(outputs[VERDICT.name])

    async def probe(self, timeout_s: float | None = None) -> Verdict:
        return Verdict.from_json((await self.infer(probe_request(), timeout_s))[VERDICT.name])

    async def classify_many(
        self, images: Iterable[Source], *, profile: str | None = None
    ) -> list[Outcome]:
        """One outcome for each image, in order. A bad image's error takes its place."""
        outcomes: dict[int, Outcome] = {}
        waiting = enumerate(images)

        async def work() -> None:
            for index, image in waiting:
                try:
                    outcomes[index] = await self.classify(image, profile=profile)
                except TilegateError as error:
                    outcomes[index] = error.detached()

        await asyncio.gather(*(work() for _ in range(self.concurrency)))
        return [outcomes[index] for index in range(len(outcomes))]

    async def infer(self, request: bytes, timeout_s: float | None = None) -> dict[str, bytes]:
        """Send a request from `messages`, and return the outputs that it asked for."""
        call = self._call(request, timeout_s)
        while True:
            try:
                response = await self._infer[call.address](request, timeout=call.seconds_left)
                return read_outputs(response)
            except grpc.RpcError as failure:
                await asyncio.sleep(call.pause_after(failure))

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
