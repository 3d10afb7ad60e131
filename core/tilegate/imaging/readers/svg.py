"""SVG, rendered by resvg in a subprocess with limits on time and memory."""

import base64
import io
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote_to_bytes

from tilegate.errors import ImageError
from tilegate.imaging import limits
from tilegate.imaging.colour import to_srgb
from tilegate.imaging.frames import Frame, Reading, Size, joined
from tilegate.imaging.orientation import upright
from tilegate.imaging.readers import png
from tilegate.imaging.readers.svg_markup import Markup, has_bounds, layout_size, root_attributes

_SHORT_SIDE = 448
_THINNEST = 32
_LONGEST_SIDE = 16_384
_EMBEDDED_PIXELS = 2**20
_SECONDS, _SECONDS_A_MEGABYTE, _MOST_SECONDS = 0.7, 20.0, 10.0
"""The limit on processor time grows with the file, so small but costly files stop soonest."""
_WALL_SECONDS = 60
_WORK = limits.MAX_WORK // 16
"""The work charged per rendering, which limits how many SVG files can be nested in one."""
_WORK_A_SECOND = limits.MAX_WORK / 30
_EMBEDDED_WORK = limits.MAX_WORK // 2000


def size(data: bytes) -> Size:
    return layout_size(root_attributes(data))


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    reading.spend(_WORK)
    pictures = _Pictures(reading)
    markup = Markup(data, pictures.inline)
    reading.has_gaps |= markup.is_partly_rendered
    # A page can show a drawing at any size, so the size that it declares gives only its shape.
    shape = layout_size(markup.root)
    zoom = min(_SHORT_SIDE / min(shape), _LONGEST_SIDE / max(shape))
    width, height = (max(_THINNEST, round(side * zoom)) for side in shape)
    seconds = min(_SECONDS + _SECONDS_A_MEGABYTE * len(markup.text) / 1e6, _MOST_SECONDS)
    reading.spend(round(seconds * _WORK_A_SECOND))
    # Half size renders faster, but would alias an embedded picture with more pixels than that.
    reduced = (
        2 if reading.reduction((width, height)) >= 2 and pictures.largest <= width * height else 1
    )
    rendering = _render(markup.text, width // reduced, height // reduced, seconds)
    image = next(png.frames(rendering, reading)).image
    if min(image.size) < _THINNEST:  # the renderer keeps the shape, however thin
        image = image.resize((width // reduced, height // reduced))
    yield Frame(image, reduced=reduced, full_size=(image.width * reduced, image.height * reduced))

    # Where the rendering may differ from a browser's, the pictures in it are judged as well.
    may_differ = markup.is_partly_rendered or markup.has_css or not has_bounds(markup.root)
    if may_differ or pictures.are_animated:
        for number, file in enumerate(pictures.files, 1):
            for frame in reading.embedded(file, reading):
                yield replace(frame, name=joined(f"embedded picture {number}", frame.name))


class _Pictures:
    """Decodes embedded pictures with our readers, so that resvg sees only small, plain PNGs."""

    def __init__(self, reading: Reading) -> None:
        self.files: list[bytes] = []
        self.are_animated = False
        self.largest = 0
        """In pixels."""
        self._reading = reading
        self._inlined: dict[str, str] = {}

    def inline(self, url: str) -> str | None:
        kind, _, payload = url.strip().partition(",")
        if not kind.lower().startswith("data:"):
            return None  # browsers fetch nothing for an SVG in an <img> either
        if url not in self._inlined:
            self._reading.spend(_EMBEDDED_WORK)
            limits.check_pieces(payload.count("%") // 4)
            try:
                file = unquote_to_bytes(payload)
                if kind.lower().rstrip().endswith("base64"):
                    file = base64.b64decode(file + b"==")
                frame = next(self._reading.embedded(file, self._reading))
            except (ValueError, ImageError) as error:
                if isinstance(error, ImageError) and error.reason.startswith("too_"):
                    raise
                self._reading.has_gaps = True
                return None
            self.files.append(file)
            self.are_animated |= frame.count > 1
            self.largest = max(self.largest, frame.image.width * frame.image.height)
            self._inlined[url] = _as_data_url(frame)
        return self._inlined[url]


def _as_data_url(frame: Frame) -> str:
    image = frame.image
    image = image.reduce(max(1, round((image.width * image.height / _EMBEDDED_PIXELS) ** 0.5)))
    plain = to_srgb(image.convert("RGB"), frame.profile)
    if image.mode == "RGBA":
        plain.putalpha(image.getchannel("A"))
    file = io.BytesIO()
    upright(plain, frame.orientation).save(file, "PNG", compress_level=1, icc_profile=None)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _render(markup: str, width: int, height: int, seconds: float) -> bytes:
    renderer = find_spec("resvg_py")
    if renderer is None or renderer.origin is None:
        raise ModuleNotFoundError(name="resvg_py")
    worker = Path(__file__).with_name("svg_worker.py")
    arguments = (worker, Path(renderer.origin).parents[1], width, height, seconds)
    try:
        result = subprocess.run(
            [sys.executable, "-I", "-S", *map(str, arguments)],
            input=markup.encode(),
            capture_output=True,
            timeout=_WALL_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise limits.too_much_work("the SVG file takes too long to render") from error
    if result.returncode < 0:
        raise limits.too_much_work("the SVG file takes too much time or memory to render")
    if result.returncode:
        raise ValueError("the renderer refused the markup")
    return result.stdout
