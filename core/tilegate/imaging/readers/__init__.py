"""One module for each format, with `size(data)` and `frames(data, reading)`.

They use Pillow's plug-in classes directly, so no other plug-in ever sees the bytes, and they change
none of Pillow's global settings.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Protocol, cast

from PIL import Image

from tilegate.errors import ImageError
from tilegate.image_formats import sniff
from tilegate.imaging.frames import Frame, Reading, Size
from tilegate.imaging.limits import check_bytes

_EXTRAS = {
    "pillow_heif": "heic",
    "pillow_jxl": "jxl",
    **dict.fromkeys(("resvg_py", "cssselect2", "tinycss2"), "cpu"),
}


class Reader(Protocol):
    def size(self, data: bytes) -> Size: ...
    def frames(self, data: bytes, reading: Reading) -> Iterator[Frame]: ...


def display_size(data: bytes) -> Size:
    """The width and height at which a browser lays the picture out, from headers alone.

    Raises `ImageError`. The limits on pixels do not apply, so the size can be huge.
    """
    with _reader(data) as reader:
        width, height = reader.size(data)
        if min(width, height) <= 0:
            raise ValueError("no area")
        return width, height


def read_frames(data: bytes, reading: Reading) -> Iterator[Frame]:
    """At least one frame, or an `ImageError`. Damage after the first frame sets `has_gaps`."""
    check_bytes(len(data))
    count = 0
    try:
        with _reader(data) as reader:
            for frame in reader.frames(data, reading):
                count += 1
                yield frame
            if not count:
                raise ValueError("no frames")
    except ImageError as error:
        if not count or error.reason not in ("damaged", "unsupported"):
            raise
        reading.has_gaps = True


@contextmanager
def _reader(data: bytes) -> Iterator[Reader]:
    name = sniff(data)
    if name is None:
        raise ImageError("the bytes are not an image in a known format", "not_an_image")
    try:
        yield _load(name)
    except ImageError:
        raise
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get((error.name or "").partition(".")[0], "all")
        message = f"reading {name} needs the '{extra}' extra: tilegate[{extra}]"
        raise ImageError(message, "missing_extra") from error
    except Image.DecompressionBombError as error:
        message = "the picture is past the limit that this program set for Pillow"
        raise ImageError(message, "too_many_pixels") from error
    except MemoryError:
        raise
    except BaseException as error:
        # Decoders raise many exception types, some with memory addresses in the message, and a
        # Rust panic does not derive from `Exception`.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise ImageError(f"the {name} file is damaged", "damaged") from error


@cache
def _load(name: str) -> Reader:
    """Import a reader on first use, so that formats which never occur cost nothing."""
    return cast(Reader, import_module(f"{__name__}.{name.lower()}"))
