"""GIF. We parse the blocks ourselves, to count the frames before decoding any."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from PIL import Image, ImageFile

from tilegate.imaging import limits
from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Frame, Reading, Size, Timeline, frame_name
from tilegate.imaging.readers.canvas import Canvas, Disposal
from tilegate.imaging.readers.partial import fill_passes, load

_EXTENSION, _PICTURE, _TRAILER, _CONTROL = b"!,;\xf9"
_DISPOSALS = {2: Disposal.CLEAR, 3: Disposal.RESTORE, 4: Disposal.RESTORE}
_PASSES = ((0, 4, 1, 8), (0, 2, 1, 4), (0, 1, 1, 2))
_NO_CONTROL = bytes(4)


@dataclass(frozen=True)
class _Patch:
    at: tuple[int, int]
    size: Size
    interlaced: bool
    palette: bytes
    control: bytes
    """Flags, delay and transparent index."""
    data: memoryview
    """The code size, then the compressed blocks."""


class _PatchFile(ImageFile.ImageFile):
    """One patch's palette indices, for Pillow's LZW decoder."""

    def __init__(self, patch: _Patch) -> None:
        self._patch = patch
        super().__init__(io.BytesIO(patch.data[1:]))
        self.decodermaxblock = len(patch.data)

    def _open(self) -> None:
        self._mode, self._size = "P", self._patch.size
        options = (self._patch.data[0], self._patch.interlaced, -1)
        self.tile = [ImageFile._Tile("gif", (0, 0, *self.size), 0, options)]


def size(data: bytes) -> Size:
    return _screen(data, next(_patches(data), None))


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    patches = []
    for patch in _patches(data):
        patches.append(patch)
        limits.check_frames(len(patches))
    screen = _screen(data, patches[0] if patches else None)
    reading.admit(screen, len(patches))
    for patch in patches:
        if all(patch.size):
            reading.spend(max(0, limits.check_pixels(patch.size) - screen[0] * screen[1]))
    if not patches and screen == (1, 1):  # a tracking pixel with no image data
        yield Frame(Image.new("RGBA", screen))

    canvas, timeline = Canvas(screen), Timeline(len(patches))
    for index, patch in enumerate(patches):
        flags, delay, _ = struct.unpack("<BHB", patch.control)
        disposal = _DISPOSALS.get(flags >> 2 & 7, Disposal.KEEP)
        duration_ms = 10 * delay if delay > 1 else 100  # as browsers play them
        yield Frame(
            canvas.draw(_decode(patch, reading), patch.at, True, disposal),
            frame_name(index, len(patches)),
            duration_ms=duration_ms,
            count=len(patches),
            place=timeline.next_place(duration_ms),
        )


def _screen(data: bytes, first: _Patch | None) -> Size:
    """Browsers enlarge the screen to hold the first frame."""
    width, height = struct.unpack_from("<HH", data, 6)
    if first is None:
        return width, height
    return max(width, first.at[0] + first.size[0]), max(height, first.at[1] + first.size[1])


def _decode(patch: _Patch, reading: Reading) -> Image.Image:
    if not all(patch.size):
        return Image.new("RGBA", (1, 1))
    file = _PatchFile(patch)
    image: Image.Image = file
    if not load(file, reading, allow_blank=True):
        if patch.interlaced:
            fill_passes(image, _PASSES)
        elif reached := image.getbbox():
            image = image.crop((0, 0, image.width, reached[3]))
        else:
            return Image.new("RGBA", (1, 1))
    image.putpalette(patch.palette.ljust(768, b"\0"))
    if patch.control[0] & 1:
        image.info["transparency"] = patch.control[3]
    return eight_bit(image)


def _patches(data: bytes) -> Iterator[_Patch]:
    shared, at = _palette(data, 13, data[10])
    control, pieces = _NO_CONTROL, 0

    def after_blocks(at: int) -> int:
        nonlocal pieces
        while at < len(data) and data[at]:
            at += data[at] + 1
            pieces += 1
            limits.check_pieces(pieces)
        return at + 1

    while at + 11 < len(data) and data[at] != _TRAILER:
        pieces += 1
        limits.check_pieces(pieces)
        if data[at] == _PICTURE:
            x, y, width, height, flags = struct.unpack_from("<4HB", data, at + 1)
            own, start = _palette(data, at + 10, flags)
            if start >= len(data):
                return
            at = after_blocks(start + 1)
            blocks = memoryview(data)[start:at]
            yield _Patch((x, y), (width, height), bool(flags & 64), own or shared, control, blocks)
            control = _NO_CONTROL
        elif data[at] == _EXTENSION:
            if data[at + 1] == _CONTROL and data[at + 2] >= 4:
                control = data[at + 3 : at + 7]
            at = after_blocks(at + 2)
        else:
            at += 1


def _palette(data: bytes, at: int, flags: int) -> tuple[bytes, int]:
    """The colour table that the flags announce, if any, and where it ends."""
    end = at + (6 << (flags & 7) if flags & 128 else 0)
    return data[at:end], end
