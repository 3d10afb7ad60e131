import numpy as np
import pytest

from tilegate import Action, Verdict
from tilegate.bundle import Bundle
from tilegate.coverage import Coverage, Place
from tilegate.decision.decide import decide
from tilegate.decision.evidence import Evidence
from tilegate.decision.policy import Policy, Rules
from tilegate.errors import ImageError, ModelError
from tilegate.stages import Threshold
from tilegate.stages.selection import Selected, pack_selection

PERSON, NOBODY, EXPLICIT = 0, 1, 3
INTENT = 0.95


@pytest.fixture(scope="module")
def stage(starter):
    return Threshold(Bundle.open(starter, verify=False), Policy())


def tensors_of(*images, intent=0.0, strength=9.0):
    """Each image is its coverage and then its views' likeliest categories, or an error."""
    decoded, likeliest = [], []
    for image in images:
        if isinstance(image, ImageError):
            decoded.append(image)
            continue
        frames = range(len(image) - 1)
        names, places = [f"frame {n}" for n in frames], [Place(n, n / 2) for n in frames]
        decoded.append(Selected(names, places, Coverage(image[0]), [None] * len(names)))
        likeliest += image[1:]
    views = len(likeliest)
    return {
        "logits": np.eye(7, dtype=np.float32)[likeliest] * np.float32(strength),
        "attention": np.eye(100, dtype=np.float32)[:views],
        "intents": np.array([[intent, *[1, 0.7] * 22]] * views),
        "selection": pack_selection(decoded, views),
    }


@pytest.fixture
def evidence(stage):
    def evidence(*likeliest, coverage="complete", **options):
        return stage.evidence(tensors_of((coverage, *likeliest), **options))[0]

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
    assert verdict.attention[0] == (0, 1, *[0] * 8)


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


def test_among_several_images_each_fails_alone(stage):
    images = ("complete", PERSON, NOBODY), ImageError("cut", "damaged"), ("complete", PERSON)
    tensors = tensors_of(*images, ("complete", EXPLICIT))
    tensors["logits"][2] = np.nan
    outcomes, outputs = stage.answer(tensors)
    assert [each.reason for each in outcomes] == [
        "low_risk",
        "damaged",
        "bad_model_output",
        "restricted",
    ]
    assert outputs["action"].tolist() == [b"allow", b"error", b"error", b"block"]
    assert np.isnan(outputs["scores"].reshape(4, 7)).all(axis=1).tolist() == [0, 1, 1, 0]
    assert outputs["evidence"][1:3].tolist() == outputs["verdict"][1:3].tolist()
