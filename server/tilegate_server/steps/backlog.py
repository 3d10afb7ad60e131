"""How many decoded images still wait for the model.

Under overload, `preprocess` uses this to refuse requests before it decodes them. Triton's own
limit, on the backbone's queue, would refuse them afterwards, and decoding would starve the model.
"""

import os
import time
from collections import deque

import numpy as np

from tilegate_server import BACKLOG_VARIABLE

_TRICKLE_S = 0.25
"""One request passes this often in any case. Its verdict clears those that were cancelled."""


class Backlog:
    """Requests reach `threshold` in the order of their decoding, so one shared time says which of
    them are done. Without a supervisor there is nowhere to share it, and nothing is refused here.
    """

    def __init__(self) -> None:
        file = os.environ.get(BACKLOG_VARIABLE)
        self._judged_until = np.asarray(np.memmap(file, np.float64, "r+")) if file else None
        self._decoded = deque[float]()

    def decoded(self, when: float, images: int) -> None:
        if self._judged_until is not None:
            self._decoded.extend([when] * images)

    def judged(self, decoded_at: float) -> None:
        if self._judged_until is not None:
            self._judged_until[0] = decoded_at

    def exceeds(self, images: int) -> bool:
        """Counts only what this process decoded."""
        if self._judged_until is None:
            return False
        until = float(self._judged_until[0])
        while self._decoded and self._decoded[0] <= until:
            self._decoded.popleft()
        return len(self._decoded) > images and time.monotonic() < self._decoded[-1] + _TRICKLE_S
