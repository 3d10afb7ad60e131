import io
import json
from contextlib import redirect_stdout

import numpy as np
import pytest
from PIL import Image

from harness import BackgroundServer
from tilegate import Moderator
from tilegate.bundle import Bundle
from tilegate.bundle.writing import new_bundle, seal
from tilegate_cli.main import run
from tilegate_client import Client


def picture(seed, warm):
    """Blotches that lean to orange or to blue."""
    pixels = np.random.default_rng(seed).integers(110, size=(4, 4, 3), dtype=np.uint8)
    pixels += np.array([140, 70, 0] if warm else [0, 40, 140], np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).resize((64, 64)).save(file, "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    """Made-up labels that follow the colour."""
    folder = tmp_path_factory.mktemp("intent")
    rows = ["path,person,intent,scene,playful,mouth", "gone.png,x,yes,,,"]
    for seed in range(36):
        warm = seed % 2
        (folder / f"{seed}.png").write_bytes(picture(seed, warm))
        answers = "yes,outdoor,yes" if warm else "no,indoor_flat,no"
        rows.append(f"{seed}.png,p{seed // 6},{answers},closed")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def trained(mil_bundle, sheet):
    # Random weights may take any picture for `no_person`, which has no intent.
    bundle, out = Bundle.open(mil_bundle), sheet.parent / "bundle"
    with new_bundle(out) as folder:
        bundle.copy_files(folder)
        people = [c.model_copy(update={"has_person": True}) for c in bundle.manifest.categories]
        seal(folder, bundle.manifest.model_copy(update={"categories": tuple(people)}))
    with redirect_stdout(io.StringIO()) as stdout:
        assert run(["train-intent", str(out), str(sheet), "--out", str(out), "--json"]) == 0
    return out, json.loads(stdout.getvalue())


def test_figures_stand_beside_the_baselines(trained):
    out, report = trained
    assert (report["images"], report["folds"]) == (36, 6)
    assert report["cross_validated"]["accuracy"] > 0.9
    assert report["always_yes"]["f_measure"] == pytest.approx(2 / 3)
    assert report["always_no"]["accuracy"] == 0.5
    shown = {name: found["beats_majority"] for name, found in report["attributes"].items()}
    assert shown == {"scene": True, "mouth": False}
    assert Bundle.open(out).manifest.provenance["intent"]["images"] == 36


def test_served_intent_raises_allow_to_review_and_never_to_block(mil_bundle, trained, tmp_path):
    # Random weights give an arbitrary risk, which this policy sets aside.
    policy = tmp_path / "policy.toml"
    policy.write_text("review_risk = 1.0\nreview_intent = 0.5\n")
    pictures = [picture(100 + seed, warm=seed % 2) for seed in range(6)]
    with Moderator(mil_bundle, policy) as moderator:
        before = moderator.classify_many(pictures)
    assert {(verdict.action, verdict.intent) for verdict in before} == {("allow", None)}

    with (
        BackgroundServer(trained[0], "--policy", policy) as server,
        Client(server.address) as client,
    ):
        after = client.classify_many(pictures)
    assert [(v.action, v.reason) for v in after] == [
        ("allow", "low_risk"),
        ("review", "intent"),
    ] * 3
    assert [v.intent.attributes["scene"].value for v in after] == ["indoor_flat", "outdoor"] * 3
    assert [v.intent.moods["playful"].value for v in after] == ["no", "yes"] * 3
    assert [v.risk for v in after] == pytest.approx([v.risk for v in before], abs=0.01)


def test_true_labels_are_measured_but_not_served(mil_bundle, sheet, capsys):
    command = ["train-intent", str(mil_bundle), str(sheet), "--recipe", "true-moods"]
    assert run(command) == 0
    assert "always yes" in capsys.readouterr().out
    assert run([*command, "--out", str(sheet.parent / "never")]) == 2
    assert "cannot be served" in capsys.readouterr().err


def test_a_folder_of_other_files_is_not_replaced(mil_bundle, sheet, capsys):
    assert run(["train-intent", str(mil_bundle), str(sheet), "--out", str(sheet.parent)]) == 2
    assert "would be lost" in capsys.readouterr().err
    assert sheet.exists()
