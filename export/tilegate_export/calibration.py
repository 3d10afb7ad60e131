"""The pictures that set a static INT8 backbone's ranges."""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from tilegate.classifier import read_source
from tilegate.contract import Array
from tilegate.errors import ImageError, InputError
from tilegate.files import find_files
from tilegate.geometry import Geometry
from tilegate.imaging import read_views

CALIBRATION_PICTURES = 128


def tiles_in(folder: Path, geometry: Geometry) -> Array:
    """uint8 `(pictures, tiles, side, side, 3)`, of a sample of the folder's images."""
    paths = list(find_files([folder]))
    random.Random(0).shuffle(paths)
    pictures = list(islice(_readable(paths, geometry), CALIBRATION_PICTURES))
    if not pictures:
        raise InputError(f"{folder} is no folder with readable images to calibrate on")
    return geometry.split(np.stack(pictures))


def _readable(paths: Sequence[str], geometry: Geometry) -> Iterator[Array]:
    for path in paths:
        with suppress(ImageError):
            yield read_views(read_source(Path(path)), geometry).pictures[0]
