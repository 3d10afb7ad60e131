import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from gateway.traffic import eventually
from tilegate.system.sandbox import (
    JobFailedError,
    OutOfTimeError,
    Sandbox,
    WorkerDiedError,
    thread_time,
)

MEMORY = 256 * 2**20
PROGRAM = """
import os, socket, time

def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass

def run(expression):
    return str(eval(expression)).encode()
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    return tmp_path / "program.py"


@pytest.fixture
def sandbox(program):
    sandbox = Sandbox(program, MEMORY)
    yield sandbox
    sandbox.close()


def worker_of(sandbox):
    return int(sandbox.run("os.getpid()", seconds=1))


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("job", ["open(os.__file__)", "socket.socket()", "os.pipe()"])
def test_a_job_can_open_nothing_and_its_failure_keeps_the_worker(sandbox, job):
    worker = worker_of(sandbox)
    with pytest.raises(JobFailedError, match="OSError"):
        sandbox.run(job, seconds=1)
    assert worker_of(sandbox) == worker


def test_a_job_does_not_see_the_environment(sandbox, monkeypatch):
    monkeypatch.setenv("A_KEY", "1")
    assert sandbox.run("'A_KEY' in os.environ", seconds=1) == b"False"


def test_each_job_has_its_own_time_which_counts_for_the_calling_thread(sandbox):
    start = thread_time()
    for _ in range(4):
        sandbox.run("burn(0.04)", seconds=0.1)
    assert thread_time() - start >= 0.16


@pytest.mark.parametrize(
    ("job", "error"),
    [
        ("burn(100)", OutOfTimeError),
        ("os.abort()", WorkerDiedError),
        (f"len(bytes({MEMORY}))", WorkerDiedError),
    ],
)
def test_a_limit_or_a_crash_costs_one_job_and_leaks_nothing(sandbox, job, error):
    us = psutil.Process()
    worker_of(sandbox)
    descriptors, children = us.num_fds(), len(us.children())
    with pytest.raises(error) as caught:
        sandbox.run(job, seconds=0.05)
    assert caught.type is error
    assert sandbox.run("1 + 1", seconds=1) == b"2"
    assert us.num_fds() <= descriptors and len(us.children()) <= children


def test_a_worker_that_died_while_idle_costs_no_job(sandbox):
    worker = worker_of(sandbox)
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: has_ended(worker))
    assert worker_of(sandbox) != worker


def test_threads_get_their_own_answers_from_a_few_workers(sandbox):
    def ask(number):
        return sandbox.run(f"'{number} ' * 50_000 + str(os.getpid())", seconds=1).split()

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, range(32)))
    assert [int(answer[-2]) for answer in answers] == list(range(32))
    assert len({answer[-1] for answer in answers}) <= 8


def test_a_forked_child_has_its_own_worker(sandbox):
    worker, context = worker_of(sandbox), multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    child = context.Process(target=lambda: answers.put((worker_of(sandbox), sandbox.close())))
    child.start()
    child.join()
    assert child.exitcode == 0 and answers.get()[0] != worker == worker_of(sandbox)


def test_a_worker_ends_with_a_parent_that_is_killed(program):
    parent = f"""
import os, pathlib
from tilegate.system.sandbox import Sandbox
os.write(1, Sandbox(pathlib.Path({str(program)!r}), {MEMORY}).run("os.getpid()", seconds=1))
os.kill(os.getpid(), 9)"""
    worker = int(subprocess.run([sys.executable, "-c", parent], capture_output=True).stdout)
    eventually(lambda: has_ended(worker))


def test_a_library_that_is_not_installed_is_named(program, sandbox):
    program.write_text("import no_such_decoder")
    with pytest.raises(ModuleNotFoundError) as caught:
        sandbox.run(seconds=1)
    assert caught.value.name == "no_such_decoder"
