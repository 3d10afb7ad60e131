import numpy as np
import pytest
from scipy.special import softmax

from tilegate import Moderator
from tilegate.decision.policy import Policy
from tilegate.errors import InputError
from tilegate_cli.main import run
from tilegate_evaluation.calibration import block_threshold, fit_temperature


def calibrate(bundle, folder, rate):
    options = ["--out", str(folder / "policy.toml"), "--false-block-rate", rate]
    return run(["calibrate", str(bundle), str(folder / "data"), *options])


def test_the_temperature_that_made_the_labels_is_found():
    random = np.random.default_rng(0)
    logits = random.normal(scale=5, size=(4000, 4))
    labels = random.multinomial(1, softmax(logits / 2.5, axis=1)).argmax(axis=1)
    assert fit_temperature(logits, labels) == pytest.approx(2.5, rel=0.06)


def test_a_model_without_mistakes_is_not_made_certain():
    logits = 3 * np.eye(2)[[0, 1] * 10]
    temperature = fit_temperature(logits, logits.argmax(axis=1))
    assert 0.9 < softmax(logits[0] / temperature).max() < 0.99


def test_the_rate_holds_for_new_images_nineteen_times_in_twenty():
    random = np.random.default_rng(0)
    true_rates = np.array([1 - block_threshold(random.random(200), 0.05) for _ in range(600)])
    assert 0 < np.mean(true_rates > 0.05) <= 0.05
    assert true_rates.mean() > 0.02


def test_risks_that_no_threshold_separates_are_refused():
    with pytest.raises(InputError, match="no threshold"):
        block_threshold(np.ones(100), 0.1)


def test_the_written_policy_blocks_only_what_the_rate_allows(colour_bundle, paint, tmp_path):
    safe = [paint(f"green/{red}.png", (red, 128, 0)) for red in range(80, 200, 2)]
    unsafe = [paint(f"red/{red}.png", (red, 128, 0)) for red in range(200, 250, 5)]
    assert calibrate(colour_bundle, tmp_path, "10%") == 0
    with Moderator(colour_bundle, tmp_path / "policy.toml") as moderator:
        assert moderator.policy.temperature > 1  # it was sure of many safe pictures, and wrong
        blocked = [verdict.action == "block" for verdict in moderator.classify_many(safe + unsafe)]
    # At a true rate of 10%, at most one in 60 has a chance of 1.4%, and at most two of 5.3%.
    assert blocked == [False] * 59 + [True] * 11


def test_safe_images_alone_set_the_threshold_only(colour_bundle, paint, tmp_path, capsys):
    for red in range(14):
        paint(f"green/{red}.png", (red, 128, 0))
    assert calibrate(colour_bundle, tmp_path, "0.2") == 0
    assert "temperature was not fitted" in capsys.readouterr().err
    policy = Policy.read(tmp_path / "policy.toml")
    assert policy.temperature == 1
    assert policy.block_risk == pytest.approx(1 - softmax(np.array([13, 128, 0]) / 25.5)[1], 1e-3)


@pytest.mark.parametrize(
    ("rate", "message"),
    [("1%", "at least 299 safe ones, and there are 1"), ("5", "such as 0.01"), ("nan", "such as")],
)
def test_a_rate_that_cannot_be_kept_writes_nothing(
    colour_bundle, paint, tmp_path, capsys, rate, message
):
    paint("green/0.png", (0, 255, 0))
    assert calibrate(colour_bundle, tmp_path, rate) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "policy.toml").exists()
