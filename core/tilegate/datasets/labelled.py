"""A user's labelled images: a folder for each category, or a CSV of paths and labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tilegate.datasets.sheets import file_in, plain_name, read_sheet
from tilegate.decision.categories import DEFAULT_CATEGORIES, Category
from tilegate.errors import InputError
from tilegate.files.inputs import find_files


@dataclass(frozen=True)
class Example:
    path: Path
    label: int
    """An index into the categories."""


@dataclass(frozen=True)
class Labelled:
    categories: tuple[Category, ...]
    examples: tuple[Example, ...]


def read_labelled(data: Path, categories: Sequence[Category] | None = None) -> Labelled:
    """List the files and their labels, by default for the paper's seven categories.

    No image is opened, so a file may still be missing or unreadable, and a category may be empty.
    """
    known = tuple(categories or DEFAULT_CATEGORIES)
    examples = tuple(_from_folders(data, known) if data.is_dir() else _from_sheet(data, known))
    if not examples:
        raise InputError(
            f"{data} has no labelled images; it needs a folder for each category, or be a CSV "
            "with the columns path and label"
        )
    return Labelled(known, examples)


def _from_folders(data: Path, categories: Sequence[Category]) -> Iterator[Example]:
    for folder in sorted(data.iterdir()):
        if folder.is_dir() and not _is_hidden(folder.name):
            label = _label(folder.name, categories, str(data))
            for path in map(Path, find_files([folder])):
                if not any(map(_is_hidden, path.relative_to(folder).parts)):
                    yield Example(path, label)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _from_sheet(sheet: Path, categories: Sequence[Category]) -> Iterator[Example]:
    for row in read_sheet(sheet, ("path", "label")):
        where = f"{sheet}, line {row.line}"
        if blank := [column for column in ("path", "label") if not row.cells[column]]:
            raise InputError(f"{where}: the {blank[0]} is empty; fill it in or delete the row")
        yield Example(
            file_in(sheet, row.cells["path"]), _label(row.cells["label"], categories, where)
        )


def _label(name: str, categories: Sequence[Category], where: str) -> int:
    names = [category.name for category in categories]
    if name in names:
        return names.index(name)
    matches = [index for index, known in enumerate(names) if plain_name(known) == plain_name(name)]
    if len(matches) != 1:
        raise InputError(f"{where}: unknown label {name!r}; the categories are {', '.join(names)}")
    return matches[0]
