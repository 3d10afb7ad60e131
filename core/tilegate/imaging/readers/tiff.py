"""TIFF, page by page."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from PIL.TiffImagePlugin import TILELENGTH, TILEWIDTH, TiffImageFile

from tilegate.errors import ImageError
from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Frame, Reading, Size, frame_name, page_place
from tilegate.imaging.limits import MAX_PAGES, CountedFile, check_frames, check_pieces, check_pixels
from tilegate.imaging.readers.partial import load

_BLOB_TYPES = (1, 2, 7)
_OFFSET_TAGS = (273, 324)
_DIRECTORY_TAGS = (34665, 34853, 40965)
_BYTES_IN_A_PIECE = 512


def size(data: bytes) -> Size:
    return _open(data).size


def frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    image = _open(data)
    pages = _admit_pages(image, reading)
    image = _open(data)
    for index in range(pages):
        image.seek(index)
        profile = image.info.get("icc_profile")
        profile = profile if isinstance(profile, bytes) else None
        if not load(image, reading):  # which also turns the page upright
            reading.has_gaps = True  # even if only truncated: strips can be stored in any order
        name, place = frame_name(index, pages, "page"), page_place(index, pages)
        yield Frame(eight_bit(image, profile), name, profile=profile, count=pages, place=place)


def _open(data: bytes) -> TiffImageFile:
    _check_directories(data)
    try:
        return TiffImageFile(CountedFile(data))
    except SyntaxError as error:
        # Pillow looks up the tuple of tags that describe a sample in its table of modes.
        if isinstance(error.__cause__, KeyError) and isinstance(error.__cause__.args[0], tuple):
            message = "the TIFF file's kind of sample cannot be read"
            raise ImageError(message, "unsupported") from error
        raise


def _admit_pages(image: TiffImageFile, reading: Reading) -> int:
    """The number of pages, up to the first whose header cannot be read."""
    for pages in count(1):
        reading.admit(image.size)
        if TILEWIDTH in image.tag_v2:  # libtiff holds a whole tile, however small the page
            reading.spend(check_pixels((image.tag_v2[TILEWIDTH], image.tag_v2[TILELENGTH])))
        try:
            image.seek(pages)
        except EOFError:
            break
        except (SyntaxError, OSError, ValueError, TypeError, KeyError):
            reading.has_gaps = True
            break
    return pages


def _check_directories(data: bytes) -> None:
    """Pillow copies every tag and makes an object of every number, so we count them first."""
    order = "<" if data.startswith(b"II") else ">"
    is_big = b"+" in data[2:4]
    offset, length = (struct.Struct(order + code) for code in ("QQ" if is_big else "IH"))
    entry = struct.Struct(order + ("HHQQ" if is_big else "HHII"))
    waiting = [(offset.unpack_from(data, offset.size)[0], True)]
    seen, pages, pieces = {0}, 0, 0
    while waiting:
        at, is_page = waiting.pop()
        if at in seen or at >= len(data):
            continue
        seen.add(at)
        pages += is_page
        check_frames(pages, MAX_PAGES)
        with suppress(struct.error):  # Pillow decides what to make of a file that is cut short
            start = at + length.size
            end = start + length.unpack_from(data, at)[0] * entry.size
            for at in range(start, end, entry.size):
                tag, kind, values, value = entry.unpack_from(data, at)
                is_blob = kind in _BLOB_TYPES and tag not in _OFFSET_TAGS
                pieces += 4 + min(values, len(data)) // (_BYTES_IN_A_PIECE if is_blob else 1)
                check_pieces(pieces)
                if tag in _DIRECTORY_TAGS:
                    waiting.append((value, False))
            if is_page:
                waiting.append((offset.unpack_from(data, end)[0], True))
