"""Timing several contestants on the same images, one image at a time."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median

from tilegate.system.progress import track

_TURN = 10
_SETTLE_S = 0.2  # a runtime's threads spin for a while after its last image

Timer = Callable[[list[str]], list[float]]
"""From files to the seconds that each took, not counting reading it."""


def race(timers: Mapping[str, Timer], images: Sequence[bytes]) -> dict[str, float]:
    """Median milliseconds. They take short turns, so that a slow minute hits them alike."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [str(Path(scratch, f"{index}.image")) for index in range(len(images))]
        for file, data in zip(files, images, strict=True):
            Path(file).write_bytes(data)
        for timer in timers.values():
            timer(files[:3])
        seconds: dict[str, list[float]] = {name: [] for name in timers}
        for start in track(range(0, len(files), _TURN), "Timing"):
            for name, timer in timers.items():
                time.sleep(_SETTLE_S)
                seconds[name] += timer(files[start : start + _TURN])
    return {name: median(taken) * 1000 for name, taken in seconds.items()}
