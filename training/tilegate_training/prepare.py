"""Starting a run: decode each image once, as serving does, and make the validation split."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tilegate.datasets.labelled import Example
from tilegate.datasets.passes import read_pictures
from tilegate.datasets.sheets import write_sheet
from tilegate.errors import InputError, TilegateError
from tilegate.files.outputs import check_folder, filled_folder
from tilegate.system.progress import console, track
from tilegate_training import run as files
from tilegate_training.run import Run, RunConfig
from tilegate_training.split import choose_validation, fingerprint

_SKIPS_SHOWN = 20


def require_free(out: Path) -> None:
    if (out / files.CONFIG).exists():
        raise InputError(f"{out} already holds a run; pass --resume, or name another folder")
    check_folder(out, {})


def require_all_categories(config: RunConfig, examples: Sequence[Example], kind: str = "") -> None:
    present = {config.output_of(example.label) for example in examples}
    if empty := [c.name for index, c in enumerate(config.outputs) if index not in present]:
        raise InputError(f"{config.data} has no {kind}images of {', '.join(map(repr, empty))}")


def prepare(run: Run, examples: Sequence[Example]) -> None:
    """Fill the run's folder. `run.json` is written last, and marks the rest as complete."""
    with filled_folder(run.folder, last=files.CONFIG) as draft:
        _write(Run(draft, run.config), examples)


def _write(run: Run, examples: Sequence[Example]) -> None:
    config = run.config
    kept, fingerprints, skipped = [], [], []
    pictures = read_pictures([example.path for example in examples], config.geometry)
    with (run.folder / files.PICTURES).open("wb") as file:
        for example, picture in zip(
            examples, track(pictures, "Reading images", len(examples)), strict=True
        ):
            if isinstance(picture, TilegateError):
                skipped.append((str(example.path), picture.message))
            else:
                file.write(picture.tobytes())
                kept.append(example)
                fingerprints.append(fingerprint(picture))
    _report_skipped(run, skipped)
    require_all_categories(config, kept, "readable ")

    # Split on the original labels, so that a binary run validates on the same pictures.
    labels = np.array([example.label for example in kept])
    is_validation = choose_validation(np.stack(fingerprints), labels, config.seed)
    if not is_validation.any():
        raise InputError(
            f"{config.data} has too few distinct images to set any aside for validation"
        )
    outputs = np.array([config.output_of(label) for label in labels])
    write_sheet(
        run.folder / files.VALIDATION,
        ("path", "label"),
        (
            (str(kept[index].path), config.outputs[outputs[index]].name)
            for index in np.flatnonzero(is_validation)
        ),
    )
    run.save_index(outputs, is_validation)
    run.save_config()
    console.print(f"{(~is_validation).sum()} images to train on, {is_validation.sum()} to validate")


def _report_skipped(run: Run, skipped: Sequence[tuple[str, str]]) -> None:
    write_sheet(run.folder / files.SKIPPED, ("path", "cause"), skipped)
    for path, cause in skipped[:_SKIPS_SHOWN]:
        console.print(f"Skipped {path!r}: {cause}")
    if len(skipped) > _SKIPS_SHOWN:
        console.print(f"Skipped {len(skipped)} files in all, listed in the run's {files.SKIPPED}")
