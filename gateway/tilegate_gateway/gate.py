"""From a file to a logged decision."""

import asyncio
import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from tilegate.classifier import Outcome
from tilegate.coverage import Coverage
from tilegate.decision.decide import decide
from tilegate.decision.evidence import Evidence
from tilegate.errors import InputError, TilegateError
from tilegate_gateway.budget import MemoryBudget, RequestBudget
from tilegate_gateway.content import Medium, medium_of
from tilegate_gateway.passing import is_unjudgeable, media_passes, passes
from tilegate_gateway.records import Decision, Records, RequestContext, Result
from tilegate_gateway.scorer import Scored, Scorer, query_for
from tilegate_gateway.settings import Choice, Handling, Limits

_HASHED_IN_LOOP_BYTES = 2**20


@dataclass(frozen=True)
class Gate:
    scorer: Scorer
    records: Records
    handling: Handling
    limits: Limits
    memory: MemoryBudget

    def budget(self) -> RequestBudget:
        return RequestBudget(self.memory, self.limits.slow_s)

    async def decide(
        self, file: bytes, context: RequestContext, *, may_be_other: bool = False
    ) -> Decision:
        """With `may_be_other`, bytes that prove to be `damaged` are taken for another format."""
        decision = await self.judge(file, context)
        if may_be_other and decision.outcome.reason == "damaged":
            decision = replace(decision, result="passed")
        return self.recorded(decision, context)

    def decide_again(self, digest: bytes, context: RequestContext) -> Decision | None:
        """Decide on an image from its cached evidence, if there is any."""
        if not (known := self.scorer.recall(digest)):
            return None
        decision = self._decision(known, context, "image")
        return self.recorded(replace(decision, digest=digest, cached=True), context)

    def decide_unjudged(
        self, error: TilegateError, context: RequestContext, medium: Medium = "image"
    ) -> Decision:
        """Decide on a file that cannot even be sent to Triton."""
        return self.recorded(self._decision(error.detached(), context, medium), context)

    async def judge(self, file: bytes, context: RequestContext) -> Decision:
        """A decision that is not recorded yet."""
        started = time.perf_counter()
        if len(file) <= _HASHED_IN_LOOP_BYTES:
            digest = hashlib.sha256(file).digest()
        else:
            digest = (await asyncio.to_thread(hashlib.sha256, file)).digest()
        query = query_for(file, context.profile, context.timeline)
        known = self.scorer.recall(digest, query)
        scored = known or await self.scorer.score(digest, file, query)
        return replace(
            self._decision(scored, context, medium_of(file)),
            digest=digest,
            size=len(file),
            cached=known is not None,
            seconds=time.perf_counter() - started,
        )

    def apply_rules(
        self,
        found: Evidence | TilegateError,
        context: RequestContext,
        medium: Medium,
        *,
        has_rest: bool = False,
    ) -> Decision:
        """Not recorded yet. With `has_rest`, the file goes on past what the evidence is of."""
        if isinstance(found, TilegateError):
            return self._decision(found, context, medium)
        if has_rest and found.coverage is not Coverage.TOO_SMALL:
            found = replace(found, coverage=Coverage.INCOMPLETE)
        return self._decision(Scored(found, self.scorer.policy), context, medium)

    def as_incomplete(self, decision: Decision, context: RequestContext) -> Decision:
        """The decision on a video or PDF of which there is more than `decision` is about."""
        if not decision.evidence:
            return decision
        ruled = self.apply_rules(decision.evidence, context, decision.medium, has_rest=True)
        return replace(
            decision,
            outcome=ruled.outcome,
            result=ruled.result,
            is_unjudged_media=ruled.is_unjudged_media,
        )

    def recorded(self, decision: Decision, context: RequestContext) -> Decision:
        self.records.add(context, decision)
        return decision

    def unjudged_media(self, profile: str | None) -> Choice:
        """The profile's key. Until the server has told its policy, that is an error."""
        with suppress(InputError):
            if self.scorer.model:
                return self.scorer.policy.rules(profile).unjudged_media
        return self.handling.on_error

    def _decision(
        self, scored: Scored | TilegateError, context: RequestContext, medium: Medium
    ) -> Decision:
        outcome = _outcome(scored, context.profile)
        return Decision(
            outcome,
            self._result(outcome, context, medium),
            medium=medium,
            evidence=None if isinstance(scored, TilegateError) else scored.evidence,
            is_unjudged_media=medium != "image" and is_unjudgeable(outcome),
        )

    def _result(self, outcome: Outcome, context: RequestContext, medium: Medium) -> Result:
        if context.via == "http":
            return "answered"
        if medium == "image":
            may_pass = passes(outcome, self.handling)
        else:
            unjudged = self.unjudged_media(context.profile)
            may_pass = media_passes(outcome, self.handling, unjudged, context.via == "reqmod")
        return "passed" if may_pass else "withheld"


def _outcome(scored: Scored | TilegateError, profile: str | None) -> Outcome:
    if isinstance(scored, TilegateError):
        return scored
    try:
        return decide(scored.evidence, scored.policy.rules(profile))
    except TilegateError as error:  # the profile has just been removed
        return error.detached()
