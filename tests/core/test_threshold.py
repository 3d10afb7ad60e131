import numpy as np
import pytest

from tilegate import Action, Verdict
from tilegate.bundle import Bundle
from tilegate.contract import pack
from tilegate.errors import ModelError
from tilegate.policy import Policy
from tilegate.stages import Threshold

PERSON, NOBODY, EXPLICIT = 0, 1, 3
INTENT = {
    "score": 0.95,
    "moods": {"playful": {"value": "yes", "confidence": 0.7}},
    "attributes": {},
}


@pytest.fixture
def judge(mil_bundle):
    def judge(*likeliest, coverage="complete", intent=None, strength=9.0, policy=None):
        views = len(likeliest)
        tensors = {
            "logits": np.eye(7, dtype=np.float32)[list(likeliest)] * strength,
            "attention": np.eye(16, dtype=np.float32)[:views],
            "intents": pack([intent] * views),
            "selection": pack([[f"frame {n}" for n in range(views)], coverage]),
        }
        return Threshold(Bundle.open(mil_bundle, verify=False), policy or Policy()).judge(tensors)

    return judge


def test_the_severest_view_decides(judge):
    verdict = judge(PERSON, EXPLICIT, NOBODY)
    assert (verdict.action, verdict.view, verdict.views) == (Action.BLOCK, "frame 1", 3)
    assert verdict.category == "female_breast"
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
    softened = judge(PERSON, strength=4.0, policy=Policy(temperature=2.0))
    assert softened.scores == judge(PERSON, strength=2.0).scores


def test_logits_that_are_no_numbers_are_an_error(judge):
    with pytest.raises(ModelError):
        judge(PERSON, strength=np.nan)


def test_a_verdict_survives_json(judge):
    verdict = judge(PERSON, intent=INTENT)
    assert Verdict.from_json(verdict.to_json()) == verdict
