"""A sandbox's process: it loads a program, confines itself, and runs jobs until its input closes.

It is run by path, so it imports nothing of tilegate. Its standard input is a socket, on which it
also replies. Arguments: the program's file, the limit on memory, and the folders to import from.
"""

import ctypes
import io
import marshal
import resource
import signal
import struct
import sys
import time
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from typing import Any

REQUEST = struct.Struct("<dQ")
"""The limit in seconds, and the length of the marshalled arguments that follow."""
REPLY = struct.Struct("<BdQ")
"""The status, the seconds used, and the length of the result that follows."""
DONE, FAILED, OUT_OF_MEMORY, MISSING_MODULE, ITEM, READ = range(6)
"""After the last two, the job goes on."""
RANGE = struct.Struct("<QQ")
"""The start and length of what `READ` asks for. The bytes come back as a request."""

_LARGE_JOB_S = 0.05
_SHORTEST_TIMER_S = 1e-3
"""A timer of 0 would never go off."""

_READ_BYTES = 2**18

Job = Callable[..., Any]


class _Channel:
    def __init__(self, requests: io.BufferedReader, replies: io.BufferedWriter) -> None:
        self._requests, self._replies = requests, replies

    def receive(self) -> tuple[float, bytes]:
        if not (header := self._requests.read(REQUEST.size)):
            sys.exit()
        seconds, length = REQUEST.unpack(header)
        return seconds, self._requests.read(length)

    def send(self, status: int, result: bytes, used: float = 0) -> None:
        self._replies.writelines((REPLY.pack(status, used, len(result)), result))
        self._replies.flush()


class _ParentsFile(io.RawIOBase):
    """The one file that a job can read. The parent does the reading."""

    def __init__(self, channel: _Channel, size: int) -> None:
        self._channel, self._size, self._position = channel, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        self._channel.send(READ, RANGE.pack(self._position, min(len(buffer), _READ_BYTES)))
        data = self._channel.receive()[1]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def main(program: str, memory_bytes: str, *path: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    sys.path += path
    job = _load(program)
    return_memory = getattr(ctypes.CDLL(None), "malloc_trim", None)
    with open(0, "rb") as requests, open(0, "wb", closefd=False) as replies:
        _confine(int(memory_bytes))
        channel = _Channel(requests, replies)
        while True:
            seconds, request = channel.receive()
            start = time.process_time()
            status, result = _attempt(job, request, seconds, channel)
            used = time.process_time() - start
            channel.send(status, result, used)
            del request, result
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


def _attempt(
    job: Job | ModuleNotFoundError, request: bytes, seconds: float, channel: _Channel
) -> tuple[int, bytes]:
    if isinstance(job, ModuleNotFoundError):
        return MISSING_MODULE, (job.name or "").encode()
    signal.setitimer(signal.ITIMER_PROF, max(seconds, _SHORTEST_TIMER_S))
    try:
        file_size, arguments = marshal.loads(request)
        if file_size is None:
            return DONE, job(*arguments)
        file = io.BufferedReader(_ParentsFile(channel, file_size), _READ_BYTES)
        for item in job(file, *arguments):
            channel.send(ITEM, item)
        return DONE, b""
    except BaseException as error:  # a Rust panic does not derive from `Exception`
        status = OUT_OF_MEMORY if isinstance(error, MemoryError) else FAILED
        return status, type(error).__name__.encode()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
