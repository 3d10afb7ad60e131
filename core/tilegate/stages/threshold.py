"""Step 5: gather the other steps' tensors into evidence, and decide under the caller's profile."""

from math import isqrt

import numpy as np

from tilegate import contract
from tilegate.bundle import Bundle
from tilegate.contract import Tensors, strings, unpack
from tilegate.coverage import Coverage, Place
from tilegate.decision.decide import decide
from tilegate.decision.evidence import Evidence, ViewEvidence
from tilegate.decision.policy import Policy
from tilegate.decision.verdict import Intent


class Threshold:
    def __init__(self, bundle: Bundle, policy: Policy) -> None:
        self.policy = policy
        """May be replaced between calls by one with the same sampling."""
        self._categories = bundle.manifest.categories
        self._attention_side = isqrt(bundle.manifest.instances)
        self._identity = bundle.identity(policy.sampling)

    def __call__(self, tensors: Tensors) -> Tensors:
        profile = tensors[contract.PROFILE][0].decode() if contract.PROFILE in tensors else None
        evidence = self.evidence(tensors)
        verdict = decide(evidence, self.policy.rules(profile))
        return {
            contract.ACTION.name: strings(verdict.action.encode()),
            contract.SCORES.name: np.array(list(verdict.scores.values()), np.float32),
            contract.VERDICT.name: strings(verdict.to_json()),
            contract.EVIDENCE.name: strings(evidence.to_json()),
            contract.POLICY.name: strings(self.policy.model_dump_json().encode()),
        }

    def evidence(self, tensors: Tensors) -> Evidence:
        names, places, coverage = unpack(tensors[contract.SELECTION.name])
        logits, intents = tensors[contract.LOGITS.name], unpack(tensors[contract.INTENTS.name])
        attention = tensors[contract.ATTENTION.name].astype(np.float64).round(5)
        maps = attention.reshape(len(names), self._attention_side, -1).tolist()
        views = []
        for index, name in enumerate(names):
            has_intent = intents[index] and self._categories[logits[index].argmax()].has_person
            views.append(
                ViewEvidence(
                    name=name,
                    place=Place.from_dict(places[index]),
                    logits=tuple(logits[index].tolist()),
                    intent=Intent.from_dict(intents[index]) if has_intent else None,
                    attention=tuple(map(tuple, maps[index])),
                )
            )
        return Evidence(
            model=self._identity,
            categories=tuple(category.name for category in self._categories),
            groups=tuple(category.group for category in self._categories),
            views=tuple(views),
            coverage=Coverage(coverage),
        )
