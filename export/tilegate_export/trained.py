"""A training run's best weights as a bundle."""

from functools import partial
from pathlib import Path

import numpy as np

from tilegate.bundle import Bundle
from tilegate.contract import LOGITS, TILES, Array, Stage
from tilegate.networks.mil import VGG_DEPTH
from tilegate.system.progress import console
from tilegate_export.calibration import CALIBRATION_PICTURES, tiles_in
from tilegate_export.precision import Precision
from tilegate_export.writer import export_network
from tilegate_training.batches import balanced_order
from tilegate_training.run import Run, Split


def export_run(run: Path, out: Path, calibration: Path | None, precision: Precision) -> Bundle:
    source = Run.open(run)
    config = source.config
    network, epoch = source.load_best()
    tiles = None
    if calibration:
        tiles = tiles_in(calibration, config.geometry)
    elif precision is not Precision.FLOAT:
        tiles = _tiles_of(source.part(validation=False))
    backbone = "vgg" if config.depth == VGG_DEPTH else "resnet"
    return export_network(
        network,
        out,
        name=f"{'se-' if config.se else ''}{backbone}{config.depth}-mil",
        categories=config.outputs,
        licence=f"Set by whoever trained it. Starting weights: {Path(config.pretrained).name}",
        calibrated=False,
        provenance={
            **config.model_dump(include={"recipe", "epochs", "batch_size", "seed"}),
            "pretrained": Path(config.pretrained).name,
            "best_epoch": epoch.number,
            "validation_accuracy": epoch.accuracy,
        },
        precision=precision,
        calibration=tiles,
        accept_int8=partial(keeps_accuracy, source.part(validation=True)),
    )


def keeps_accuracy(validation: Split, fp32: Stage, int8: Stage, pooling: Stage) -> bool:
    """Whether INT8 loses less than one point of accuracy."""
    guesses = np.empty((2, len(validation)), int)
    for index in range(len(validation)):
        tiles = {TILES.name: validation.tiles(index)}
        guesses[:, index] = [
            pooling(engine(tiles))[LOGITS.name].argmax() for engine in (fp32, int8)
        ]
    total = len(validation)
    right_fp32, right_int8 = (guesses == validation.labels).sum(axis=1)
    console.print(
        f"Accuracy on {total} validation images: FP32 {right_fp32 / total:.1%}, INT8 "
        f"{right_int8 / total:.1%}; they disagree on {(guesses[0] != guesses[1]).sum()}"
    )
    return bool(100 * (right_fp32 - right_int8) < total)


def _tiles_of(training: Split) -> Array:
    """uint8 `(pictures, tiles, side, side, 3)`, from all categories alike."""
    count = min(CALIBRATION_PICTURES, len(training))
    order = balanced_order(training.labels, count, np.random.default_rng(0))
    return np.concatenate([training.tiles(index) for index in order])
