"""How a sheet that tilegate writes names a file."""

import os
import re
from pathlib import Path

from tilegate.errors import ImageError

_LOST_IN_A_SHEET = re.compile(r"[\r\ud800-\udfff]|\s\Z")


def path_cell(path: Path, sheet: Path) -> str:
    """Relative to the sheet, so that the two can move together."""
    cell = os.path.relpath(path.parent.resolve() / path.name, sheet.parent.resolve())
    if _LOST_IN_A_SHEET.search(cell):
        raise ImageError("a CSV file cannot hold this name; rename the file", "bad_name")
    return f"./{cell}" if cell[0].isspace() else cell
