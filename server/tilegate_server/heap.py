"""How much memory a decoding process keeps between pictures."""

import ctypes
import time

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT_BLOCK = 8 * 2**20
_MOST_KEPT = 24 * 2**20
_LARGE_PICTURE_S = 0.05  # of processor time
_KEPT_FOR_PICTURES = 64


class Heap:
    """It keeps what a camera's JPEG needs, because fresh pages would add a third to its time."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
        self._libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT)
        self._spent = 0.0
        self._pictures = 0

    def after_picture(self) -> None:
        """Give back the rest after a larger one, and now and then what is no longer needed."""
        self._pictures += 1
        before, self._spent = self._spent, time.process_time()
        if self._spent > before + _LARGE_PICTURE_S or self._pictures % _KEPT_FOR_PICTURES == 0:
            self._libc.malloc_trim(0)
