"""Evidence from Triton, through a cache that lasts only while its model is known to be up."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from cachetools import LRUCache

from tilegate.contract import EVIDENCE, POLICY
from tilegate.decision.decide import model_name
from tilegate.decision.evidence import Evidence
from tilegate.decision.policy import Policy
from tilegate.errors import DeadlineError, OverloadedError, TilegateError, UnavailableError
from tilegate_client import AsyncClient
from tilegate_client.messages import Outputs, Query

log = logging.getLogger(__name__)

_PROBE_EVERY_S = 1.0
_PROBE_TIMEOUT_S = 5.0
_QUERY = Query((EVIDENCE.name, POLICY.name))


class Scored(NamedTuple):
    evidence: Evidence
    policy: Policy
    """The server's, which the gateway applies itself."""


class Scorer:
    def __init__(self, client: AsyncClient, cached_views: int) -> None:
        self.model = ""
        """The `model` of a verdict under the top-level rules, as Triton last answered."""
        self.policy = Policy()
        """The policy that Triton last answered with."""
        self.fault: str | None = "the server has not been asked yet"
        """None while Triton is healthy."""
        self._client = client
        self._identity = ""
        self._cache = LRUCache[bytes, Evidence](cached_views, lambda found: len(found.views))
        self._under_way: dict[bytes, asyncio.Task[Scored | TilegateError]] = {}
        # Waiting here keeps the order of arrival, which retries against a full queue would not.
        self._slots = asyncio.Semaphore(client.concurrency)
        self._probing: asyncio.Task[None] | None = None
        self._epoch = 0
        """Counts the changes of model, policy and health."""
        self._last_heard = 0.0

    def recall(self, digest: bytes) -> Scored | None:
        evidence = self._cache.get(digest)
        return Scored(evidence, self.policy) if evidence else None

    async def score(self, digest: bytes, image: bytes) -> Scored | TilegateError:
        """Callers who bring the same image at the same time share one call."""
        if digest not in self._under_way:
            self._under_way[digest] = asyncio.create_task(self._score(digest, image))
        return await asyncio.shield(self._under_way[digest])

    async def check_profile(self, profile: str | None) -> None:
        """Raise `InputError` if the server is up and its policy lacks the profile."""
        if profile is None or profile in self.policy.profiles:
            return
        if not self.fault:
            await self.probe()  # the profile may have been added since the last answer
        if not self.fault:
            self.policy.rules(profile)

    async def watch(self) -> None:
        """Probe each second, unless a real answer has shown as much."""
        while True:
            await asyncio.sleep(self._last_heard + _PROBE_EVERY_S - time.monotonic())
            if time.monotonic() - self._last_heard >= _PROBE_EVERY_S:
                await self.probe()

    async def probe(self) -> None:
        """Callers at the same time share one probe."""
        if not self._probing or self._probing.done():
            self._probing = asyncio.create_task(self._probe())
        await asyncio.shield(self._probing)

    async def _probe(self) -> None:
        self._last_heard = started = time.monotonic()
        try:
            await self._observe(self._client.ask_probe(_QUERY, _PROBE_TIMEOUT_S))
            self._last_heard = started
        except OverloadedError:
            pass  # busy is not dead
        except TilegateError as error:
            if self._last_heard == started:  # otherwise it only waited behind other images
                self._fail(error)

    async def _score(self, digest: bytes, image: bytes) -> Scored | TilegateError:
        try:
            async with asyncio.timeout(self._client.timeout_s), self._slots:
                scored = await self._observe(self._client.ask(image, _QUERY))
            if scored.evidence.model == self._identity and not self.fault:
                with suppress(ValueError):  # it has more views than the cache may hold
                    self._cache[digest] = scored.evidence
            return scored
        except TimeoutError:
            return DeadlineError(f"there was no verdict within {self._client.timeout_s:g} s")
        except TilegateError as error:
            if isinstance(error, UnavailableError):
                self._fail(error)
            return error.detached()
        finally:
            del self._under_way[digest]

    async def _observe(self, call: Awaitable[Outputs]) -> Scored:
        epoch = self._epoch
        outputs = await call
        evidence = Evidence.from_json(outputs[EVIDENCE.name])
        policy = _parsed_policy(outputs[POLICY.name])
        is_news = self.fault or evidence.model != self._identity or policy is not self.policy
        # A call that began before the last change may have been answered by the former model.
        if is_news and epoch == self._epoch:
            self._epoch += 1
            if evidence.model != self._identity:
                self._cache.clear()
            self._identity, self.policy, self.fault = evidence.model, policy, None
            self.model = model_name(evidence.model, policy.rules())
            log.info("Judging with %s", self.model)
        if evidence.model == self._identity and not self.fault:
            self._last_heard = time.monotonic()
        return Scored(evidence, policy)

    def _fail(self, error: TilegateError) -> None:
        if not self.fault or not self._epoch:
            log.warning("Not judging: %s", error)
            self._epoch += 1
        if not isinstance(error, DeadlineError):  # a server that is only slow has the same model
            self._cache.clear()
        self.fault = error.message


@lru_cache(8)
def _parsed_policy(text: bytes) -> Policy:
    return Policy.model_validate_json(text)
