"""From an image to a logged decision."""

import asyncio
import hashlib
import time
from dataclasses import dataclass
from typing import Literal

from tilegate.classifier import Outcome
from tilegate.coverage import Coverage
from tilegate.decision.decide import decide
from tilegate.decision.verdict import Action
from tilegate.errors import TilegateError
from tilegate_gateway.budget import MemoryBudget, RequestBudget
from tilegate_gateway.records import Decision, Records, RequestContext
from tilegate_gateway.scorer import Scored, Scorer
from tilegate_gateway.settings import Handling, Limits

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
        self, image: bytes, context: RequestContext, *, may_be_other: bool = False
    ) -> Decision:
        """With `may_be_other`, bytes that prove to be `damaged` are taken for no image."""
        started = time.perf_counter()
        if len(image) <= _HASHED_IN_LOOP_BYTES:
            digest = hashlib.sha256(image).digest()
        else:
            digest = (await asyncio.to_thread(hashlib.sha256, image)).digest()
        known = self.scorer.recall(digest)
        outcome = _outcome(known or await self.scorer.score(digest, image), context.profile)
        result = self._result(outcome, context)
        if may_be_other and outcome.reason == "damaged":
            result = "passed"
        seconds = time.perf_counter() - started
        decision = Decision(outcome, result, digest, len(image), known is not None, seconds)
        return self._recorded(decision, context)

    def decide_again(self, digest: bytes, context: RequestContext) -> Decision | None:
        """Decide on an image from its cached evidence, if there is any."""
        if not (known := self.scorer.recall(digest)):
            return None
        outcome = _outcome(known, context.profile)
        decision = Decision(outcome, self._result(outcome, context), digest, cached=True)
        return self._recorded(decision, context)

    def decide_unjudged(self, error: TilegateError, context: RequestContext) -> Decision:
        """Decide on a possible image that cannot even be sent to Triton."""
        return self._recorded(Decision(error.detached(), self._result(error, context)), context)

    def _recorded(self, decision: Decision, context: RequestContext) -> Decision:
        self.records.add(context, decision)
        return decision

    def _result(
        self, outcome: Outcome, context: RequestContext
    ) -> Literal["passed", "withheld", "answered"]:
        if context.via == "http":
            return "answered"
        return "passed" if passes(outcome, self.handling) else "withheld"


def _outcome(scored: Scored | TilegateError, profile: str | None) -> Outcome:
    if isinstance(scored, TilegateError):
        return scored
    try:
        return decide(scored.evidence, scored.policy.rules(profile))
    except TilegateError as error:  # the profile has just been removed
        return error.detached()


def passes(outcome: Outcome, handling: Handling) -> bool:
    if isinstance(outcome, TilegateError):
        return handling.on_error == "pass"
    if outcome.action is Action.BLOCK:
        return False
    if not outcome.complete and handling.on_incomplete == "withhold":
        return False
    # A review that only says "incomplete" was settled by `on_incomplete`.
    doubtful = outcome.action is Action.REVIEW and outcome.reason != Coverage.INCOMPLETE
    return not doubtful or handling.on_review == "pass"
