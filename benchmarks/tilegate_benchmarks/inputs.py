"""The images and models that the speed benchmarks run on."""

import io
import random
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from tilegate.errors import InputError
from tilegate.files.inputs import find_files
from tilegate_export.samples import sample_photos


def encoded(picture: Image.Image, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def sample_pictures() -> list[Image.Image]:
    return [Image.open(path).convert("RGB") for path in sample_photos().values()]


def read_images(paths: Sequence[Path], most: int, seed: int = 0) -> list[bytes]:
    """A seeded choice of the files under `paths`. With no paths, the sample photos as JPEG."""
    if not paths:
        return [encoded(picture, "JPEG", quality=90) for picture in sample_pictures()]
    files = list(find_files(paths))
    if not files:
        raise InputError(f"there are no files in {', '.join(map(str, paths))}")
    chosen = random.Random(seed).sample(files, min(most, len(files)))
    return [Path(file).read_bytes() for file in chosen]


def untrained_bundle(depth: int, out: Path) -> Path:
    """An INT8 SE-ResNet-MIL with random weights, which is as fast as a trained one."""
    from tilegate.decision.categories import DEFAULT_CATEGORIES
    from tilegate.networks.mil import build
    from tilegate_export.precision import Precision
    from tilegate_export.writer import export_network, tiles_of

    network = build({"depth": depth})
    return export_network(
        network,
        out,
        name=f"untrained-{depth}",
        categories=DEFAULT_CATEGORIES,
        licence="Apache-2.0",
        calibrated=False,
        provenance={"weights": "random"},
        precision=Precision.INT8,
        calibration=tiles_of(list(sample_photos().values()), network.geometry),
    ).folder
