"""EXIF orientation."""

import struct
from contextlib import suppress

from PIL import Image

from tilegate.coverage import Box
from tilegate.imaging.frames import Size

_TAG = 0x0112
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_orientation(exif: bytes | None) -> int:
    """The orientation tag, or 1. Pillow's parser is avoided because other tags can break it."""
    tiff = (exif or b"").removeprefix(b"Exif\0\0")
    order = "<" if tiff.startswith(b"II") else ">"
    with suppress(struct.error):
        (start,) = struct.unpack_from(order + "I", tiff, 4)
        (count,) = struct.unpack_from(order + "H", tiff, start)
        for index in range(count):
            tag, kind, _, value = struct.unpack_from(order + "HHIH", tiff, start + 2 + 12 * index)
            if tag == _TAG and kind == 3 and value in _TRANSPOSES:
                return int(value)
    return 1


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TRANSPOSES[orientation]) if orientation in _TRANSPOSES else image


def mirrored(box: Box, extent: tuple[float, float], orientation: int) -> Box:
    """Mirror a box in a stored image along the axes that `upright` will flip."""
    left, top, right, bottom = box
    if orientation in (2, 3, 7, 8):
        left, right = extent[0] - right, extent[0] - left
    if orientation in (3, 4, 6, 7):
        top, bottom = extent[1] - bottom, extent[1] - top
    return left, top, right, bottom


def upright_size(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation >= 5 else size
