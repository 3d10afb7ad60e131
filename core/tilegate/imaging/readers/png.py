"""PNG and APNG. Each frame goes to Pillow as a plain PNG of its own."""

import io
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from tilegate.coverage import Place
from tilegate.imaging import limits
from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Frame, Reading, Size, Timeline, frame_name, joined
from tilegate.imaging.orientation import read_orientation, upright_size
from tilegate.imaging.readers.canvas import Canvas, Disposal
from tilegate.imaging.readers.partial import fill_passes, load

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_ADAM7 = ((4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_DISPOSALS = {1: Disposal.CLEAR, 2: Disposal.RESTORE}
_HEADER_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"gAMA", b"sRGB", b"iCCP", b"cICP", b"eXIf", b"acTL")
_PALETTED = 3
_KEY_BYTES = {0: 2, 2: 6}
"""The length of a `tRNS` colour key, by colour type."""


@dataclass(frozen=True)
class _Patch:
    size: Size
    at: tuple[int, int] = (0, 0)
    duration_ms: float = 0
    disposal: Disposal = Disposal.KEEP
    blend: bool = False
    data: list[memoryview] = field(default_factory=list)


class _File:
    def __init__(self, data: bytes) -> None:
        self.headers: dict[bytes, bytes] = {}
        self.size: Size = struct.unpack_from(">II", data, 16)
        self.still = _Patch(self.size)
        self.patches: list[_Patch] = []
        if data[12:16] != b"IHDR" or zlib.crc32(data[12:29]) != int.from_bytes(data[29:33]):
            raise ValueError("bad header")
        for kind, body, checksum in limits.counted(_chunks(data)):
            if kind == b"IDAT":
                if self.patches and not self.still.data:
                    self.patches[-1] = replace(self.patches[-1], data=self.still.data)
                self.still.data.append(body)
            elif kind == b"fdAT" and self.patches:
                self.patches[-1].data.append(body[4:])
            elif kind == b"fcTL" and b"acTL" in self.headers and len(body) == 26:
                self.patches.append(_patch(body))
                limits.check_frames(len(self.patches))
            elif kind == b"tRNS" and data[25] == _PALETTED and b"PLTE" not in self.headers:
                continue  # browsers ignore it here, so it must not hide the picture from us
            elif (
                kind in _HEADER_CHUNKS
                and not self.still.data
                and zlib.crc32(body, zlib.crc32(kind)) == checksum
            ):
                self.headers.setdefault(kind, bytes(body))
        self.orientation = read_orientation(self.headers.get(b"eXIf"))

    def profile(self) -> bytes | None:
        packed = self.headers.get(b"iCCP", b"").partition(b"\0")[2][1:]
        try:
            return zlib.decompressobj().decompress(packed, limits.MAX_PROFILE_BYTES + 1)
        except zlib.error:
            return None

    def gamma_table(self) -> list[int] | None:
        """A look-up table from stored to displayed levels, or None if gamma changes nothing."""
        gamma = int.from_bytes(self.headers.get(b"gAMA", b"")[:4]) / 100_000
        overruled = self.headers.keys() & {b"sRGB", b"iCCP", b"cICP"}
        if not gamma or overruled or abs(gamma * 2.2 - 1) < 0.05:
            return None
        lights = [(level / 255) ** (1 / gamma) for level in range(256)]
        return [
            round(255 * min(12.92 * x, max(0.04, 1.055 * x ** (1 / 2.4) - 0.055))) for x in lights
        ]

    def decode(self, patch: _Patch, reading: Reading) -> Image.Image:
        layout = self.headers[b"IHDR"][8:]
        depth, colour_type, _, _, interlaced = layout
        key = self.headers.get(b"tRNS", b"")
        chunks = {b"IHDR": struct.pack(">II", *patch.size) + layout}
        if colour_type == _PALETTED:
            # If `tRNS` is longer than the palette, Chromium applies it and libpng ignores it.
            reading.has_gaps |= 3 * len(key) > len(self.headers[b"PLTE"])
            chunks |= {b"PLTE": self.headers[b"PLTE"]} | ({b"tRNS": key[:256]} if key else {})
        head = [SIGNATURE, *(_chunk(kind, body) for kind, body in chunks.items())]
        length = struct.pack(">I", sum(map(len, patch.data)))
        image = PngImageFile(io.BytesIO(b"".join((*head, length, b"IDAT", *patch.data, _TAIL))))
        image.decodermaxblock = 2**20
        if not load(image, reading) and interlaced:
            fill_passes(image, _ADAM7)
        if len(key) == _KEY_BYTES.get(colour_type):
            image.info["transparency"] = _transparent_colour(key, depth)
        return eight_bit(image)


def size(data: bytes) -> Size:
    file = _File(data)
    return upright_size(file.size, file.orientation)


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    file = _File(data)
    patches = [patch for patch in file.patches if any(patch.data)]
    # Viewers without APNG support show the still image, which need not be one of the frames.
    has_own_still = not patches or patches[0].data is not file.still.data
    count = len(patches) + has_own_still
    table = file.gamma_table()
    reading.admit(file.size, max(len(patches), 1))
    if table:
        reading.spend(file.size[0] * file.size[1] * count)
    profile = file.profile()

    def renderings(
        image: Image.Image, name: str, duration_ms: float, place: Place
    ) -> Iterator[Frame]:
        frame = Frame(image, name, file.orientation, profile, duration_ms, count, place=place)
        if table:
            # Browsers apply gamma and many other programs do not, which can hide a second picture.
            alpha = list(range(256)) if image.mode == "RGBA" else []
            yield replace(frame, image=image.point(table * 3 + alpha))
            frame = replace(frame, name=joined(name, "without gamma"))
        yield frame

    canvas, timeline = Canvas(file.size), Timeline(count)
    for index, patch in enumerate(patches):
        if any(
            at + span > side for at, span, side in zip(patch.at, patch.size, file.size, strict=True)
        ):
            reading.has_gaps = True
            break
        try:
            image = canvas.draw(file.decode(patch, reading), patch.at, patch.blend, patch.disposal)
        except (OSError, SyntaxError):
            reading.has_gaps |= patch is not patches[-1]
            break
        place = timeline.next_place(patch.duration_ms)
        yield from renderings(image, frame_name(index, count), patch.duration_ms, place)
    if has_own_still:
        name = "still picture" if patches else ""
        yield from renderings(file.decode(file.still, reading), name, 0, Place())


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview, int]]:
    """Each chunk's type, body and checksum. The last body may be cut short."""
    view, at = memoryview(data), len(SIGNATURE)
    while at + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"IEND":
            return
        at += 12 + length
        yield kind, view[at - 4 - length : at - 4], int.from_bytes(data[at - 4 : at])


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


_TAIL = bytes(4) + _chunk(b"IEND", b"")  # Pillow does not check the pixels' checksum


def _patch(control: memoryview) -> _Patch:
    _, width, height, x, y, ticks, rate, disposal, blend = struct.unpack(">5I2H2B", control)
    duration_ms = 1000 * ticks / (rate or 100)
    return _Patch(
        (width, height), (x, y), duration_ms, _DISPOSALS.get(disposal, Disposal.KEEP), blend == 1
    )


def _transparent_colour(key: bytes, depth: int) -> int | tuple[int, ...]:
    """The colour key on Pillow's scale: 16 bits for 16-bit grey, and otherwise 8."""
    values: tuple[int, ...] = struct.unpack(f">{len(key) // 2}H", key)
    if len(values) == 3:
        return tuple(value >> 8 if depth == 16 else value & 255 for value in values)
    top = (1 << depth) - 1
    return values[0] if depth == 16 else (values[0] & top) * 255 // top
