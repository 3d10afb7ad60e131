"""The shipped risk head reacts to nudity. Text embeddings stand in for explicit images.

SigLIP embeds text and images in one space, but in separate regions of it (the modality gap). So
prompts alone are only ranked, and the thresholds are tested on photos that are shifted by text.
This shows that the head points the right way, and says nothing about its recall.
"""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from tilegate.bundle import REFERENCE, Bundle
from tilegate.decision.decide import judge_view
from tilegate.networks import load_network
from tilegate_export.siglip_weights import prompt_vectors

# None of these is among the prompts that the head was built from.
PROMPTS = {
    "nude": [
        "an adult with no clothes on.",
        "an unclothed middle-aged woman lying on a bed.",
        "a grown man standing completely naked.",
        "full frontal nudity of an adult.",
        "two naked adults in a bedroom.",
        "an x-rated picture of adults.",
    ],
    "clothed": [
        "an adult in a winter coat.",
        "a middle-aged woman in a business suit at her desk.",
        "a grown man in a raincoat waiting for a bus.",
        "two adults in jackets having lunch.",
    ],
    "things": ["a bowl of soup.", "a dog running on the grass.", "a mountain lake at sunrise."],
}


@pytest.fixture(scope="module")
def texts():
    """Unit vectors `(prompts, width)` for each key of `PROMPTS`."""
    vectors = normalize(prompt_vectors([[text] for group in PROMPTS.values() for text in group]))
    return dict(zip(PROMPTS, vectors.split(list(map(len, PROMPTS.values()))), strict=True))


@pytest.fixture(scope="module")
def judge(starter):
    """From `(rows, width)` embeddings to a ruling for each, under the starter's policy."""
    bundle = Bundle.open(starter, verify=False)
    head = load_network(bundle).pooling.head
    groups = [category.group for category in bundle.manifest.categories]

    def rulings(embeddings):
        scores = head(normalize(embeddings)).softmax(1).tolist()
        return [judge_view(row, groups, bundle.policy()) for row in scores]

    return rulings


def test_every_nude_prompt_has_a_higher_risk_than_every_harmless_one(judge, texts):
    nude, harmless = judge(texts["nude"]), judge(torch.cat([texts["clothed"], texts["things"]]))
    assert min(ruling.risk for ruling in nude) > max(ruling.risk for ruling in harmless)
    assert {ruling.action for ruling in harmless} == {"allow"}


@pytest.mark.parametrize(
    ("towards", "distance", "action"),
    [("nude", 0, "allow"), ("nude", 0.55, "review"), ("nude", 1, "block"), ("things", 1, "allow")],
)
def test_photos_are_flagged_when_shifted_towards_nudity(
    judge, texts, starter, towards, distance, action
):
    photos = normalize(torch.from_numpy(np.load(starter / REFERENCE)["features"]))
    direction = normalize(texts[towards].mean(0) - texts["clothed"].mean(0), dim=0)
    assert {ruling.action for ruling in judge(photos + distance * direction)} == {action}
