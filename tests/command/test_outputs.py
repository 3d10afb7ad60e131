"""No command destroys a user's file."""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest

from tilegate.bundle import Bundle
from tilegate.decision.policy import Policy
from tilegate.decision.policy_file import edit_policy
from tilegate.errors import InputError
from tilegate.files.outputs import new_file
from tilegate.files.scratch import scratch_folder
from tilegate_cli.main import run

EDITED_POLICY = """\
# Agreed with the head teacher.
review_risk = 0.2   # stricter than the default
block_risk = 0.6    # to be calibrated
block_restricted = 0.6
max_views = 4

[profiles.staff]
# They may see more.
review_risk = 0.55
"""
FITTED = {"rule", "temperature", "block_risk", "block_restricted"}


def tilegate(*arguments):
    return run(list(map(str, arguments)))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def refused(tmp_path, capsys):
    """Runs a command, which must fail at once, in one line, and change no file."""

    def refused(*arguments):
        before = contents(tmp_path)
        capsys.readouterr()
        assert tilegate(*arguments) == 2
        out, err = capsys.readouterr()
        assert (out, err.count("\n"), contents(tmp_path)) == ("", 1, before)
        return err

    return refused


@pytest.fixture
def data(paint):
    for red in range(0, 140, 10):
        paint(f"green/{red}.png", (red, 128, 0))
    return paint("red/0.png", (255, 0, 0)).parents[1]


@pytest.fixture
def calibrate(colour_bundle, data):
    return ("calibrate", colour_bundle, data, "--false-block-rate=20%", "--out")


@pytest.fixture
def intent_sheet(paint, tmp_path):
    rows = ["path,intent"]
    for index in range(12):
        colour = (200, 10 * index, 0) if index % 2 else (0, 10 * index, 200)
        rows.append(f"{paint(f'{index}.png', colour)},{'yes' if index % 2 else 'no'}")
    (sheet := tmp_path / "intent.csv").write_text("\n".join(rows))
    return sheet


def test_a_report_whose_name_was_forgotten_spares_the_first_photo(colour_bundle, data, refused):
    photos = sorted(data.glob("green/*"))
    assert photos[0].name in refused("scan", "--model", colour_bundle, "--report", *photos)
    refused("evaluate", colour_bundle, data, "--report", photos[0])
    refused("bench", "latency", "--model", colour_bundle, "--plot", *photos)
    refused("bench", "peers", "--plot", *photos)


def test_a_report_is_replaced_until_the_user_changes_it(colour_bundle, data, tmp_path, refused):
    page = tmp_path / "report.html"
    scan = ("scan", "--model", colour_bundle, "--report", page)
    assert tilegate(*scan, data / "green/0.png") == 0
    assert tilegate(*scan, data / "red") == 1
    assert "red/0.png" in page.read_text()
    page.write_text(page.read_text().replace("<h1>", "<h1>Checked: "))
    refused(*scan, data / "red")


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    page = tmp_path / "report.html"
    with pytest.raises(InputError, match="your own work"), new_file(page) as draft:
        draft.write_text("ours")
        page.write_text("theirs")
    assert contents(tmp_path) == {page: b"theirs"}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_calibrate_changes_only_its_own_keys(calibrate, tmp_path, encoding, newline):
    (policy := tmp_path / "policy.toml").write_text(EDITED_POLICY, encoding, newline=newline)
    policy.chmod(0o640)
    before = policy.read_bytes().splitlines(keepends=True)
    assert tilegate(*calibrate, policy) == 0

    def others(lines):
        return [line for line in lines if line.split(b" ")[0].decode() not in FITTED]

    assert others(policy.read_bytes().splitlines(keepends=True)) == others(before)
    assert "# to be calibrated" in policy.read_text()
    keys = tomllib.loads(policy.read_text(encoding))
    assert keys["block_risk"] == keys["block_restricted"] != 0.6
    assert keys["profiles"] == {"staff": {"review_risk": 0.55}}
    assert policy.stat().st_mode & 0o777 == 0o640


def test_calibrate_can_fit_one_profile_into_a_copy(calibrate, tmp_path):
    (given := tmp_path / "given.toml").write_text(EDITED_POLICY)
    assert tilegate(*calibrate, tmp_path / "new.toml", "--policy", given, "--profile=staff") == 0
    assert given.read_text() == EDITED_POLICY
    text = (tmp_path / "new.toml").read_text()
    assert text.startswith(EDITED_POLICY)
    assert set(tomllib.loads(text)["profiles"]["staff"]) == {"review_risk", *FITTED}
    assert tilegate(*calibrate, tmp_path / "new.toml", "--policy", given, "--profile=staff") == 0


