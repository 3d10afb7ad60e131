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
from tilegate.coverage import Coverage
from tilegate.decision.decide import blocks, model_name
from tilegate.decision.evidence import Evidence
from tilegate.decision.policy import Policy
from tilegate.errors import (
    DeadlineError,
    InputError,
    OverloadedError,
    TilegateError,
    UnavailableError,
)
from tilegate.media import is_media
from tilegate_client import AsyncClient
from tilegate_client.messages import Outputs, Query
from tilegate_gateway.budget import SHORT_MEDIA_BYTES

log = logging.getLogger(__name__)

_PROBE_EVERY_S = 1.0
_PROBE_TIMEOUT_S = 5.0
_IMAGE_SLOTS_A_MEDIA_SLOT = 8
_QUERY = Query((EVIDENCE.name, POLICY.name))


class Scored(NamedTuple):
    evidence: Evidence
    policy: Policy
    """The server's, which the gateway applies itself."""

    def answers(self, query: Query) -> bool:
        """Evidence that stops at a block is of no use under rules that do not block it."""
        evidence = self.evidence
        if evidence.coverage is not Coverage.STOPPED:
            return True
        try:
            rules = self.policy.rules(query.profile)
        except InputError:
            return False
        is_blocked = any(blocks(view.logits, evidence.groups, rules) for view in evidence.views)
        return is_blocked and not query.timeline


class Scorer:
    def __init__(self, client: AsyncClient, cached_views: int, media_timeout_s: float) -> None:
        self.model = ""
        """The `model` of a verdict under the top-level rules, as Triton last answered."""
        self.policy = Policy()
        """The policy that Triton last answered with."""
        self.fault: str | None = "the server has not been asked yet"
        """None while Triton is healthy."""
        self._client = client
        self._identity = ""
        self._cache = LRUCache[bytes, Evidence](cached_views, lambda found: len(found.views))
        self._under_way: dict[tuple[bytes, Query], asyncio.Task[Scored | TilegateError]] = {}
        # Waiting here keeps the order of arrival, which retries against a full queue would not.
        self._slots = asyncio.Semaphore(client.concurrency)
        media_slots = max(1, client.concurrency // _IMAGE_SLOTS_A_MEDIA_SLOT)
        self._short_media_slots = asyncio.Semaphore(media_slots)
        self._long_media_slots = asyncio.Semaphore(media_slots)
        self._media_timeout_s = media_timeout_s
        self._probing: asyncio.Task[None] | None = None
        self._epoch = 0
        """Counts the changes of model, policy and health."""
        self._last_heard = 0.0

    def recall(self, digest: bytes, query: Query = _QUERY) -> Scored | None:
        evidence = self._cache.get(digest)
        scored = Scored(evidence, self.policy) if evidence else None
        return scored if scored and scored.answers(query) else None

    def is_current(self, evidence: Evidence) -> bool:
        """Whether the model that gave the evidence is the one that is up."""
        return evidence.model == self._identity and not self.fault

    async def score(self, digest: bytes, file: bytes, query: Query) -> Scored | TilegateError:
        """Callers who bring the same file at the same time share one call."""
        if (key := (digest, query)) not in self._under_way:
            self._under_way[key] = asyncio.create_task(self._score(digest, file, query))
        return await asyncio.shield(self._under_way[key])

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

    async def _score(self, digest: bytes, file: bytes, query: Query) -> Scored | TilegateError:
        slots, timeout_s = self._slots, self._client.timeout_s
        if is_media(file):
            is_short = len(file) <= SHORT_MEDIA_BYTES
            slots = self._short_media_slots if is_short else self._long_media_slots
            timeout_s = self._media_timeout_s
        try:
            async with asyncio.timeout(timeout_s), slots:
                scored = await self._observe(self._client.ask(file, query, timeout_s))
                if not scored.answers(query):  # the rules changed while the file was read
                    to_the_end = query._replace(timeline=True)
                    scored = await self._observe(self._client.ask(file, to_the_end, timeout_s))
            if self.is_current(scored.evidence):
                with suppress(ValueError):  # it has more views than the cache may hold
                    self._cache[digest] = scored.evidence
            return scored
        except TimeoutError:
            return DeadlineError(f"there was no verdict within {timeout_s:g} s")
        except TilegateError as error:
            if isinstance(error, UnavailableError):
                self._fail(error)
            return error.detached()
        finally:
            del self._under_way[digest, query]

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
        if self.is_current(evidence):
            self._last_heard = time.monotonic()
        return Scored(evidence, policy)

    def _fail(self, error: TilegateError) -> None:
        if not self.fault or not self._epoch:
            log.warning("Not judging: %s", error)
            self._epoch += 1
        if not isinstance(error, DeadlineError):  # a server that is only slow has the same model
            self._cache.clear()
        self.fault = error.message


def query_for(file: bytes, profile: str | None, timeline: bool) -> Query:
    """An image's evidence is the same for all callers. A video's ends at the caller's block."""
    return _QUERY._replace(profile=profile, timeline=timeline) if is_media(file) else _QUERY


@lru_cache(8)
def _parsed_policy(text: bytes) -> Policy:
    return Policy.model_validate_json(text)
