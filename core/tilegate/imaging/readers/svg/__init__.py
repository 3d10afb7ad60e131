"""SVG, rendered by resvg in a subprocess with limits on time and memory."""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote_to_bytes

from tilegate.errors import ImageError
from tilegate.imaging import limits
from tilegate.imaging.colour import to_srgb
from tilegate.imaging.frames import Frame, Reading, Size, joined
from tilegate.imaging.orientation import upright
from tilegate.imaging.readers.svg.markup import Markup, has_bounds, layout_size, root_attributes
from tilegate.imaging.readers.svg.renderer import Renderer

_SHORT_SIDE = 448
_THINNEST = 32
_LONGEST_SIDE = 16_384
_EMBEDDED_PIXELS = 2**20
_WORK = limits.MAX_WORK // 500
"""The work charged for each file, which limits how many SVG files can be nested in one."""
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
    # Half size renders faster, but would alias an embedded picture with more pixels than that.
    reduced = (
        2 if reading.reduction((width, height)) >= 2 and pictures.largest <= width * height else 1
    )
    image = Renderer(reading).render(markup.text, (width // reduced, height // reduced))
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
