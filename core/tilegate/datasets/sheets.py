"""Reading and writing CSV files that users edit in a spreadsheet."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from tilegate.errors import ImageError, InputError
from tilegate.files.outputs import new_file

_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
# A spreadsheet runs such a cell as a formula. Leading apostrophes match, so escaping is reversible.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_UNSTORABLE = re.compile(r"[\r\ud800-\udfff]|\s\Z")


@dataclass(frozen=True)
class Row:
    line: int
    cells: Mapping[str, str]
    """By lower-cased header, without surrounding spaces. A missing cell is empty."""


def plain_name(text: str) -> str:
    """Normalise case and separators, so that "No person" matches `no_person`."""
    return re.sub(r"[\s_-]+", "_", text.strip().casefold())


def file_in(sheet: Path, cell: str) -> Path:
    """Resolve a cell's path against the sheet's folder. Windows backslashes are accepted."""
    path = sheet.parent / cell
    return path if path.exists() else sheet.parent / cell.replace("\\", "/")


def path_cell(path: Path, sheet: Path) -> str:
    """`path` relative to the sheet, so that the two can be moved together."""
    cell = os.path.relpath(path.parent.resolve() / path.name, sheet.parent.resolve())
    if _UNSTORABLE.search(cell):
        raise ImageError("a CSV file cannot hold this name; rename the file", "bad_name")
    return f"./{cell}" if cell[0].isspace() else cell


def read_sheet(path: Path, required: Sequence[str] = ()) -> list[Row]:
    """The rows under the header, without the blank ones.

    The header is the first row with several cells and all the `required` (lower-case) names, so a
    title may stand above it. It also decides the separator.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        for separator in sorted(_SEPARATORS, key=text.count, reverse=True):
            records = _records(text, separator)
            for _, cells in islice(records, _ROWS_ABOVE_HEADER):
                header = [cell.lower() for cell in cells]
                if sum(map(bool, header)) > 1 and set(required) <= set(header):
                    return _rows(path, header, required, records)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    except csv.Error as error:
        raise InputError(f"{path}: not valid CSV: {error}") from error
    wanted = f" with the columns {', '.join(required)}" if required else ""
    raise InputError(f"{path}: found no header row{wanted}")


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for record in reader:
        cells = [_unescape(cell.strip()) for cell in record]
        if any(cells):
            yield reader.line_num, cells


def _rows(
    path: Path, header: list[str], required: Sequence[str], records: Iterable[tuple[int, list[str]]]
) -> list[Row]:
    if repeated := [name for name in required if header.count(name) > 1]:
        raise InputError(f"{path}: two columns are named {repeated[0]!r}; rename one")
    return [
        Row(line, {name: cell for name, cell in zip_longest(header, cells, fillvalue="") if name})
        for line, cells in records
    ]


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Write a CSV with formulas escaped. Pass numbers as numbers: the text "-1" is escaped too."""
    # Excel reads UTF-8 only after a byte-order mark.
    with (
        new_file(path) as draft,
        draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows([_escape(cell) for cell in row] for row in (header, *rows))


def _escape(cell: str | float) -> str | float:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescape(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
