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

    async def decide(self, image: bytes, context: RequestContext) -> Decision:
        started = time.perf_counter()
        if len(image) <= _HASHED_IN_LOOP_BYTES:
            digest = hashlib.sha256(image).digest()
        else:
            digest = (await asyncio.to_thread(hashlib.sha256, image)).digest()
        known = self.scorer.recall(digest)
        outcome = _outcome(known or await self.scorer.score(digest, image), context.profile)
        result, seconds = self._result(outcome, context), time.perf_counter() - started
        decision = Decision(outcome, result, digest, len(image), known is not None, seconds)
        self.records.add(context, decision)
        return decision

    def decide_unjudged(self, error: TilegateError, context: RequestContext) -> Decision:
        """Decide on a possible image that cannot even be sent to Triton."""
        decision = Decision(error.detached(), self._result(error, context))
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
