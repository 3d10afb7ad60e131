import csv

import pytest

from tilegate.datasets.labelled import Example, read_labelled
from tilegate.datasets.sheets import read_sheet, write_sheet
from tilegate.errors import InputError

SAVED_AS = {
    "plain": "path,label\na.jpg,person\nb/c.jpg,no_person\n",
    "excel": "\ufeffPath;LABEL;\r\na.jpg;Person;\r\n;;\r\nb\\c.jpg;No person;\r\n\r\n",
    "tabs": "label\tnote\tpath\nperson\ta, b, c, d, e, f, g, h\ta.jpg\nno_person\t\tb/c.jpg",
    "title": 'sep=,\nMy labels,2024\n\n"path", "label"\n a.jpg , person\n"b/c.jpg", no-person\n',
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, form):
    sheet = tmp_path / "labels.csv"
    sheet.write_bytes(SAVED_AS[form].encode())
    expected = (Example(tmp_path / "a.jpg", 0), Example(tmp_path / "b" / "c.jpg", 1))
    assert read_labelled(sheet).examples == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path,label\n\na.jpg,dog\n", "line 3: unknown label 'dog'"),
        (b"path,label\na.jpg\n", "line 2: the label is empty"),
        (b"file,class\na.jpg,person\n", "no header row with the columns path, label"),
        (b"path,label,Label\na.jpg,person,vulgar\n", "two columns are named 'label'"),
        (b"path,label\n", "has no labelled images"),
        ("path,label\n".encode("utf-16"), "save it as 'CSV UTF-8'"),
    ],
)
def test_a_wrong_sheet_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_labelled(tmp_path / "labels.csv")


def test_images_in_a_linked_folder_are_listed(tmp_path):
    (tmp_path / "data/person").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/a.jpg").touch()
    (tmp_path / "data/person/more").symlink_to(tmp_path / "elsewhere")
    expected = (Example(tmp_path / "data/person/more/a.jpg", 0),)
    assert read_labelled(tmp_path / "data").examples == expected


def test_names_that_look_like_formulas_stay_text_and_read_back(tmp_path):
    names = ["=1+1.jpg", "-a.jpg", "@a.jpg", "'=a.jpg", "'a.jpg", 'a;"b",\nc.jpg']
    sheet = tmp_path / "out.csv"
    write_sheet(sheet, ("path", "score"), [(name, -0.5) for name in names])
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        written = list(csv.reader(file))[1:]
    assert not any(name.startswith(("=", "-", "@")) for name, _ in written)
    assert {score for _, score in written} == {"-0.5"}
    assert [row.cells["path"] for row in read_sheet(sheet)] == names


def test_folders_are_searched_in_depth_without_hidden_files(tmp_path):
    for name in ("Vulgar/2024/a.jpg", "Vulgar/.DS_Store", ".git/config", "notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert read_labelled(tmp_path).examples == (Example(tmp_path / "Vulgar/2024/a.jpg", 6),)


def test_a_folder_that_is_no_category_is_named(tmp_path):
    (tmp_path / "dogs").mkdir()
    with pytest.raises(InputError, match="unknown label 'dogs'"):
        read_labelled(tmp_path)
