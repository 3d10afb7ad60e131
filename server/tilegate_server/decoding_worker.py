"""A lane's worker: it decodes each pickled job on its input, until that closes."""

import ctypes
import os
import pickle
import sys
from contextlib import suppress

from tilegate.stages import Preprocess


def main() -> None:
    results = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a decoder prints is no result
    libc = ctypes.CDLL(None)
    with suppress(EOFError, BrokenPipeError):
        while True:
            job: tuple[Preprocess, bytes, float] = pickle.load(sys.stdin.buffer)
            stage, data, budget_ms = job
            pickle.dump(stage.decode(data, budget_ms), results)
            results.flush()
            del job, data
            libc.malloc_trim(0)  # or glibc keeps up to 120 MB after a few large GIFs


if __name__ == "__main__":
    main()
