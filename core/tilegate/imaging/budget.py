"""Telling from a file's header that it would take too long to decode just now."""

import time
from math import inf

from tilegate.errors import ImageError
from tilegate.imaging.formats import sniff

TOO_HEAVY = "too_heavy"
"""The reason given for a file past its budget. With a larger budget, it can still be read."""

# Rough decoding costs on an AMD EPYC Zen 3. `Reading` counts the pixels.
_NS_PER_PIXEL = {"JPEG": 1.2, "BMP": 3, "SVG": 5, "WEBP": 30, "AVIF": 30, "HEIC": 30, "JXL": 30}
_USUAL_NS_PER_PIXEL = 8
_NS_PER_BYTE = 5


class Budget:
    def __init__(self, data: bytes = b"", milliseconds: float = inf) -> None:
        rate = _NS_PER_PIXEL.get(sniff(data) or "", _USUAL_NS_PER_PIXEL)
        self._pixels = (milliseconds * 1e6 - len(data) * _NS_PER_BYTE) / rate
        # For what no header shows, such as thousands of tiny frames.
        self._deadline = time.thread_time() + 2 * milliseconds / 1000

    def check(self, pixels: int) -> None:
        """Call with the pixels of the whole file so far, before they are decoded."""
        if pixels > self._pixels or time.thread_time() > self._deadline:
            raise ImageError("the file takes too long to decode along with others", TOO_HEAVY)
