"""The one function that turns evidence into a verdict."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from math import exp, isfinite
from typing import NamedTuple

from tilegate.coverage import Coverage
from tilegate.decision.categories import Group
from tilegate.decision.evidence import Evidence
from tilegate.decision.policy import Rules
from tilegate.decision.verdict import Action, Stretch, Timeline, Verdict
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
    worst = max(range(len(views)), key=lambda i: _gravity(rulings[i]))
    action, reason, risk = rulings[worst]
    is_complete = evidence.coverage not in (Coverage.INCOMPLETE, Coverage.STOPPED)
    if evidence.coverage in (Coverage.TOO_SMALL, Coverage.TEXT_ONLY):
        action, reason = Action.ALLOW, evidence.coverage.value
    elif not is_complete and action is Action.ALLOW:
        action, reason = Action.REVIEW, Coverage.INCOMPLETE.value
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
        views=0 if evidence.coverage is Coverage.TEXT_ONLY else len(views),
        complete=is_complete,
        model=model_name(evidence.model, rules),
        place=views[worst].place,
        timeline=_timeline(evidence, rulings),
    )


def _timeline(evidence: Evidence, rulings: Sequence[Ruling]) -> Timeline | None:
    """A frame stands for the video until the next frame that has a view."""
    if evidence.duration_s is None:
        return None
    frames: dict[float, Ruling] = {}
    for view, ruling in zip(evidence.views, rulings, strict=True):
        time_s = view.place.time_s or 0.0
        frames[time_s] = max(frames.get(time_s, ruling), ruling, key=_gravity)
    times = sorted(frames)
    end_s = times[-1] if evidence.coverage is Coverage.STOPPED else evidence.duration_s
    spans, flagged = pairwise([*times, end_s]), []
    for is_allowed, group in groupby(spans, lambda span: frames[span[0]].action is Action.ALLOW):
        if not is_allowed and evidence.coverage is not Coverage.TOO_SMALL:
            starts, ends = zip(*group, strict=True)
            worst = max((frames[start] for start in starts), key=_gravity)
            flagged.append(Stretch(starts[0], ends[-1], worst.action, worst.risk))
    return Timeline(evidence.duration_s, tuple(flagged))


def _gravity(ruling: Ruling) -> tuple[int, float]:
    return ruling.action.severity, ruling.risk


def blocks(logits: Sequence[float], groups: Sequence[Group], rules: Rules) -> bool:
    """Whether one view settles its file's action, whatever the others show."""
    return (
        judge_view(_probabilities(logits, rules.temperature), groups, rules).action is Action.BLOCK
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
