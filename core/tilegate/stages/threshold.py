"""Step 5: the policy judges each view, and the severest action wins."""

from math import isqrt

import numpy as np

from tilegate import contract
from tilegate.bundle import Bundle
from tilegate.contract import Tensors, strings, unpack
from tilegate.imaging import Coverage
from tilegate.policy import Policy
from tilegate.scores import softmax
from tilegate.verdict import Action, Intent, Verdict


class Threshold:
    def __init__(self, bundle: Bundle, policy: Policy) -> None:
        self._policy = policy
        self._categories = bundle.manifest.categories
        self._groups = [category.group for category in self._categories]
        self._attention_side = isqrt(bundle.manifest.instances)
        self._model = bundle.identity(policy)

    def __call__(self, tensors: Tensors) -> Tensors:
        verdict = self.judge(tensors)
        return {
            contract.ACTION.name: strings(verdict.action.encode()),
            contract.SCORES.name: np.array(list(verdict.scores.values()), np.float32),
            contract.VERDICT.name: strings(verdict.to_json()),
        }

    def judge(self, tensors: Tensors) -> Verdict:
        probabilities = softmax(tensors[contract.LOGITS.name], self._policy.temperature)
        scores = probabilities.tolist()
        likeliest = [self._categories[index] for index in probabilities.argmax(axis=1)]
        intents = [
            intent if category.has_person else None
            for intent, category in zip(
                unpack(tensors[contract.INTENTS.name]), likeliest, strict=True
            )
        ]
        decisions = [
            self._policy.decide(row, self._groups, intent and intent["score"])
            for row, intent in zip(scores, intents, strict=True)
        ]
        ranks = [(decision.action.severity, decision.risk) for decision in decisions]
        view = ranks.index(max(ranks))
        action, reason, risk = decisions[view]

        names, coverage = unpack(tensors[contract.SELECTION.name])
        if coverage == Coverage.TOO_SMALL:
            action, reason = Action.ALLOW, coverage
        elif coverage == Coverage.INCOMPLETE and action is Action.ALLOW:
            action, reason = Action.REVIEW, coverage

        attention = tensors[contract.ATTENTION.name][view].astype(np.float64).round(5)
        return Verdict(
            action=action,
            reason=reason,
            category=likeliest[view].name,
            risk=risk,
            scores={c.name: score for c, score in zip(self._categories, scores[view], strict=True)},
            intent=Intent.from_dict(intent) if (intent := intents[view]) else None,
            attention=tuple(map(tuple, attention.reshape(self._attention_side, -1).tolist())),
            view=names[view],
            views=len(scores),
            complete=coverage != Coverage.INCOMPLETE,
            model=self._model,
        )
