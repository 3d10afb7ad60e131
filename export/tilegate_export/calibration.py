"""The pictures that set a static INT8 backbone's ranges."""

import random
from itertools import islice
from pathlib import Path

import numpy as np

from tilegate.contract import Array
from tilegate.datasets.passes import read_pictures
from tilegate.errors import InputError, TilegateError
from tilegate.files.inputs import find_files
from tilegate.geometry import Geometry

CALIBRATION_PICTURES = 128


def tiles_in(folder: Path, geometry: Geometry) -> Array:
    """uint8 `(pictures, tiles, side, side, 3)`, of a sample of the folder's images."""
    paths = list(map(Path, find_files([folder])))
    random.Random(0).shuffle(paths)
    readable = (p for p in read_pictures(paths, geometry) if not isinstance(p, TilegateError))
    pictures = list(islice(readable, CALIBRATION_PICTURES))
    if not pictures:
        raise InputError(f"{folder} is no folder with readable images to calibrate on")
    return geometry.split(np.stack(pictures))
