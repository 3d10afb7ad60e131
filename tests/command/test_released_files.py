"""A policy, a run, a bundle and an intent head, written by version 0.1.0 itself."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import noise_animation, noise_jpeg
from tilegate import Moderator
from tilegate.bundle import Bundle
from tilegate.networks import load_network
from tilegate_cli.main import run

RELEASE = "e9dbf1e"
ROOT = Path(__file__).parents[2]
CATEGORIES = '[cup]\ngroup = "safe"\n[cat]\ngroup = "restricted"\n'
SCRIPT = """
import contextlib, tilegate
from tilegate_cli.main import run
assert "release" in tilegate.__file__
for command in (
    "train data --out run --categories categories.toml --depth 18 --pretrained none --epochs 1",
    "export run --out bundle --precision int8",
    "train-intent bundle intent.csv --out with-intent",
    "calibrate with-intent data --false-block-rate 40% --policy start.toml --out policy.toml",
):
    assert run(command.split()) == 0
with open("verdicts.json", "w") as file, contextlib.redirect_stdout(file):
    run("scan data --model with-intent --policy policy.toml --json".split())
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    source, folder = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("stored")
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks {RELEASE}")
    subprocess.run(["tar", "-xC", source], input=archive.stdout, check=True)
    rows = ["path,intent,playful"]
    for seed in range(12):
        label, answer = ("cat", "yes") if seed % 2 else ("cup", "no")
        (folder / "data" / label).mkdir(parents=True, exist_ok=True)
        image = noise_jpeg(seed) if seed else noise_animation(20, 21, 22)
        (folder / f"data/{label}/{seed}").write_bytes(image)
        rows.append(f"data/{label}/{seed},{answer},{answer}")
    (folder / "intent.csv").write_text("\n".join(rows))
    (folder / "categories.toml").write_text(CATEGORIES)
    (folder / "start.toml").write_text("review_intent = 0.5\nmax_views = 2\n")
    packages = os.pathsep.join(str(path) for path in source.iterdir() if path.is_dir())
    environment = os.environ | {"PYTHONPATH": packages}
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=folder, env=environment, check=True)
    return folder


def stored_verdicts(stored):
    return [json.loads(line) for line in (stored / "verdicts.json").read_text().splitlines()]


def test_the_bundle_its_intent_head_and_the_policy_give_the_same_verdicts(stored):
    verdicts = stored_verdicts(stored)
    assert len({verdict["action"] for verdict in verdicts}) > 1
    with Moderator(stored / "with-intent", stored / "policy.toml") as moderator:
        assert "INT8" in moderator.engines[0].description
        for then in verdicts:
            now = json.loads(moderator.classify(stored / then["path"]).to_json())
            for field in ("action", "reason", "category", "view", "views", "complete"):
                assert now[field] == then[field]
            assert now["scores"] == pytest.approx(then["scores"], abs=1e-5)
            assert now["intent"]["score"] == pytest.approx(then["intent"]["score"], abs=1e-4)


def test_the_bundle_s_weights_load_for_the_cuda_target(stored):
    network = load_network(Bundle.open(stored / "bundle"))
    assert network.pooling.classifier.out_features == 2


def test_the_run_exports_the_same_model_over_its_old_bundle_and_resumes(stored, tmp_path):
    folder, out = (shutil.copytree(stored / name, tmp_path / name) for name in ("run", "bundle"))
    before = Bundle.open(out).manifest.files["network.safetensors"]
    assert run(["export", str(folder), "--out", str(out), "--precision=float"]) == 0
    assert Bundle.open(out).manifest.files["network.safetensors"] == before
    assert run(["train", str(stored / "data"), "--out", str(folder), "--resume", "--epochs=2"]) == 0
    assert json.loads((folder / "run.json").read_text())["epochs"] == 2


def test_its_trained_head_is_recognised_and_kept(stored, capsys):
    assert run(["export", str(stored / "run"), "--out", str(stored / "with-intent")]) == 2
    assert "trained intent head" in capsys.readouterr().err
