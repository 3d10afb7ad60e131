"""Telling from a file's header that it would take too long to decode just now."""

from math import inf

from tilegate.errors import ImageError
from tilegate.image_formats import sniff
from tilegate.system.sandbox import thread_time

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
        self._ends = thread_time() + milliseconds / 1000
        # For what no header shows, such as thousands of tiny frames.
        self._deadline = self._ends + milliseconds / 1000

    def check(self, pixels: int) -> None:
        """Call with the pixels of the whole file so far, before they are decoded."""
        if pixels > self._pixels or thread_time() > self._deadline:
            raise too_heavy()

    def seconds_left(self) -> float:
        """The processor time to give to a job in a sandbox, whose cost no header shows."""
        if (seconds := self._ends - thread_time()) <= 0:
            raise too_heavy()
        return seconds


def too_heavy() -> ImageError:
    return ImageError("the file takes too long to decode along with others", TOO_HEAVY)
