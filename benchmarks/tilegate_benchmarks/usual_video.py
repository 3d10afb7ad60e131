"""The usual way to filter a video: decode it with OpenCV, and judge every eighth frame.

The interval and the batch are opennsfw2's, and the engines are tilegate's. opennsfw2 converts every
frame to RGB and scales with Pillow. The tuned way converts only the frames that it judges, and
scales them with tilegate's own scaler.
"""

import sys
import tempfile
import venv
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tilegate import Moderator
from tilegate.contract import LOGITS, TILES, Array
from tilegate.errors import InputError
from tilegate.files.cache import cache_folder
from tilegate.geometry import Geometry
from tilegate.imaging.scaling import scale
from tilegate.imaging.windows import whole_box
from tilegate.system.progress import phase
from tilegate_benchmarks.installs import pip_install

_INTERVAL = 8
_BATCH = 8
_PACKAGE = "opencv-python-headless"


def score_frames(moderator: Moderator, clip: Path, tuned: bool) -> dict[float, list[float]]:
    """The logits of each frame that is judged, by its time in seconds."""
    geometry, logits = moderator.bundle.manifest.geometry, dict[float, list[float]]()
    frames = _frames(clip, geometry, tuned)
    while batch := list(islice(frames, _BATCH)):
        times, pictures = zip(*batch, strict=True)
        tensors = {TILES.name: geometry.split(np.stack(pictures))}
        for engine in moderator.engines:
            tensors = dict(engine(tensors))
        logits.update(zip(times, tensors[LOGITS.name].tolist(), strict=True))
    if not logits:
        raise InputError(f"OpenCV cannot decode {clip}, so there is nothing to compare with")
    return logits


def _frames(clip: Path, geometry: Geometry, tuned: bool) -> Iterator[tuple[float, Array]]:
    """Each has its time, and is uint8 `(size, size, 3)`."""
    cv2 = opencv()
    capture = cv2.VideoCapture(str(clip.resolve()))
    try:
        for index in takewhile(lambda _: capture.grab(), count()):
            is_judged = index % _INTERVAL == 0
            if (tuned and not is_judged) or (pixels := capture.retrieve()[1]) is None:
                continue
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
            if is_judged:
                time_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                yield time_s, np.asarray(_scaled(Image.fromarray(pixels), geometry, tuned))
    finally:
        capture.release()


def _scaled(frame: Image.Image, geometry: Geometry, tuned: bool) -> Image.Image:
    box, size = whole_box(frame.size, geometry), (geometry.size, geometry.size)
    if tuned:
        return scale(frame, box, geometry)
    return frame.resize(size, Image.Resampling[geometry.resample.upper()], box)


@cache
def opencv() -> Any:
    """It shares this process, and so the engines. If it is missing, it is installed apart."""
    if not find_spec("cv2"):
        home = cache_folder() / "opencv"
        if not (installed := home / "installed").exists():
            with phase(f"Installing {_PACKAGE} in {home}"), tempfile.TemporaryDirectory() as pip:
                venv.create(pip, with_pip=True, symlinks=True)
                options = ("--no-deps", "--upgrade", f"--target={home}")
                pip_install(Path(pip, "bin/python"), *options, _PACKAGE)
            installed.touch()
        sys.path.append(str(home))
    return import_module("cv2")
