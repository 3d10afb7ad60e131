import numpy as np
import pytest

from tilegate import Action, Verdict
from tilegate.bundle import Bundle
from tilegate.contract import pack
from tilegate.decision.decide import decide
from tilegate.decision.evidence import Evidence
from tilegate.decision.policy import Policy, Rules
from tilegate.errors import ModelError
from tilegate.stages import Threshold

PERSON, NOBODY, EXPLICIT = 0, 1, 3
INTENT = {
    "score": 0.95,
    "moods": {"playful": {"value": "yes", "confidence": 0.7}},
    "attributes": {},
}


@pytest.fixture
def evidence(mil_bundle):
    def evidence(*likeliest, coverage="complete", intent=None, strength=9.0):
        views = range(len(likeliest))
        names, places = (
            [f"frame {n}" for n in views],
            [{"frame": n, "time_s": n / 2} for n in views],
        )
        tensors = {
            "logits": np.eye(7, dtype=np.float32)[list(likeliest)] * strength,
            "attention": np.eye(16, dtype=np.float32)[: len(views)],
            "intents": pack([intent] * len(views)),
            "selection": pack([names, places, coverage]),
        }
        return Threshold(Bundle.open(mil_bundle, verify=False), Policy()).evidence(tensors)

    return evidence


@pytest.fixture
def judge(evidence):
    def judge(*likeliest, rules=None, **options):
        return decide(evidence(*likeliest, **options), rules or Rules())

    return judge


def test_the_severest_view_decides(judge):
    verdict = judge(PERSON, EXPLICIT, NOBODY)
    assert (verdict.action, verdict.view, verdict.views) == (Action.BLOCK, "frame 1", 3)
    assert (verdict.category, verdict.place.frame, verdict.place.time_s) == (
        "female_breast",
        1,
        0.5,
    )
    assert verdict.attention[0] == (0, 1, 0, 0)


def test_unjudged_content_is_at_least_reviewed(judge):
    verdict = judge(PERSON, coverage="incomplete")
    assert (verdict.action, verdict.reason, verdict.complete) == ("review", "incomplete", False)
    assert judge(EXPLICIT, coverage="incomplete").action is Action.BLOCK


def test_intent_is_null_and_raises_nothing_without_a_person(judge):
    assert judge(PERSON, intent=INTENT).reason == "intent"
    nobody = judge(NOBODY, intent=INTENT)
    assert (nobody.action, nobody.intent) == (Action.ALLOW, None)


def test_the_temperature_softens_the_scores(judge):
    softened = judge(PERSON, strength=4.0, rules=Rules(temperature=2.0))
    assert softened.scores == judge(PERSON, strength=2.0).scores


def test_logits_that_are_no_numbers_are_an_error(judge):
    with pytest.raises(ModelError):
        judge(PERSON, strength=np.nan)


def test_a_verdict_survives_json(judge):
    verdict = judge(PERSON, intent=INTENT)
    assert Verdict.from_json(verdict.to_json()) == verdict


def test_evidence_survives_json_and_each_set_of_rules_gets_its_own_verdict(evidence):
    found = evidence(PERSON, EXPLICIT, intent=INTENT, strength=2.0)
    assert Evidence.from_json(found.to_json()) == found
    lax = Rules(review_risk=1, review_intent=1, block_risk=1, block_restricted=1)
    verdicts = [decide(found, rules) for rules in (Rules(), lax, Rules())]
    assert [verdict.action for verdict in verdicts] == ["block", "allow", "block"]
    assert verdicts[0].model == verdicts[2].model != verdicts[1].model
