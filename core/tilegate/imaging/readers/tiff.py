"""TIFF, page by page."""

from collections.abc import Iterator
from itertools import count

from PIL.TiffImagePlugin import TILELENGTH, TILEWIDTH, TiffImageFile

from tilegate.errors import ImageError
from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Frame, Reading, Size, frame_name
from tilegate.imaging.limits import MAX_PAGES, CountedFile, check_frames, check_pieces, check_pixels
from tilegate.imaging.readers.partial import load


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
            reading.has_gaps = True  # strips and pages lie in any order
        name = frame_name(index, pages, "page")
        yield Frame(eight_bit(image, profile), name, profile=profile, count=pages)


def _open(data: bytes) -> TiffImageFile:
    try:
        return TiffImageFile(CountedFile(data))
    except SyntaxError as error:
        if "unknown pixel mode" in str(error):
            raise ImageError(
                "the TIFF file's kind of sample cannot be read", "unsupported"
            ) from error
        raise


def _admit_pages(image: TiffImageFile, reading: Reading) -> int:
    """The number of pages, up to the first whose header cannot be read."""
    strips = 0
    for pages in count(1):
        check_frames(pages, MAX_PAGES)
        reading.admit(image.size)
        if TILEWIDTH in image.tag_v2:  # libtiff holds a whole tile, however small the page
            reading.spend(check_pixels((image.tag_v2[TILEWIDTH], image.tag_v2[TILELENGTH])))
        strips += len(image.tile)
        check_pieces(strips)
        try:
            image.seek(pages)
        except EOFError:
            break
        except (SyntaxError, OSError, ValueError, TypeError, KeyError):
            reading.has_gaps = True
            break
    return pages
