"""Step 5: gather the other steps' tensors into evidence, and decide under the caller's profile."""

from collections.abc import Container, Sequence
from itertools import starmap
from math import isqrt, nan

import numpy as np

from tilegate import contract
from tilegate.bundle import Bundle
from tilegate.classifier import Outcome
from tilegate.contract import ACTION, EVIDENCE, POLICY, SCORES, VERDICT, Tensors, strings
from tilegate.coverage import Place
from tilegate.decision.decide import decide
from tilegate.decision.evidence import Evidence, ViewEvidence
from tilegate.decision.policy import Policy, Rules
from tilegate.decision.verdict import Verdict
from tilegate.errors import ModelError, TilegateError
from tilegate.stages.intent_svm import load_hierarchy
from tilegate.stages.selection import Row, Selected, rows_of, unpack_selection

Found = Evidence | TilegateError
_OUTPUTS = frozenset(tensor.name for tensor in contract.THRESHOLD.outputs)


class Threshold:
    def __init__(self, bundle: Bundle, policy: Policy) -> None:
        categories = bundle.manifest.categories
        self._names = tuple(category.name for category in categories)
        self._groups = tuple(category.group for category in categories)
        self._has_person = [category.has_person for category in categories]
        self._attention_side = isqrt(bundle.manifest.instances)
        self._hierarchy = load_hierarchy(bundle)
        self._identity = bundle.identity(policy.sampling)
        self.use_policy(policy)

    def use_policy(self, policy: Policy) -> None:
        """Its sampling must be that of the first policy."""
        self._policy = policy
        self._rules = {name: policy.rules(name) for name in (None, *policy.profiles)}
        self._policy_json = strings(policy.model_dump_json().encode())

    def answer(
        self, tensors: Tensors, profile: str | None = None, wanted: Container[str] | None = None
    ) -> tuple[list[Outcome], Tensors]:
        """Each image's outcome, and the ensemble's outputs. A lone image's error is raised."""
        rules = self._rules.get(profile) or self._policy.rules(profile)
        found = self.evidence(tensors)
        outcomes = [_outcome(evidence, rules) for evidence in found]
        if len(outcomes) == 1 and isinstance(outcomes[0], TilegateError):
            raise outcomes[0]
        outputs, wanted = {}, wanted or _OUTPUTS
        if ACTION.name in wanted:
            outputs[ACTION.name] = strings(*(outcome.action.encode() for outcome in outcomes))
        if SCORES.name in wanted:
            outputs[SCORES.name] = np.array([*map(self._scores, outcomes)], np.float32).ravel()
        if VERDICT.name in wanted:
            outputs[VERDICT.name] = strings(*(outcome.to_json() for outcome in outcomes))
        if EVIDENCE.name in wanted:
            pairs = zip(found, outcomes, strict=True)
            kept = (ev if isinstance(outcome, Verdict) else outcome for ev, outcome in pairs)
            outputs[EVIDENCE.name] = strings(*(each.to_json() for each in kept))
        if POLICY.name in wanted:
            outputs[POLICY.name] = self._policy_json
        return outcomes, outputs

    def evidence(self, tensors: Tensors) -> list[Found]:
        """For each image of the request, its evidence or why it could not be decoded."""
        rows = rows_of(tensors)

        def of_image(image: Selected) -> Evidence:
            own = (row or next(rows) for row in image.rows)
            views = starmap(self._view, zip(image.names, image.places, own, strict=True))
            return Evidence(
                self._identity,
                self._names,
                self._groups,
                tuple(views),
                image.coverage,
                image.duration_s,
            )

        images = unpack_selection(tensors[contract.SELECTION.name])
        return [of_image(image) if isinstance(image, Selected) else image for image in images]

    def _view(self, name: str, place: Place, row: Row) -> ViewEvidence:
        likeliest = max(range(len(row.logits)), key=row.logits.__getitem__)
        hierarchy = self._hierarchy if self._has_person[likeliest] else None
        intent = hierarchy.intent(row.intents) if hierarchy else None
        side, weights = self._attention_side, tuple(row.attention)
        attention = tuple(weights[start : start + side] for start in range(0, len(weights), side))
        return ViewEvidence(name, place, tuple(row.logits), intent, attention)

    def _scores(self, outcome: Outcome) -> Sequence[float]:
        return (
            [*outcome.scores.values()] if isinstance(outcome, Verdict) else [nan] * len(self._names)
        )


def _outcome(found: Found, rules: Rules) -> Outcome:
    try:
        return decide(found, rules) if isinstance(found, Evidence) else found
    except ModelError as error:
        return error
