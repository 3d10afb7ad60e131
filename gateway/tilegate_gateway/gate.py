"""From an image to a logged decision."""

import asyncio
import hashlib
import time
from dataclasses import dataclass
from typing import Literal

from tilegate.classifier import Outcome
from tilegate.errors import TilegateError
from tilegate.imaging import Coverage
from tilegate.verdict import Action
from tilegate_gateway.allowance import Allowance, Memory
from tilegate_gateway.judge import Judge
from tilegate_gateway.records import Decision, Records, Source
from tilegate_gateway.settings import Limits, Rules

_HASHED_IN_LOOP_BYTES = 2**20


@dataclass(frozen=True)
class Gate:
    judge: Judge
    records: Records
    rules: Rules
    limits: Limits
    memory: Memory

    def allowance(self) -> Allowance:
        return Allowance(self.memory, self.limits.slow_s)

    async def decide(self, image: bytes, source: Source) -> Decision:
        started = time.perf_counter()
        if len(image) <= _HASHED_IN_LOOP_BYTES:
            digest = hashlib.sha256(image).digest()
        else:
            digest = (await asyncio.to_thread(hashlib.sha256, image)).digest()
        known = self.judge.recall(digest)
        outcome = known or await self.judge.ask(digest, image)
        result, seconds = self._result(outcome, source), time.perf_counter() - started
        decision = Decision(outcome, result, digest, len(image), known is not None, seconds)
        self.records.add(source, decision)
        return decision

    def decide_unjudged(self, error: TilegateError, source: Source) -> Decision:
        """For what is or may be an image, and cannot even be sent to Triton."""
        decision = Decision(error.detached(), self._result(error, source))
        self.records.add(source, decision)
        return decision

    def _result(
        self, outcome: Outcome, source: Source
    ) -> Literal["passed", "withheld", "answered"]:
        if source.via == "http":
            return "answered"
        return "passed" if passes(outcome, self.rules) else "withheld"


def passes(outcome: Outcome, rules: Rules) -> bool:
    if isinstance(outcome, TilegateError):
        return rules.on_error == "pass"
    if outcome.action is Action.BLOCK or (not outcome.complete and rules.on_error == "withhold"):
        return False
    # A review that only says "incomplete" was settled by `on_error`.
    doubtful = outcome.action is Action.REVIEW and outcome.reason != Coverage.INCOMPLETE
    return not doubtful or rules.on_review == "pass"
