"""Decoding a file as far as it shows."""

import numpy as np
from PIL import Image, ImageFile

from tilegate.imaging.frames import Reading

Pass = tuple[int, int, int, int]
"""Of an interlaced picture: its first column and row, and its steps across and down."""


def load(image: ImageFile.ImageFile, reading: Reading) -> bool:
    """Decode, keeping the rows that came before any fault. True if there was none.

    Pillow's switch for this, `LOAD_TRUNCATED_IMAGES`, would hold for the whole process.
    """
    try:
        image.load()
    except OSError as error:
        image.tile = []
        if image.im.getbbox(False) is None:
            raise
        # Where data is wrong and not just missing, another decoder may get further.
        reading.has_gaps |= "truncated" not in str(error).lower()
        return False
    return True


def fill_passes(image: Image.Image, passes: tuple[Pass, ...]) -> None:
    """Fill the pixels that interlacing never reached from their neighbours, as browsers do.

    `passes` leaves out the first, and the pixels not reached are zero.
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
