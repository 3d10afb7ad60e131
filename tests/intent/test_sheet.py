import csv

import pytest

from tilegate.errors import InputError
from tilegate_cli.main import run
from tilegate_training.intent.labels import MISSING
from tilegate_training.intent.sheet import read_intent_sheet


def read(folder, text):
    (folder / "labels.csv").write_text(text, encoding="utf-8")
    return read_intent_sheet(folder / "labels.csv")


def test_values_are_taken_by_name_or_published_number(tmp_path):
    sheet = read(
        tmp_path,
        "Path;Intent;Skin;Body facing;playful;notes\n"
        "a.jpg;YES;Bare-bodied;towards;TRUE;x\n"
        "b.jpg;1;2,0;1;1;\n"
        "c.jpg;-1;;n/a;0;\n"
        "d.jpg;;1;0;0;\n",
    )
    assert sheet.labels.numbers("intent")[:, 0].tolist() == [1, 1, -1]
    assert sheet.labels.answers["attributes"][:, [0, 4]].tolist() == [[1, 1], [1, 1], [MISSING] * 2]
    assert sheet.labels.answers["moods"][:, 2].tolist() == [1, 1, 0]
    assert [path.name for path in sheet.paths] == ["a.jpg", "b.jpg", "c.jpg"]
    assert (sheet.without_intent, sheet.ignored_columns) == (1, ("notes",))


def test_rows_are_grouped_by_person_or_else_by_file(tmp_path):
    rows = "a,Ann Lee,1\nb,ann lee,1\nc,,1\n./c,,1\nd,,1\n"
    ann, again, c, same_c, d = read(tmp_path, f"path,person,intent\n{rows}").labels.groups
    assert (ann, c) == (again, same_c)
    assert len({ann, c, d}) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,intent,skin\na,yes,0\n", r"line 2: skin cannot be '0'; use clothed \(1\) / "),
        ("path,intent\na,0.5\n", "intent cannot be '0.5'"),
        ("path,intent\n,yes\n", "the path is empty"),
        ("path,intent,skin,Skin\na,1,1,2\n", "two columns are named 'skin'"),
        ("path,intent\n", "no rows"),
        ("path,skin\na,1\n", "intent"),
    ],
)
def test_a_wrong_sheet_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_the_blank_sheet_lists_files_and_values_and_reads_back(tmp_path):
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures" / "a.jpg").touch()
    path = tmp_path / "labels.csv"
    command = ["train-intent", "--blank-sheet", str(path), "--images", str(tmp_path / "pictures")]
    assert run(command) == 0
    text = path.read_text(encoding="utf-8-sig")
    guide, row = csv.DictReader(text.splitlines())
    assert len(guide) == 2 + 1 + 5 + 17
    assert guide["intent"] == "no (-1) / maybe (0) / yes (1)"
    assert row["path"] == "pictures/a.jpg"

    filled = text.replace("a.jpg,,", "a.jpg,,maybe")
    assert read(tmp_path, filled).paths == (tmp_path / "pictures" / "a.jpg",)
    assert run(command) == 2
    assert path.read_text() == filled
