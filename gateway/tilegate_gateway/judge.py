"""Verdicts from Triton, through a cache that lasts only as long as its model is known to be up."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from contextlib import suppress

from cachetools import LRUCache

from tilegate.classifier import Outcome
from tilegate.errors import DeadlineError, TilegateError, UnavailableError
from tilegate.verdict import Verdict
from tilegate_client import AsyncClient

log = logging.getLogger(__name__)

_PROBE_EVERY_S = 1.0
_PROBE_TIMEOUT_S = 5.0


class Judge:
    def __init__(self, client: AsyncClient, cached_verdicts: int) -> None:
        self.model = ""
        """Names the bundle and the policy that Triton last judged with."""
        self.fault: str | None = "the server has not been asked yet"
        """None while Triton is healthy."""
        self._client = client
        self._cache = LRUCache[bytes, Verdict](cached_verdicts)
        self._under_way: dict[bytes, asyncio.Task[Outcome]] = {}
        # Waiting here keeps the order of arrival, which retries against a full queue would not.
        self._slots = asyncio.Semaphore(client.concurrency)
        self._epoch = 0
        self._last_heard = 0.0

    def recall(self, digest: bytes) -> Verdict | None:
        return self._cache.get(digest)

    async def ask(self, digest: bytes, image: bytes) -> Outcome:
        """Callers who bring the same image at the same time share one call."""
        if digest not in self._under_way:
            self._under_way[digest] = asyncio.create_task(self._classify(digest, image))
        return await asyncio.shield(self._under_way[digest])

    async def watch(self) -> None:
        """Probe each second. A real verdict proves as much, so it stands in for a probe."""
        while True:
            await asyncio.sleep(self._last_heard + _PROBE_EVERY_S - time.monotonic())
            if time.monotonic() - self._last_heard >= _PROBE_EVERY_S:
                await self.probe()

    async def probe(self) -> None:
        self._last_heard = started = time.monotonic()
        try:
            await self._observe(self._client.probe(_PROBE_TIMEOUT_S))
            self._last_heard = started
        except TilegateError as error:
            if self._last_heard == started:  # or it merely waited behind images that were judged
                self._fail(error)

    async def _classify(self, digest: bytes, image: bytes) -> Outcome:
        try:
            async with asyncio.timeout(self._client.timeout_s), self._slots:
                return await self._observe(self._client.classify(image), digest)
        except TimeoutError:
            return DeadlineError(f"there was no verdict within {self._client.timeout_s:g} s")
        except TilegateError as error:
            if isinstance(error, UnavailableError):
                self._fail(error)
            return error.detached()
        finally:
            del self._under_way[digest]

    async def _observe(self, call: Awaitable[Verdict], digest: bytes | None = None) -> Verdict:
        epoch = self._epoch
        verdict = await call
        # A call that began before the last change may have been answered by the former model.
        if epoch == self._epoch and (self.fault or verdict.model != self.model):
            self._forget()
            self.model, self.fault = verdict.model, None
            log.info("Judging with %s", self.model)
        if verdict.model == self.model and not self.fault:
            self._last_heard = time.monotonic()
            if digest:
                with suppress(ValueError):  # a cache of no entries refuses every one
                    self._cache[digest] = verdict
        return verdict

    def _fail(self, error: TilegateError) -> None:
        if not self.fault or not self._epoch:
            log.warning("Not judging: %s", error)
            self._forget()
        self.fault = error.message

    def _forget(self) -> None:
        self._epoch += 1
        self._cache.clear()
