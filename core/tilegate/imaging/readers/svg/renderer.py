"""The sandboxed work on one SVG file, and the processor time that it may take."""

from pathlib import Path

from PIL import Image
from pydantic import BaseModel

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
WORK_A_CHARACTER = 8
"""Charged beforehand, so that a large file is past a small budget without being tried."""

_RESVG = Sandbox(Path(__file__).with_name("resvg_program.py"), _MEMORY_BYTES)
_CSS = Sandbox(Path(__file__).with_name("css_program.py"), _MEMORY_BYTES)


class Css(BaseModel):
    """What a file's style sheets and `style` attributes come to."""

    styles: list[dict[str, str]]
    """For each element, the attributes that its style amounts to."""
    changes: list[tuple[int, str, list[str | None], str]]
    """An element's index, an attribute, the values that it can take, and their cue."""
    urls: list[str]
    """The `data:` URLs, other than those of fonts."""
    imports: list[str]
    paints: int
    """How many colours, shadows and backgrounds it gives to boxes, which are not rendered."""
    is_partly_read: bool


class Renderer:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._seconds_left = _MOST_SECONDS

    def render(self, markup: str, size: Size) -> Image.Image:
        """RGBA, as large as fits `size` with the drawing's own shape."""
        return next(png.frames(self._run(_RESVG, len(markup), markup, *size), self._reading)).image

    def cascade(
        self,
        elements: list[tuple[str, dict[str, str], int]],
        sheets: list[str],
        extent: tuple[float, float],
    ) -> Css:
        """`elements` are in document order, each with its tag, attributes and parent's index."""
        length = len(repr(elements)) + sum(map(len, sheets))
        result = self._run(_CSS, length, elements, sheets, extent)
        self._reading.spend(len(result) * WORK_A_CHARACTER)
        return Css.model_validate_json(result)

    def _run(self, sandbox: Sandbox, characters: int, *arguments: object) -> bytes:
        reading = self._reading
        reading.spend(characters * WORK_A_CHARACTER)
        limit = min(_SECONDS + _SECONDS_A_MEGABYTE * characters / 1e6, self._seconds_left)
        seconds, start = min(limit, reading.budget.seconds_left()), thread_time()
        try:
            return sandbox.run(*arguments, seconds=seconds)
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
