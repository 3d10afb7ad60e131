"""Running a decoder of untrusted files in warm processes that can open no file or socket."""

import atexit
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from tilegate.system import sandbox_worker
from tilegate.system.sandbox_worker import (
    DONE,
    FAILED,
    ITEM,
    MISSING_MODULE,
    RANGE,
    READ,
    REPLY,
    REQUEST,
)
from tilegate.system.threads import cores

_MOST_WORKERS = 8
_LONGEST_READ = 2**20
_SILENT_S = 60
"""A worker that does not answer this long after its processor time could be up has hung."""
_LEAN = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
"""By default these reserve address space for each core, which counts against the limit."""
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


class JobFailedError(Exception):
    """The program raised an exception, whose class this one names."""


class WorkerDiedError(Exception):
    """The worker ran out of memory, crashed, hung or was killed."""


class OutOfTimeError(WorkerDiedError):
    """The job used up its processor time."""


class _Clock(threading.local):
    seconds = 0.0


_in_workers = _Clock()


def thread_time() -> float:
    """As `time.thread_time`, plus the processor time of the jobs that this thread has run."""
    return time.thread_time() + _in_workers.seconds


class Sandbox:
    """A pool of workers for one program. It is safe to use from any thread, and after a fork.

    `program` is a Python file with a function `run` that returns bytes. It is run by path, without
    its package, and must import all that it needs at the top. Workers start on first use and end
    with this process. Make one `Sandbox` for each program, and keep it.
    """

    def __init__(self, program: Path, memory_bytes: int, workers: int | None = None) -> None:
        self._most_workers = workers or min(max(2, cores()), _MOST_WORKERS)
        self._arguments = (str(program), str(memory_bytes))
        self._workers: set[_Worker] = set()
        self._forget_workers()
        os.register_at_fork(after_in_child=self._forget_workers)
        atexit.register(self.close)

    def run(self, *arguments: Any, seconds: float) -> bytes:
        """The result of the program's `run`, given at most `seconds` of processor time.

        The arguments are built-in values. The result is plain bytes, because a decoder that was
        taken over could run code here through a pickle.
        """
        with self._worker() as worker:
            status, result = worker.ask(marshal.dumps((None, arguments)), seconds)
        return _checked(status, result)

    def stream(
        self, file: BinaryIO, *arguments: Any, seconds: float
    ) -> Generator[bytes, None, None]:
        """For a `run` that takes a file first, and yields bytes. Closing it ends the job."""
        size = file.seek(0, os.SEEK_END)
        with self._worker() as worker:
            status, result = worker.ask(marshal.dumps((size, arguments)), seconds)
            while status in (ITEM, READ):
                if status == ITEM:
                    yield result
                    status, result = worker.ask(None, seconds)
                else:
                    start, length = RANGE.unpack(result)
                    file.seek(min(start, size))
                    status, result = worker.ask(file.read(min(length, _LONGEST_READ)), seconds)
        _checked(status, result)

    @contextmanager
    def _worker(self) -> Iterator["_Worker"]:
        with self._turns:
            worker = self._take()
            try:
                yield worker
            except BaseException as error:
                self._stop(worker)
                if isinstance(error, WorkerDiedError | GeneratorExit):
                    self._idle.append(self._start())  # it warms up before the next job comes
                raise
            self._idle.append(worker)

    def close(self) -> None:
        """End the idle workers. A later job starts a new one."""
        while worker := self._take_idle():
            self._stop(worker)

    def _take(self) -> "_Worker":
        while worker := self._take_idle():
            if worker.process.poll() is None:
                return worker
            self._stop(worker)
        return self._start()

    def _take_idle(self) -> "_Worker | None":
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _start(self) -> "_Worker":
        worker = _Worker(self._arguments)
        self._workers.add(worker)
        return worker

    def _stop(self, worker: "_Worker") -> None:
        worker.channel.close()
        worker.process.kill()
        worker.process.wait()
        self._workers.discard(worker)

    def _forget_workers(self) -> None:
        """A forked child must neither use its parent's workers nor keep their channels open."""
        for worker in self._workers:
            worker.channel.close()
            worker.process.returncode = 0  # it is not this process's child to wait for
        self._workers = set()
        self._idle: list[_Worker] = []
        self._turns = threading.Semaphore(self._most_workers)


def _checked(status: int, result: bytes) -> bytes:
    if status == DONE:
        return result
    name = result.decode(errors="replace")
    if status == MISSING_MODULE:
        raise ModuleNotFoundError(name=name)
    raise JobFailedError(name) if status == FAILED else WorkerDiedError(name)


class _Worker:
    def __init__(self, arguments: tuple[str, str]) -> None:
        self._most_bytes = int(arguments[1])
        self.channel, theirs = socket.socketpair()
        # Without `site`, Python starts in a few milliseconds, so the worker is told our path.
        path = filter(os.path.isabs, map(str, sys.path))
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", sandbox_worker.__file__, *arguments, *path],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=_LEAN
                | {name: os.environ[name] for name in _LOADER_VARIABLES if name in os.environ},
            )

    def ask(self, request: bytes | None, seconds: float) -> tuple[int, bytes]:
        """Send the request, if there is one, and wait for the next reply."""
        try:
            self.channel.settimeout(seconds + _SILENT_S)
            if request is not None:
                header = REQUEST.pack(seconds, len(request))
                self.channel.sendall(header + request, socket.MSG_NOSIGNAL)
            status, used, length = REPLY.unpack(self._receive(REPLY.size))
            result = self._receive(length)
        except (OSError, EOFError) as error:
            self.process.kill()
            if self.process.wait() != -signal.SIGPROF:
                raise WorkerDiedError(f"exit status {self.process.returncode}") from error
            _in_workers.seconds += seconds
            raise OutOfTimeError from error
        _in_workers.seconds += used
        return status, result

    def _receive(self, length: int) -> bytes:
        if length > self._most_bytes:
            raise OSError("the reply is larger than the worker's memory")
        received = bytearray(length)
        rest = memoryview(received)
        while rest:
            if not (count := self.channel.recv_into(rest)):
                raise EOFError
            rest = rest[count:]
        return bytes(received)
