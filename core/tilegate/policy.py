"""The rules that turn one view's scores into an action."""

from collections.abc import Sequence
from math import isfinite
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, ValidationError, field_validator

from tilegate.categories import Group
from tilegate.contract import MAX_BATCH
from tilegate.errors import InputError, ModelError
from tilegate.settings import Settings, explain, read_toml
from tilegate.verdict import Action

POLICY_FILE = "policy.toml"
"""Its name beside the bundle, in a model repository."""
Threshold = Annotated[float, Field(ge=0, le=1, strict=True)]


class Decision(NamedTuple):
    action: Action
    reason: str
    risk: float


class Policy(Settings):
    format_version: Literal[1] = 1
    rule: Literal["default", "paper"] = "default"
    """`paper` looks at the likeliest category alone: Algorithm 1 of Wu and Xie 2023."""
    block_restricted: Threshold = 0.7
    block_risk: Threshold = 0.8
    review_risk: Threshold = 0.5
    review_intent: Threshold = 0.9
    """Intent scores above this raise `allow` to `review`, so 1 turns that off."""
    temperature: Annotated[float, Field(gt=0, strict=True)] = 1.0
    max_views: Annotated[int, Field(ge=1, le=MAX_BATCH, strict=True)] = 16
    close_windows: bool = False
    """Also judge large pictures in closer windows, for screenshots and collages."""

    @field_validator("rule", mode="before")
    @classmethod
    def _any_case(cls, rule: object) -> object:
        return rule.strip().lower() if isinstance(rule, str) else rule

    def overlaid(self, path: Path) -> Self:
        """This policy with the keys of a TOML file in place of its own."""
        try:
            return self.model_validate({**self.model_dump(), **read_toml(path)})
        except ValidationError as error:
            raise InputError(f"{path}: {explain(error, Policy)}", "bad_policy") from error

    def to_toml(self) -> str:
        values = self.model_dump().items()
        return "".join(f"{key} = {repr(value).lower()}\n" for key, value in values)

    def decide(
        self, scores: Sequence[float], groups: Sequence[Group], intent: float | None = None
    ) -> Decision:
        """Judge one view. `scores` and `groups` have one entry for each category."""
        if not all(map(isfinite, (*scores, intent or 0))):
            raise ModelError("the model's scores are not finite numbers")
        scored = list(zip(scores, groups, strict=True))
        restricted = sum(score for score, group in scored if group is Group.RESTRICTED)
        risk = sum(score for score, group in scored if group is not Group.SAFE)
        blocking_risk = risk
        if self.rule == "paper":
            top, group = max(scored, key=lambda pair: pair[0])
            restricted = top if group is Group.RESTRICTED else -1
            blocking_risk = top if group is Group.BORDERLINE else -1

        risk = min(float(risk), 1.0)
        if restricted >= self.block_restricted:
            return Decision(Action.BLOCK, "restricted", risk)
        if blocking_risk >= self.block_risk:
            return Decision(Action.BLOCK, "high_risk", risk)
        if risk >= self.review_risk:
            return Decision(Action.REVIEW, "elevated_risk", risk)
        if intent is not None and intent > self.review_intent:
            return Decision(Action.REVIEW, "intent", risk)
        return Decision(Action.ALLOW, "low_risk", risk)
