"""The asyncio client."""

import asyncio
from collections.abc import Iterable
from typing import Self

import grpc

from tilegate.classifier import Outcome, Source
from tilegate.errors import TilegateError
from tilegate.verdict import Verdict
from tilegate_client.call import Call
from tilegate_client.connections import Connections
from tilegate_client.messages import image_request, probe_request, read_verdict


class AsyncClient(Connections):
    """`Client` for asyncio. Make it inside the event loop that will use it."""

    _grpc = grpc.aio

    async def classify(self, data: Source, timeout_s: float | None = None) -> Verdict:
        return await self._complete(self._call(image_request(data), timeout_s))

    async def probe(self, timeout_s: float | None = None) -> Verdict:
        return await self._complete(self._call(probe_request(), timeout_s))

    async def classify_many(self, images: Iterable[Source]) -> list[Outcome]:
        """One outcome for each image, in order. A bad image's error takes its place."""
        outcomes: dict[int, Outcome] = {}
        waiting = enumerate(images)

        async def work() -> None:
            for index, image in waiting:
                try:
                    outcomes[index] = await self.classify(image)
                except TilegateError as error:
                    outcomes[index] = error.detached()

        await asyncio.gather(*(work() for _ in range(self.concurrency)))
        return [outcomes[index] for index in range(len(outcomes))]

    async def _complete(self, call: Call) -> Verdict:
        while True:
            try:
                return read_verdict(
                    await self._infer[call.address](call.request, timeout=call.seconds_left)
                )
            except grpc.RpcError as failure:
                await asyncio.sleep(call.pause_after(failure))

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
