"""The CSV in which a user labels their own pictures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tilegate.datasets.sheets import Row, file_in, plain_name, read_sheet, write_sheet
from tilegate.errors import InputError
from tilegate.intent import Question
from tilegate_training.intent.labels import MISSING, Labels
from tilegate_training.intent.questions import ATTRIBUTES, INTENT, LAYERS, MOODS

_QUESTIONS = (INTENT, *MOODS, *ATTRIBUTES)
_COLUMNS = ("path", "person", *(question.name for question in _QUESTIONS))
_GUIDE = "# allowed values"
_BLANKS = ("", "?", "-", "na", "n/a", "#n/a", "nan")
_SYNONYMS = {"true": "yes", "false": "no"}


@dataclass(frozen=True)
class IntentSheet:
    paths: tuple[Path, ...]
    labels: Labels
    without_intent: int
    """How many rows were left out because they have no intent label."""
    ignored_columns: tuple[str, ...]


def write_blank_sheet(sheet: Path, cells: Sequence[str]) -> None:
    """The header, a row of the allowed values, and a row for each path in `cells`."""
    guide = (_GUIDE, "any text, the same for one person", *map(_allowed, _QUESTIONS))
    padding = [""] * (len(_COLUMNS) - 1)
    write_sheet(sheet, _COLUMNS, [guide, *((cell, *padding) for cell in cells)])


def read_intent_sheet(sheet: Path) -> IntentSheet:
    rows = [row for row in read_sheet(sheet, ("path", "intent")) if row.cells["path"] != _GUIDE]
    if not rows:
        raise InputError(f"{sheet} has no rows under its header")
    header = list(rows[0].cells)
    ignored = tuple(name for name in header if plain_name(name) not in _COLUMNS)
    read_sheet(sheet, [name for name in header if name not in ignored])  # refuses a repeated one
    rows = [
        Row(row.line, {plain_name(name): cell for name, cell in row.cells.items()}) for row in rows
    ]

    answers = {
        layer: np.array([[_answer(sheet, row, question) for question in questions] for row in rows])
        for layer, questions in LAYERS.items()
    }
    paths = [_file(sheet, row) for row in rows]
    # A picture with no `person` is its own group, even if several rows list it.
    people = [
        plain_name(row.cells.get("person", "")) or str(path.resolve())
        for row, path in zip(rows, paths, strict=True)
    ]
    labels = Labels(answers, np.unique(people, return_inverse=True)[1])
    kept = np.flatnonzero(answers["intent"][:, 0] != MISSING)
    return IntentSheet(tuple(paths[i] for i in kept), labels[kept], len(rows) - len(kept), ignored)


def _file(sheet: Path, row: Row) -> Path:
    cell = row.cells["path"]
    if not cell:
        raise InputError(f"{sheet}, line {row.line}: the path is empty")
    return file_in(sheet, cell)


def _answer(sheet: Path, row: Row, question: Question) -> int:
    cell = row.cells.get(question.name, "")
    if cell.lower() in _BLANKS:
        return MISSING
    name, digits = _SYNONYMS.get(cell.lower(), plain_name(cell)), cell.replace("\u2212", "-")
    for number, value in enumerate(question.values, question.first_number):
        if name == value or re.fullmatch(rf"\+?{number}([.,]0+)?", digits):
            return number - question.first_number
    raise InputError(
        f"{sheet}, line {row.line}: {question.name} cannot be {cell!r}; use {_allowed(question)}"
    )


def _allowed(question: Question) -> str:
    numbered = enumerate(question.values, question.first_number)
    return " / ".join(f"{value} ({number})" for number, value in numbered)
