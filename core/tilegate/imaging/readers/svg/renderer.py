"""The sandboxed work on one SVG file, and the processor time that it may take."""

from pathlib import Path

from PIL import Image

from tilegate.imaging import limits
from tilegate.imaging.budget import too_heavy
from tilegate.imaging.frames import Reading, Size
from tilegate.imaging.readers import png
from tilegate.system.sandbox import (
    JobFailedError,
    OutOfTimeError,
    Sandbox,
    WorkerDiedError,
    thread_time,
)

_MEMORY_BYTES = 768 * 2**20
_SECONDS, _SECONDS_A_MEGABYTE, _MOST_SECONDS = 0.7, 20.0, 10.0
"""The limit on a job grows with its input, so small but costly files stop soonest."""
_WORK_A_SECOND = limits.MAX_WORK / 30
_WORK_A_CHARACTER = 8
"""Charged beforehand, so that a large file is past a small budget without being tried."""

_RESVG = Sandbox(Path(__file__).with_name("resvg_program.py"), _MEMORY_BYTES)


class Renderer:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._seconds_left = _MOST_SECONDS

    def render(self, markup: str, size: Size) -> Image.Image:
        """RGBA, as large as fits `size` with the drawing's own shape."""
        return next(png.frames(self._run(_RESVG, markup, *size), self._reading)).image

    def _run(self, sandbox: Sandbox, markup: str, *arguments: object) -> bytes:
        reading = self._reading
        reading.spend(len(markup) * _WORK_A_CHARACTER)
        limit = min(_SECONDS + _SECONDS_A_MEGABYTE * len(markup) / 1e6, self._seconds_left)
        seconds, start = min(limit, reading.budget.seconds_left()), thread_time()
        try:
            return sandbox.run(markup, *arguments, seconds=seconds)
        except JobFailedError as error:
            raise ValueError("the renderer refused the markup") from error
        except WorkerDiedError as error:
            if isinstance(error, OutOfTimeError) and seconds < limit:
                raise too_heavy() from error
            message = "the SVG file takes too much time or memory to render"
            raise limits.too_much_work(message) from error
        finally:
            used = thread_time() - start
            self._seconds_left -= used
            reading.work += round(used * _WORK_A_SECOND)
