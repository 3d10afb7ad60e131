import json

import numpy as np
import pytest

from tilegate_cli.main import run


@pytest.fixture
def arrays(made_up):
    features, labels = made_up
    attributes = np.tile([1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0], (60, 1))
    attributes[:, 0] = labels.numbers("attributes")[:60, 0]
    return {
        "fc7": features[:60],
        "attributes": attributes,
        "moods": labels.numbers("moods")[:60],
        "intent": labels.numbers("intent")[:60, 0],
        "person": np.arange(60) // 4,
    }


def bench(folder, arrays, *options):
    np.savez(folder / "data.npz", **arrays)
    return run(["bench", "intent", str(folder / "data.npz"), *options])


def test_the_json_lets_anyone_recompute_the_figures(arrays, tmp_path, capsys):
    assert bench(tmp_path, arrays, "--json") == 0
    (recipes,) = json.loads(capsys.readouterr().out).values()
    yes = arrays["intent"] == 1
    for name in ("default", "paper", "direct", "true_attributes", "true_moods"):
        found, said = recipes[name], np.array(recipes[name]["predictions"])
        assert found["accuracy"] == pytest.approx(np.mean(said == yes))
        assert found["f_measure"] == pytest.approx(2 * sum(said & yes) / (sum(said) + sum(yes)))
        assert found["sensitivity"] == pytest.approx(said[yes].mean())
        assert found["specificity"] == pytest.approx(1 - said[~yes].mean())
    scores = np.array(recipes["default"]["scores"])
    assert recipes["default"]["auc"] == pytest.approx(np.mean(scores[yes, None] > scores[~yes]))
    folds = recipes["default"]["folds"]
    assert len(set(folds)) == 10
    assert len(set(zip(arrays["person"], folds, strict=True))) == 15


def test_the_table_has_the_published_figures_beside_ours(arrays, tmp_path, capsys):
    arrays["moods"][:] = 0
    assert bench(tmp_path, arrays, "--features", "fc7") == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    (paper,) = [row for row in rows if row[:2] == ["fc7", "paper"]]
    assert paper[3:10:2] == ["(0.51)", "(0.58)", "(0.83)", "(0.28)"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"intent": np.full(60, 2)}, "a number that intent cannot take"),
        ({"moods": np.zeros((60, 4))}, "60 rows of 5"),
        ({"fc7": np.full((60, 8), np.nan)}, "finite"),
        ({"fc7": np.zeros(60)}, "no array of features"),
    ],
)
def test_wrong_arrays_are_named(arrays, tmp_path, capsys, change, message):
    assert bench(tmp_path, arrays | change) == 2
    assert message in capsys.readouterr().err


def test_the_stage_can_be_timed(capsys):
    assert run(["bench", "intent-speed", "--pictures", "50", "--width", "16"]) == 0
    assert float(capsys.readouterr().out.split()[1]) > 0
