"""The one function that turns evidence into a verdict."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from math import exp, isfinite
from typing import NamedTuple

from tilegate.coverage import Coverage
from tilegate.decision.categories import Group
from tilegate.decision.evidence import Evidence
from tilegate.decision.policy import Rules
from tilegate.decision.verdict import Action, Verdict
from tilegate.errors import ModelError


class Ruling(NamedTuple):
    """What the rules say of one view."""

    action: Action
    reason: str
    risk: float


def decide(evidence: Evidence, rules: Rules) -> Verdict:
    """Judge each view. The one with the severest action, and then the highest risk, decides."""
    views = evidence.views
    scores = [_probabilities(view.logits, rules.temperature) for view in views]
    rulings = [
        judge_view(row, evidence.groups, rules, view.intent.score if view.intent else None)
        for row, view in zip(scores, views, strict=True)
    ]
    worst = max(range(len(views)), key=lambda i: (rulings[i].action.severity, rulings[i].risk))
    action, reason, risk = rulings[worst]
    if evidence.coverage is Coverage.TOO_SMALL:
        action, reason = Action.ALLOW, evidence.coverage.value
    elif evidence.coverage is Coverage.INCOMPLETE and action is Action.ALLOW:
        action, reason = Action.REVIEW, evidence.coverage.value
    by_category = dict(zip(evidence.categories, scores[worst], strict=True))
    return Verdict(
        action=action,
        reason=reason,
        category=max(by_category, key=by_category.__getitem__),
        risk=risk,
        scores=by_category,
        intent=views[worst].intent,
        attention=views[worst].attention,
        view=views[worst].name,
        views=len(views),
        complete=evidence.coverage is not Coverage.INCOMPLETE,
        model=model_name(evidence.model, rules),
        place=views[worst].place,
    )


def judge_view(
    scores: Sequence[float], groups: Sequence[Group], rules: Rules, intent: float | None = None
) -> Ruling:
    """`scores` and `groups` have one entry for each category."""
    if not all(map(isfinite, (*scores, intent or 0))):
        raise ModelError("the model's scores are not finite numbers")
    scored = list(zip(scores, groups, strict=True))
    restricted = sum(score for score, group in scored if group is Group.RESTRICTED)
    risk = sum(score for score, group in scored if group is not Group.SAFE)
    blocking_risk = risk
    if rules.rule == "paper":
        top, group = max(scored, key=lambda pair: pair[0])
        restricted = top if group is Group.RESTRICTED else -1
        blocking_risk = top if group is Group.BORDERLINE else -1
    risk = min(float(risk), 1.0)
    if restricted >= rules.block_restricted:
        return Ruling(Action.BLOCK, "restricted", risk)
    if blocking_risk >= rules.block_risk:
        return Ruling(Action.BLOCK, "high_risk", risk)
    if risk >= rules.review_risk:
        return Ruling(Action.REVIEW, "elevated_risk", risk)
    if intent is not None and intent > rules.review_intent:
        return Ruling(Action.REVIEW, "intent", risk)
    return Ruling(Action.ALLOW, "low_risk", risk)


def _probabilities(logits: Sequence[float], temperature: float) -> list[float]:
    """A softmax without NumPy, whose calls took 0.2 ms once the backbone had emptied the caches."""
    largest = max(logits)
    weights = [exp((logit - largest) / temperature) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


@lru_cache
def model_name(identity: str, rules: Rules) -> str:
    """A verdict's `model`: the bundle's name, and a hash of its identity and the rules."""
    digest = hashlib.sha256((identity + rules.model_dump_json()).encode()).hexdigest()
    return f"{identity.rpartition('@')[0]}@{digest[:12]}"
