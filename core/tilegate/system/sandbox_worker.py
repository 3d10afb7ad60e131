"""A sandbox's process: it loads a program, confines itself, and runs jobs until its input closes.

It is run by path, so it imports nothing of tilegate. Its standard input is a socket, on which it
also replies. Arguments: the program's file, the limit on memory, and the folders to import from.
"""

import ctypes
import marshal
import resource
import signal
import struct
import sys
import time
from collections.abc import Callable
from importlib.machinery import SourceFileLoader

REQUEST = struct.Struct("<dQ")
"""The limit in seconds, and the length of the marshalled arguments that follow."""
REPLY = struct.Struct("<BdQ")
"""The status, the seconds used, and the length of the result that follows."""
DONE, FAILED, OUT_OF_MEMORY, MISSING_MODULE = range(4)

_LARGE_JOB_S = 0.05
_SHORTEST_TIMER_S = 1e-3
"""A timer of 0 would never go off."""

Job = Callable[..., bytes]


def main(program: str, memory_bytes: str, *path: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    sys.path += path
    job = _load(program)
    return_memory = getattr(ctypes.CDLL(None), "malloc_trim", None)
    with open(0, "rb") as requests, open(0, "wb", closefd=False) as replies:
        _confine(int(memory_bytes))
        while header := requests.read(REQUEST.size):
            seconds, length = REQUEST.unpack(header)
            start = time.process_time()
            status, result = _attempt(job, requests.read(length), seconds)
            used = time.process_time() - start
            replies.writelines((REPLY.pack(status, used, len(result)), result))
            replies.flush()
            del result
            if return_memory and used > _LARGE_JOB_S:
                return_memory(0)


def _load(program: str) -> Job | ModuleNotFoundError:
    module = sys.modules["program"] = type(sys)("program")
    try:
        SourceFileLoader("program", program).exec_module(module)
    except ModuleNotFoundError as error:
        return error
    job: Job = module.run
    return job


def _confine(memory_bytes: int) -> None:
    # With a limit of 0 descriptors, no file or socket can be opened, whatever a job asks for.
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS does not enforce it
        inherited = resource.getrlimit(resource.RLIMIT_AS)[1]
        if inherited != resource.RLIM_INFINITY:
            memory_bytes = min(memory_bytes, inherited)
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    # The default action ends the process, even inside a library that never returns to Python.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})


def _attempt(job: Job | ModuleNotFoundError, request: bytes, seconds: float) -> tuple[int, bytes]:
    if isinstance(job, ModuleNotFoundError):
        return MISSING_MODULE, (job.name or "").encode()
    signal.setitimer(signal.ITIMER_PROF, max(seconds, _SHORTEST_TIMER_S))
    try:
        return DONE, job(*marshal.loads(request))
    except BaseException as error:  # a Rust panic does not derive from `Exception`
        status = OUT_OF_MEMORY if isinstance(error, MemoryError) else FAILED
        return status, type(error).__name__.encode()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
