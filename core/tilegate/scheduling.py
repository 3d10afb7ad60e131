"""How the steps of a pipeline wait for each other."""

import os
from contextlib import suppress

DEFAULT_QUEUE = 64
"""How many requests may wait at a step before the next is refused."""


def never_preempt() -> None:
    """This thread, and all that it starts, will let the thread that wakes them keep its core."""
    with suppress(OSError):  # some sandboxes refuse, which costs only time
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
