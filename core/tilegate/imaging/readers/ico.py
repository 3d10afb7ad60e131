"""Icons and cursors. A viewer may show any of the sizes in the file, so all are read."""

import struct
from collections.abc import Iterator
from dataclasses import replace

from PIL.IcoImagePlugin import IcoFile

from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Frame, Reading, Size, frame_name, joined
from tilegate.imaging.limits import CountedFile
from tilegate.imaging.readers import png
from tilegate.imaging.readers.bmp import opaque_if_unset

_BITMAP_WORK = 40
"""The work charged per pixel, since a bitmap may be run-length coded."""


def size(data: bytes) -> Size:
    return _open(data).entry[0].dim


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    end = max(entry.offset + entry.size for entry in _open(data).entry)
    icon = _open(data.ljust(min(end, 2 * len(data)), b"\0"))  # in case it is cut short
    count = len(icon.entry)
    # The largest comes first, and of those the one with the most colours.
    icon.entry.sort(key=lambda entry: (entry.square, entry.bpp), reverse=True)
    for index, entry in enumerate(icon.entry):
        name = frame_name(index, count, "icon")
        if data.startswith(png.SIGNATURE, entry.offset):
            reading.spend(len(data) * _BITMAP_WORK // 4)  # every entry may point to one long file
            for frame in png.frames(data[entry.offset :], reading):
                yield replace(frame, name=joined(name, frame.name))
            continue
        width, both_heights, _, bits = struct.unpack_from("<IIHH", data, entry.offset + 4)
        reading.admit((width, both_heights))
        reading.spend(width * both_heights * _BITMAP_WORK)
        icon.entry[index] = entry._replace(bpp=bits)  # in a cursor, that field is the hot spot
        yield Frame(opaque_if_unset(eight_bit(icon.frame(index))), name, count=count)


def _open(data: bytes) -> IcoFile:
    return IcoFile(CountedFile(b"\0\0\1\0" + data[4:]))
