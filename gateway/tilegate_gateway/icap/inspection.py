"""The decisions on the images, videos and PDFs of one HTTP message."""

import asyncio
from collections.abc import Sequence

from tilegate.errors import ImageError, TilegateError
from tilegate_gateway.content import Label, Medium, may_be_lookalike, medium_of
from tilegate_gateway.gate import Gate
from tilegate_gateway.icap.exchange import Exchange
from tilegate_gateway.records import Decision, RequestContext
from tilegate_gateway.text.scanner import FRAGMENT_BYTES, Embedded, Segment

_PICTURES_AT_ONCE = 16
"""Of one text. More would make other users wait behind it, and its own last pictures time out."""


class Withheld(Exception):
    """The message may not pass as it is."""

    def __init__(self, decision: Decision) -> None:
        self.decision = decision


class Inspection:
    def __init__(self, gate: Gate, exchange: Exchange, context: RequestContext) -> None:
        self.gate = gate
        self.exchange = exchange
        self.limit = gate.limits.body_bytes
        self.context = context
        self._has_image = False

    async def file(self, file: bytes, label: Label) -> Decision:
        self._has_image = True
        may_be_other = may_be_lookalike(file, label)
        return await self.gate.decide(file, self.context, may_be_other=may_be_other)

    def again(self, digest: bytes) -> Decision | None:
        self._has_image = True
        return self.gate.decide_again(digest, self.context)

    def unjudged(self, error: TilegateError, medium: Medium = "image") -> Decision:
        self._has_image = True
        return self.gate.decide_unjudged(error, self.context, medium)

    def settle(self, decision: Decision) -> None:
        """Record a decision that was made elsewhere. Raises `Withheld`."""
        self._has_image = True
        require_passed(self.gate.recorded(decision, self.context))

    def check_unknown_format(self, label: Label) -> None:
        """For binary data in no format that we know. Raises `Withheld`."""
        if medium := label.declared_medium:
            error = ImageError("its format is not known, or it is encrypted", "unsupported")
            require_passed(self.unjudged(error, medium))

    async def withheld_pictures(self, segments: Sequence[Segment]) -> dict[int, Decision]:
        """Judges the pictures concurrently. The keys are indices of `segments`."""
        found = {at: each for at, each in enumerate(segments) if isinstance(each, Embedded)}
        if not found:
            return {}
        slots = asyncio.Semaphore(_PICTURES_AT_ONCE)
        decisions = await asyncio.gather(*(self._embedded(each, slots) for each in found.values()))
        pairs = zip(found, decisions, strict=True)
        return {at: decision for at, decision in pairs if decision.result == "withheld"}

    async def require_clean(self, segments: Sequence[Segment]) -> None:
        for decision in (await self.withheld_pictures(segments)).values():
            raise Withheld(decision)

    def count_if_no_image(self) -> None:
        if not self._has_image:
            self.gate.records.not_images.labels(self.context.via).inc()

    async def _embedded(self, found: Embedded, slots: asyncio.Semaphore) -> Decision:
        if found.error:
            return self.unjudged(found.error, medium_of(found.picture))
        self._has_image = True
        may_be_other = len(found.picture) < FRAGMENT_BYTES
        async with slots:
            return await self.gate.decide(found.picture, self.context, may_be_other=may_be_other)


def require_passed(decision: Decision) -> None:
    if decision.result == "withheld":
        raise Withheld(decision)
