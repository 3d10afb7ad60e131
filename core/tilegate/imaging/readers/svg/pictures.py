"""The pictures in an SVG file. Our readers decode them, so resvg sees only files that we wrote."""

import base64
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from math import ceil, floor, sqrt
from urllib.parse import unquote_to_bytes

from PIL import Image

from tilegate.coverage import Box, Place
from tilegate.errors import ImageError
from tilegate.imaging import limits
from tilegate.imaging.colour import to_srgb
from tilegate.imaging.frames import Frame, Reading, Size, joined
from tilegate.imaging.orientation import upright
from tilegate.imaging.readers import display_size
from tilegate.imaging.readers.svg.exposure import Exposure

_WORK = limits.MAX_WORK // 2000
_MOST_PIXELS = 2**22
"""In the copy of a picture that the renderer gets."""
_OVERSAMPLING = 1.25
_LARGEST_LOSSLESS = 128 * 128
_LARGE_SHARE = 0.5
"""A picture that covers this much of a rendering needs no view of its own."""
_NEARLY_ALL = 0.8


@dataclass(eq=False)
class Picture:
    number: int
    file: bytes
    size: Size
    """Upright, as a browser lays it out."""
    exposure: Exposure | None = None
    """In the drawing as it first appears."""
    has_more_frames: bool = False
    copies: dict[float, str] = field(default_factory=dict)
    """The `data:` URLs made for the renderer, by scale."""

    @property
    def largest_scale(self) -> float:
        return sqrt(_MOST_PIXELS / (self.size[0] * self.size[1]))

    @property
    def is_shown_well(self) -> bool:
        """Whether the rendering is as good a view of it as it would get on its own."""
        if self.has_more_frames or not (shown := self.exposure):
            return False
        return shown.share >= _LARGE_SHARE and min(shown.scale, 1) <= self.largest_scale


class Pictures:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._by_url: dict[str, Picture | None] = {}

    def find(self, url: str) -> Picture | None:
        """None for an address outside the file, which browsers do not fetch for an `<img>`."""
        if url not in self._by_url:
            self._by_url[url] = None
            kind, _, payload = url.strip().partition(",")
            if kind.lower().startswith("data:"):
                self._reading.spend(_WORK)
                limits.check_pieces(payload.count("%") // 4)
                with self._damage_as_gap():
                    file = unquote_to_bytes(payload)
                    if kind.lower().rstrip().endswith("base64"):
                        file = base64.b64decode(file + b"==")
                    self._by_url[url] = Picture(len(self._by_url), file, display_size(file))
        return self._by_url[url]

    def copy(self, picture: Picture, scale: float) -> str:
        """A `data:` URL with about the pixels to show it at `scale`, or "" if it is damaged.

        More would not do, because resvg skips pixels when it shrinks a picture.
        """
        scale = min(scale * _OVERSAMPLING, picture.largest_scale)
        for known, url in picture.copies.items():
            if known / _OVERSAMPLING <= scale <= known * _OVERSAMPLING:
                return url
        picture.copies[scale] = ""
        width, height = (max(1, round(side * scale)) for side in picture.size)
        with self._damage_as_gap(), self._reduced_by(lambda size: max(size) / max(width, height)):
            frames = self._reading.embedded(picture.file, self._reading)
            frame = next(frames)
            picture.copies[scale] = as_data_url(_plain(frame, max(width, height)))
            picture.has_more_frames = frame.count > 1 or next(frames, None) is not None
        return picture.copies[scale]

    def frames(self, picture: Picture, box: Box = Place.box) -> Iterator[Frame]:
        """The picture on its own, or the part of it that `box` gives in fractions."""
        across, down = box[2] - box[0], box[3] - box[1]
        usual = self._reading.reduction
        with self._damage_as_gap():
            frames = self._reading.embedded(picture.file, self._reading)
            if across * down >= _NEARLY_ALL:
                yield from frames
                return
            with self._reduced_by(lambda size: usual(size) * min(across, down)):
                first = next(frames)
            yield from (_cropped(frame, box) for frame in chain([first], frames))

    def named_frames(self, picture: Picture, box: Box = Place.box) -> Iterator[Frame]:
        name = f"embedded picture {picture.number}"
        return (_renamed(frame, name) for frame in self.frames(picture, box))

    @contextmanager
    def _reduced_by(self, reduction: Callable[[Size], float]) -> Iterator[None]:
        usual, self._reading.reduction = self._reading.reduction, reduction
        try:
            yield
        finally:
            self._reading.reduction = usual

    @contextmanager
    def _damage_as_gap(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, ImageError) as error:
            if isinstance(error, ImageError) and error.reason.startswith("too_"):
                raise
            self._reading.has_gaps = True


def as_data_url(image: Image.Image, is_exact: bool = False) -> str:
    file, kind = io.BytesIO(), "png"
    if is_exact or image.mode == "RGBA" or image.width * image.height <= _LARGEST_LOSSLESS:
        image.save(file, "PNG", compress_level=1, icc_profile=None)
    else:
        kind = "jpeg"  # it takes a tenth of the time to write
        image.save(file, "JPEG", quality=95, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _plain(frame: Frame, longest_side: int) -> Image.Image:
    """Upright, in sRGB, and shrunk to `longest_side` if it is larger."""
    image = frame.image
    if (scale := longest_side / max(image.size)) < 1:
        width, height = (max(1, round(side * scale)) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
    plain = to_srgb(image.convert("RGB"), frame.profile)
    if image.mode == "RGBA" and (alpha := image.getchannel("A")).getextrema()[0] != 255:
        plain.putalpha(alpha)
    return upright(plain, frame.orientation)


def _renamed(frame: Frame, prefix: str) -> Frame:
    again = frame.decode_again
    return replace(
        frame,
        name=joined(prefix, frame.name),
        decode_again=again and (lambda reduction: _renamed(again(reduction), prefix)),
    )


def _cropped(frame: Frame, box: Box) -> Frame:
    image = upright(frame.image, frame.orientation)
    left, top, right, bottom = (edge * side for edge, side in zip(box, image.size * 2, strict=True))
    part = image.crop((floor(left), floor(top), ceil(right), ceil(bottom)))
    return Frame(
        part, frame.name, 1, frame.profile, frame.duration_ms, frame.count, place=frame.place
    )