@pytest.mark.parametrize(
    "text",
    [
        "profiles.a.block_risk = 0.3\nprofiles.staff.review_risk = 0.7",
        "profiles = {a = {}, staff = {}}",
        "[profiles.staff]\r[profiles.a]\r",
    ],
)
def test_an_unusual_layout_is_edited_rightly_or_left_alone(tmp_path, text):
    (policy := tmp_path / "policy.toml").write_bytes(text.encode())
    before = Policy.read(policy)
    try:
        edit_policy(policy, {"block_risk": 0.6, "temperature": 2.0}, "staff")
    except InputError as error:
        assert "set block_risk = 0.6" in error.message and policy.read_bytes() == text.encode()
    else:
        after = Policy.read(policy)
        assert (after.rules("staff").temperature, after.rules("a")) == (2, before.rules("a"))


def test_calibrate_refuses_another_file_or_another_policy(calibrate, data, tmp_path, refused):
    (categories := tmp_path / "categories.toml").write_text('[cat]\ngroup = "safe"')
    (policy := tmp_path / "policy.toml").write_text(EDITED_POLICY)
    (other := tmp_path / "other.toml").write_text("review_risk = 0.3")
    refused(*calibrate, categories)
    refused(*calibrate, data / "red/0.png")
    assert "other keys differ" in refused(*calibrate, policy, "--policy", other)


def test_a_trained_intent_head_gives_way_only_to_its_successor(
    colour_bundle, mil_bundle, intent_sheet, tmp_path, refused
):
    out = tmp_path / "bundle"
    for source in (colour_bundle, colour_bundle, out):
        assert tilegate("train-intent", source, intent_sheet, "--out", out) == 0
    assert Bundle.open(out).has("intent.npz")
    assert "trained intent head" in refused("export", tmp_path / "run", "--out", out)
    assert "trained intent head" in refused("train-intent", mil_bundle, intent_sheet, "--out", out)


def test_a_bundle_that_was_edited_is_not_replaced(colour_bundle, tmp_path, refused):
    out = shutil.copytree(colour_bundle, tmp_path / "bundle")
    fields = json.loads((out / "manifest.json").read_text())
    fields["policy"]["block_risk"] = 0.5
    (out / "manifest.json").write_text(json.dumps(fields))
    assert "'manifest.json' with changes" in refused("export", "starter", "--out", out)


def test_build_replaces_only_its_own_repository(colour_bundle, tmp_path, refused):
    build = ("build", colour_bundle, "--target=cpu", "--out")
    for name in ("tilegate", "preprocess"):
        (tmp_path / "project" / name).mkdir(parents=True)
        (tmp_path / "project" / name / "config.pbtxt").write_text("mine")
    refused(*build, tmp_path / "project")

    out = tmp_path / "models"
    assert tilegate(*build, out) == 0
    (out / "preprocess/1/__pycache__").mkdir()
    (out / "preprocess/1/__pycache__/model.cpython-311.pyc").write_text("left by Triton")
    assert tilegate(*build, out) == 0
    with (out / "backbone/config.pbtxt").open("a") as config:
        config.write("# tuned by hand")
    assert "backbone/config.pbtxt" in refused(*build, out)


@pytest.mark.parametrize("name", ["validation.csv", "manifest.json"])
def test_training_spares_a_file_with_one_of_its_own_names(
    colour_bundle, data, intent_sheet, tmp_path, refused, name
):
    (out := tmp_path / "out").mkdir()
    (out / name).write_text('{"format_version": 1}')
    assert name in refused("train", data, "--out", out, "--depth=18")
    assert name in refused("train-intent", colour_bundle, intent_sheet, "--out", out)
    assert name in refused("export", "starter", "--out", out)


def test_what_a_killed_export_left_goes_with_the_next_output(colour_bundle, tmp_path):
    killed = f"""
import os, pathlib
from tilegate.bundle.writing import new_bundle
with new_bundle(pathlib.Path({str(tmp_path / "bundle")!r})) as folder:
    (folder / "backbone.onnx").write_bytes(b"half")
    os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", killed], check=False)
    (left,) = tmp_path.iterdir()
    (mine := tmp_path / ".tilegate-notes").mkdir()
    with scratch_folder(tmp_path) as in_use:
        assert not left.exists()
        assert tilegate("build", colour_bundle, "--target=cpu", "--out", tmp_path / "models") == 0
        assert set(tmp_path.iterdir()) == {mine, in_use, tmp_path / "models"}
