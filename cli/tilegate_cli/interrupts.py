"""Making Ctrl-C end a command whose threads may each be minutes into a video."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SHOW_CURSOR = b"\x1b[?25h\n"
_INTERRUPTED = 128 + signal.SIGINT


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """`KeyboardInterrupt` would wait for the threads. Nothing is cleaned up, so write no file."""
    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not is_ours or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, _exit)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _exit(*_: object) -> None:
    if sys.__stderr__ and sys.__stderr__.isatty():
        os.write(sys.__stderr__.fileno(), _SHOW_CURSOR)  # the progress bars had hidden it
    os._exit(_INTERRUPTED)
