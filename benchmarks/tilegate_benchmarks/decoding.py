"""What reading an image costs: `python -m tilegate_benchmarks.decoding [FOLDER...]`.

With folders, it prints the median time for the files of each. Without, it prints the time and
memory for a picture of each format at two sizes, under a 2 GB cap on memory.
"""

import io
import multiprocessing
import re
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from tilegate.decision.policy import Sampling
from tilegate.errors import ImageError
from tilegate.geometry import Geometry
from tilegate.imaging import read_views
from tilegate.system import sandbox
from tilegate_benchmarks.inputs import encoded

MEMORY_CAP = 2 * 10**9
_SIZES = ((2582, 1936), (8165, 6124))
"""5 and 50 megapixels."""
_QUICK_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {},
    "PNG": {"compress_level": 1},
    "WEBP": {"method": 0},
    "AVIF": {"speed": 10},
    "TIFF": {"compression": "jpeg"},
}


class Cost(NamedTuple):
    outcome: str
    """The reason for a refusal, or the coverage."""
    seconds: float
    """Processor time, including the SVG renderer's."""
    megabytes: float
    """How much the process's peak memory grew."""


def capped() -> ProcessPoolExecutor:
    """A new process in which to run `cost`."""
    limit = (resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), resource.setrlimit, limit)


def cost(data: bytes) -> Cost:
    geometry, max_views = Geometry(), Sampling().max_views
    peak, start = _peak_megabytes(), _processor_seconds()
    try:
        outcome = str(read_views(data, geometry, max_views).coverage)
    except ImageError as error:
        outcome = error.reason
    return Cost(outcome, _processor_seconds() - start, _peak_megabytes() - peak)


def _processor_seconds() -> float:
    return time.process_time() - time.thread_time() + sandbox.thread_time()


def _peak_megabytes() -> float:
    """`getrusage` would count the peak of the parent too."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def print_cost(name: str, measured: Cost) -> None:
    outcome, seconds, megabytes = measured
    print(f"{name:<20}{outcome:<18}{seconds * 1000:8.1f} ms{megabytes:7.0f} MB", flush=True)


def main(folders: list[str]) -> None:
    for folder in folders:
        files = [path.read_bytes() for path in sorted(Path(folder).iterdir())]
        median = statistics.median(cost(data).seconds for data in files)
        print(f"{folder}: {median * 1000:.2f} ms, the median of {len(files)} files")
    if folders:
        return
    texture = Image.merge("RGB", [Image.effect_noise((200, 150), 60) for _ in "RGB"])
    for format, options in _QUICK_OPTIONS.items():
        for size in _SIZES:
            file = io.BytesIO()
            texture.resize(size, Image.Resampling.NEAREST).save(file, format, **options)
            with capped() as process:
                process.submit(cost, encoded(texture, format)).result()  # imports the reader
                name = f"{format}, {size[0] * size[1] / 1e6:.0f} MP"
                print_cost(name, process.submit(cost, file.getvalue()).result())


if __name__ == "__main__":
    main(sys.argv[1:])
