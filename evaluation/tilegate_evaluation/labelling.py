"""A first draft of labels, for a person to correct and train on."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tilegate.datasets.passes import Skipped, run_over
from tilegate.datasets.sheets import path_cell, write_sheet
from tilegate.decision.categories import Category
from tilegate.errors import ImageError
from tilegate.files.outputs import new_file
from tilegate.media import is_media
from tilegate.moderator import Moderator


@dataclass(frozen=True)
class Draft:
    counts: dict[str, int]
    """The number of images in each of the bundle's categories."""
    skipped: tuple[Skipped, ...]


def categories_beside(sheet: Path) -> Path:
    return sheet.with_suffix(".categories.toml")


def draft_labels(moderator: Moderator, paths: Sequence[Path], sheet: Path) -> Draft:
    """Write `sheet`, the least certain first, and the categories file that `train` needs for it."""

    def row(path: Path) -> tuple[str, str, float, str]:
        if is_media(path):
            raise ImageError("training takes no video or PDF", "not_an_image")
        cell, verdict = path_cell(path, sheet), moderator.classify(path)
        second = sorted(verdict.scores, key=lambda name: -verdict.scores[name])[1]
        return cell, verdict.category, verdict.scores[verdict.category], second

    judged = run_over(paths, row)
    rows = sorted(judged.results.values(), key=lambda cells: cells[2])
    write_sheet(
        sheet,
        ("path", "label", "confidence", "second_choice"),
        ((cell, label, round(confidence, 4), second) for cell, label, confidence, second in rows),
    )
    categories, counts = moderator.bundle.manifest.categories, Counter(cells[1] for cells in rows)
    tables = (_table(category, used=counts[category.name] > 0) for category in categories)
    with new_file(categories_beside(sheet)) as draft:
        draft.write_text("\n".join(tables), encoding="utf-8")
    return Draft({category.name: counts[category.name] for category in categories}, judged.skipped)


def _table(category: Category, used: bool) -> str:
    """Training refuses an empty category, so an unused one is left for the user to switch on."""
    lines = [f"[{json.dumps(category.name, ensure_ascii=False)}]", f'group = "{category.group}"']
    if not category.has_person:
        lines.append("has_person = false")
    return "".join(f"{'' if used else '# '}{line}\n" for line in lines)
