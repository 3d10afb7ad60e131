import numpy as np
import pytest

from tilegate_training.intent import Labels
from tilegate_training.intent.labels import MISSING


@pytest.fixture(scope="session")
def made_up():
    """Features and labels in which skin, playful and intent can be learnt, and mouth is noise."""
    random = np.random.default_rng(0)
    rows = 120
    skin = random.integers(3, size=rows)
    features = random.normal(size=(rows, 80)) + 0.9 * random.normal(size=(3, 80))[skin]
    attributes, moods = np.zeros((rows, 17), int), np.zeros((rows, 5), int)
    attributes[:, 0], attributes[:, 15] = skin, random.integers(2, size=rows)
    attributes[:, 1] = MISSING
    flipped = random.random((2, rows)) < 0.1
    moods[:, 2] = (skin > 0) ^ flipped[0]
    intent = np.where(flipped[1], random.integers(3, size=rows), skin)
    answers = {"attributes": attributes, "moods": moods, "intent": intent[:, None]}
    return features.astype(np.float32), Labels(answers, np.arange(rows) // 3)
