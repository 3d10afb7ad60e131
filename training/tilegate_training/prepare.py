"""Starting a run: decode each image once, as serving does, and split them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tilegate.classifier import read_source
from tilegate.contract import Array
from tilegate.errors import ImageError, InputError, TilegateError
from tilegate.geometry import Geometry
from tilegate.imaging import read_views
from tilegate.progress import console, track
from tilegate.runtimes.cpu import cores
from tilegate_training import run as files
from tilegate_training.data import Example
from tilegate_training.run import Plan, Run
from tilegate_training.sheets import write_sheet
from tilegate_training.split import choose_validation, sketch

_IN_FLIGHT = 64
_SKIPS_SHOWN = 20
_OWNED = {files.PICTURES, files.INDEX, files.VALIDATION, files.SKIPPED, files.PARTIAL}
"""What a run that was killed while it read the images may have left."""


def require_free(out: Path) -> None:
    if out.is_file():
        raise InputError(f"{out} is a file; name a folder")
    if (out / files.PLAN).exists():
        raise InputError(f"{out} already holds a run; pass --resume, or name another folder")
    if foreign := sorted(entry.name for entry in out.glob("*") if entry.name not in _OWNED):
        raise InputError(f"{out} holds {foreign[0]!r} and is no run; name another folder")


def require_all_categories(plan: Plan, examples: Sequence[Example], kind: str = "") -> None:
    present = {plan.output_of(example.label) for example in examples}
    if empty := [c.name for index, c in enumerate(plan.outputs) if index not in present]:
        raise InputError(f"{plan.data} has no {kind}images of {', '.join(map(repr, empty))}")


def prepare(run: Run, examples: Sequence[Example]) -> None:
    """Fill the run's folder. The plan is written last, and marks the rest as complete."""
    plan = run.plan
    run.folder.mkdir(parents=True, exist_ok=True)
    kept, sketches, skipped = [], [], []
    pictures = read_pictures([example.path for example in examples], plan.geometry)
    with (run.folder / files.PICTURES).open("wb") as file:
        for example, picture in zip(
            examples, track(pictures, "Reading images", len(examples)), strict=True
        ):
            if isinstance(picture, TilegateError):
                skipped.append((str(example.path), picture.message))
            else:
                file.write(picture.tobytes())
                kept.append(example)
                sketches.append(sketch(picture))
    _report_skipped(run, skipped)
    require_all_categories(plan, kept, "readable ")

    # By the user's own labels, so that a binary run validates on the same pictures.
    labels = np.array([example.label for example in kept])
    is_validation = choose_validation(np.stack(sketches), labels, plan.seed)
    if not is_validation.any():
        raise InputError(f"{plan.data} has too few distinct images to set any aside for validation")
    outputs = np.array([plan.output_of(label) for label in labels])
    write_sheet(
        run.folder / files.VALIDATION,
        ("path", "label"),
        (
            (str(kept[index].path), plan.outputs[outputs[index]].name)
            for index in np.flatnonzero(is_validation)
        ),
    )
    run.save_index(outputs, is_validation)
    run.save_plan()
    console.print(f"{(~is_validation).sum()} images to train on, {is_validation.sum()} to validate")


def read_picture(path: Path, geometry: Geometry) -> Array:
    """uint8 `(size, size, 3)`: the view that stands for the image when it is served."""
    picture: Array = read_views(read_source(path), geometry).pictures[0]
    return picture


def read_pictures(paths: Sequence[Path], geometry: Geometry) -> Iterator[Array | TilegateError]:
    """For each file in order, its picture or why it cannot be read. Few are held at a time."""

    def read(path: Path) -> Array | TilegateError:
        try:
            return read_picture(path, geometry)
        except ImageError as error:
            return error.detached()

    with ThreadPoolExecutor(cores()) as pool:
        for start in range(0, len(paths), _IN_FLIGHT):
            yield from pool.map(read, paths[start : start + _IN_FLIGHT])


def _report_skipped(run: Run, skipped: Sequence[tuple[str, str]]) -> None:
    sheet = run.folder / files.SKIPPED
    write_sheet(sheet, ("path", "cause"), skipped)
    for path, cause in skipped[:_SKIPS_SHOWN]:
        console.print(f"Skipped {path!r}: {cause}")
    if len(skipped) > _SKIPS_SHOWN:
        console.print(f"Skipped {len(skipped)} files in all, listed in {sheet}")
