"""Decoding as much of a truncated or damaged file as a browser would show."""

import numpy as np
from PIL import Image, ImageFile

from tilegate.imaging.frames import Reading

Pass = tuple[int, int, int, int]
"""One pass of an interlaced image: its first column and row, and its steps across and down."""


def load(image: ImageFile.ImageFile, reading: Reading, allow_blank: bool = False) -> bool:
    """Decode `image`, keeping the rows before any error. Return whether there was no error.

    The error is raised if nothing was decoded, unless `allow_blank`. Pillow's own switch for this,
    `LOAD_TRUNCATED_IMAGES`, would affect the whole process.
    """
    assert image.fp is not None
    read = getattr(image, "load_read", image.fp.read)
    pixels_at_end = None  # set if the decoder asks for more data than there is

    def load_read(size: int) -> bytes:
        nonlocal pixels_at_end
        data: bytes = read(size)
        pixels_at_end = None if data else image.im
        return data

    vars(image)["load_read"] = load_read  # Pillow's hook for feeding the decoder
    try:
        image.load()
    except OSError:
        image.tile = []
        if pixels_at_end is not None:
            image.im = pixels_at_end  # Pillow 13.1 discards the pixels of a truncated file
        if not allow_blank and image.im.getbbox(False) is None:
            raise
        # If the data is corrupt and not just truncated, a browser's decoder may get further.
        reading.has_gaps |= pixels_at_end is None
        return False
    finally:
        del vars(image)["load_read"]  # it refers to `image`, which would delay freeing the pixels
    return True


def fill_passes(image: Image.Image, passes: tuple[Pass, ...]) -> None:
    """Fill the pixels that interlacing never reached from their neighbours, as browsers do.

    `passes` lists all passes but the first. Pixels that were not decoded must be zero.
    """
    pixels = np.array(image)
    for x, y, across, down in reversed(passes):
        if pixels[y::down, x::across].any():
            passes = passes[passes.index((x, y, across, down)) :]
            break
    for x, y, across, down in passes:
        rows = pixels[y::down, x::across]
        if rows.size:
            reached = len(np.trim_zeros(rows.any(axis=tuple(range(1, rows.ndim))), "b"))
            rows[reached:] = pixels[::down, ::across][reached : len(rows), : rows.shape[1]]
    image.frombytes(pixels.tobytes(), "raw", "1;8" if image.mode == "1" else image.mode)
