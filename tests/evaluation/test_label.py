import csv

from media.videos import video
from tilegate.datasets.labelled import read_labelled
from tilegate.decision.categories import load_categories
from tilegate_cli.main import run
from tints import tinted


def label(bundle, folder, out):
    return run(["label", str(folder), "--model", str(bundle), "--out", str(out)])


def test_the_sheet_puts_the_least_certain_first_and_can_be_trained_on(colour_bundle, paint, capsys):
    expected = [
        (paint("deep/unsure, 写真.png", (130, 120, 0)), "red"),
        (paint(" spaced.png", (100, 140, 0)), "green"),
        (paint("=1+1.png", (0, 255, 0)), "green"),
    ]
    folder = expected[-1][0].parent
    (folder / "notes.txt").write_text("no picture")
    paint("ends in a space ", (255, 0, 0))
    out = folder / "labels.csv"
    assert label(colour_bundle, folder, out) == 0
    assert capsys.readouterr().err.count("Skipped") == 2

    rows = list(csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines()))
    assert (rows[0]["confidence"], rows[0]["second_choice"]) == ("0.5946", "green")
    assert rows[-1]["path"] == "'=1+1.png"
    data = read_labelled(out, load_categories(folder / "labels.categories.toml"))
    assert [(c.name, c.group, c.has_person) for c in data.categories] == [
        ("red", "restricted", True),
        ("green", "safe", False),
    ]
    assert [(e.path, data.categories[e.label].name) for e in data.examples] == expected


def test_a_sheet_elsewhere_still_finds_the_files(colour_bundle, paint, tmp_path):
    paths = [paint("a.png", (200, 0, 0)), paint("b.png", (0, 255, 0))]
    (tmp_path / "sheets").mkdir()
    out = tmp_path / "sheets" / "draft.csv"
    assert label(colour_bundle, tmp_path / "data", out) == 0
    data = read_labelled(out, load_categories(out.with_name("draft.categories.toml")))
    assert [example.path.resolve() for example in data.examples] == paths


def test_corrections_are_never_overwritten(colour_bundle, paint, tmp_path):
    out = tmp_path / "labels.csv"
    out.write_text("corrected")
    assert label(colour_bundle, paint("a.png", (255, 0, 0)).parent, out) == 2
    assert out.read_text() == "corrected"


def test_a_video_is_left_out_because_training_takes_none(colour_bundle, paint, tmp_path, capsys):
    folder = paint("a.png", (255, 0, 0)).parent
    (folder / "clip.mp4").write_bytes(video([tinted(0, "red")]))
    assert label(colour_bundle, folder, tmp_path / "labels.csv") == 0
    assert "clip.mp4: training takes no video or PDF" in capsys.readouterr().err
    assert "clip.mp4" not in (tmp_path / "labels.csv").read_text()
