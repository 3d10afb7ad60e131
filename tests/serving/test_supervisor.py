import os
import re
import shutil
import signal
import socket
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from harness import (
    BackgroundServer,
    export_mil,
    in_namespaces,
    noise_animation,
    noise_jpeg,
    tilegate,
)
from tilegate import Moderator, TilegateError, Verdict
from tilegate.bundle import Bundle
from tilegate.bundle.writing import seal
from tilegate.decision.categories import DEFAULT_CATEGORIES
from tilegate.errors import OverloadedError
from tilegate_client import Client

IMAGE = noise_jpeg(0)


def processes(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def step_process(server, step):
    return next(p for p in processes(server) if p.cmdline()[-2].startswith(step))


def shared_memory(server):
    return list(Path("/dev/shm").glob(f"tilegate_{server.process.pid}_*"))


def is_running(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def fetch(url):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()


def counter(server, name):
    values = re.findall(rf"^{name}\S* (\S+)$", fetch(server.metrics_url), re.MULTILINE)
    return sum(map(float, values))


@contextmanager
def traffic(server, clients=2):
    """Yields the list to which steady callers add their outcomes."""
    outcomes, done = [], threading.Event()

    def call():
        while not done.wait(0.02):
            outcomes.extend(client.classify_many([IMAGE]))

    with Client(server.address) as client, ThreadPoolExecutor(clients) as pool:
        client.probe()
        callers = [pool.submit(call) for _ in range(clients)]
        try:
            yield outcomes
        finally:
            done.set()
        for caller in callers:
            caller.result()


def wait_for_verdict(outcomes):
    seen, deadline = len(outcomes), time.monotonic() + 120
    while not any(isinstance(outcome, Verdict) for outcome in outcomes[seen:]):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_finishes_the_requests_under_way_and_leaves_nothing(mil_bundle, number):
    with BackgroundServer(mil_bundle) as server, Client(server.address, concurrency=12) as client:
        started = processes(server)
        assert shared_memory(server)
        listening = [c.laddr.ip for p in started for c in p.net_connections() if not c.raddr]
        assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
        workspace = re.search(r"--model-repository=(\S+)", " ".join(started[0].cmdline()))[1]

        slow = noise_animation(*range(12))
        decoded = counter(server, 'nv_inference_count{model="preprocess"')
        with ThreadPoolExecutor() as pool:
            # Too large to be joined, so that the requests can be counted.
            outcomes = pool.submit(client.classify_many, [slow + bytes(2**19)] * 12)
            while counter(server, 'nv_inference_count{model="preprocess"') < decoded + 12:
                time.sleep(0.05)
            server.process.send_signal(number)
            assert not outcomes.done()
            assert [o for o in outcomes.result() if not isinstance(o, Verdict)] == []
        assert server.process.wait(60) == 0
    assert not any(map(is_running, started))
    assert not shared_memory(server)
    assert not Path(workspace).exists()


def test_the_next_server_removes_what_a_killed_one_left(colour_bundle):
    with BackgroundServer(colour_bundle) as server:
        started = processes(server)
        models = re.search(r"--model-repository=(\S+)", " ".join(started[0].cmdline()))[1]
        everything = [psutil.Process(server.process.pid), *started]
        for harm in (psutil.Process.suspend, psutil.Process.kill):  # so that none can clean up
            for process in everything:
                harm(process)
    assert Path(models).exists() and shared_memory(server)
    with BackgroundServer(colour_bundle):
        assert not Path(models).parent.exists() and not shared_memory(server)


def test_a_killed_or_hung_step_is_replaced_and_nothing_is_allowed_unjudged(mil_bundle):
    with BackgroundServer(mil_bundle, "--hang-seconds=6") as server, traffic(server) as outcomes:
        regions = len(shared_memory(server))
        for harm, cause in (
            (lambda: step_process(server, "backbone").kill(), "died"),
            (lambda: step_process(server, "preprocess").suspend(), "steps is stopped"),
            (lambda: processes(server)[0].suspend(), "nothing for"),
        ):
            before, logged = processes(server), len(server.log)
            harm()
            server.wait_for(f"^Restarting Triton: .*{cause}", logged)
            server.wait_for("^Serving", logged)
            wait_for_verdict(outcomes)
            assert not any(map(is_running, before))
            assert len(shared_memory(server)) == regions
        assert counter(server, "tilegate_restarts_total") == 3
        assert fetch(server.metrics_url.replace("metrics", "health")) == "OK\n"
    with Moderator(mil_bundle) as moderator:
        expected = moderator.classify(IMAGE)
    assert all(o == expected or isinstance(o, TilegateError) for o in outcomes)


def test_replacements_drop_no_request_and_a_bad_one_changes_nothing(mil_bundle, tmp_path):
    bundle = shutil.copytree(mil_bundle, tmp_path / "bundle")
    (policy := tmp_path / "policy.toml").write_text("")
    with BackgroundServer(bundle, "--policy", policy) as server:
        with traffic(server) as outcomes:
            policy.write_text("block_risc = 0")
            assert "unknown key 'block_risc'" in server.reload()

            policy.write_text("block_risk = 0")
            (bundle / "backbone.onnx").write_bytes(b"passes its hash, and is no graph")
            seal(bundle, Bundle.open(bundle, verify=False).manifest)
            assert server.reload().startswith("Not replaced")
            wait_for_verdict(outcomes)
            assert len({outcome.model for outcome in outcomes}) == 1

            count = len(processes(server))
            export_mil(bundle, grid=2, categories=DEFAULT_CATEGORIES[1:4])  # other shapes too
            assert server.reload().startswith("Replaced")
            wait_for_verdict(outcomes)
        assert all(isinstance(outcome, Verdict) for outcome in outcomes)
        assert (len(outcomes[-1].scores), outcomes[-1].action) == (3, "block")
        assert len(processes(server)) == count
        assert counter(server, "tilegate_verdicts_total") == len(outcomes)


def test_a_full_queue_refuses_at_once_and_the_client_retries_only_that(mil_bundle):
    with BackgroundServer(mil_bundle, "--queue=1") as server:
        with Client(server.address, concurrency=24, retry_overload=False) as client:
            kinds = {type(outcome) for outcome in client.classify_many([IMAGE] * 48)}
        assert kinds == {Verdict, OverloadedError}
        with Client(server.address, concurrency=8, timeout_s=120) as client:
            *verdicts, bad = client.classify_many([IMAGE] * 16 + [b"no image"])
        assert {type(verdict) for verdict in verdicts} == {Verdict}
        assert counter(server, f'tilegate_errors_total{{reason="{bad.reason}"}}') == 1


def test_no_thread_of_triton_preempts_its_waker(mil_server):
    """Without this, one of two requests that arrive together often waits for half a second."""
    tritons = [p for p in psutil.Process().children(recursive=True) if p.name() == "tritonserver"]
    threads = [thread.id for triton in tritons for thread in triton.threads()]
    assert set(map(os.sched_getscheduler, threads)) == {os.SCHED_BATCH}


def test_the_decoding_steps_get_the_settings_that_make_glibc_return_memory(mil_server):
    children = psutil.Process().children(recursive=True)
    steps = [p for p in children if p.name().startswith("triton_python")]
    assert {step.environ().get("MALLOC_MMAP_THRESHOLD_") for step in steps} == {str(2 * 2**20)}


def test_a_failed_start_names_its_cause(colour_bundle, tmp_path):
    bundle = shutil.copytree(colour_bundle, tmp_path / "bundle")
    (bundle / "attention_pooling.onnx").write_bytes(b"passes its hash, and is no graph")
    seal(bundle, Bundle.open(bundle, verify=False).manifest)
    result = tilegate("serve", "--model", bundle, "--port=0", "--metrics-port=0", timeout=120)
    assert result.returncode == 2
    assert re.match(
        r"error: Triton did not start: .*INVALID_PROTOBUF", result.stderr.splitlines()[-1]
    )


ON_A_FULL_DISK = """
import contextlib, os, subprocess, sys
from tilegate_benchmarks.server_process import BackgroundServer
from tilegate_client import Client
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "small", os.environ["TMPDIR"]], check=True)
with BackgroundServer(sys.argv[1]) as server, Client(server.address) as client:
    with contextlib.suppress(OSError), open(os.environ["TMPDIR"] + "/filler", "wb", 0) as file:
        while True:
            file.write(bytes(1024))
    photo = open(sys.argv[2], "rb").read()
    print(*(client.classify_many([data])[0].reason for data in (photo[:40], b"text", photo)))
    assert not [line for line in server.log if line.startswith("Restarting")]
"""


def test_a_damaged_image_kills_no_step_when_the_disk_is_full(colour_bundle, samples, tmp_path):
    arguments = ["-c", ON_A_FULL_DISK, colour_bundle, samples["coffee"]]
    printed = in_namespaces("--mount", arguments, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert printed.split() == ["damaged", "not_an_image", "restricted"]


def test_what_cannot_be_served_gets_one_line(mil_bundle, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for arguments, cause in (
            (["--model", mil_bundle, "--port", port], f"port {port} of 127.0.0.1: address already"),
            (["--model", mil_bundle, "--host", "0.0.0.0", "--insecure"], "run the container"),
            (["--model", tmp_path, "--port", 0], "is not a bundle"),
        ):
            result = tilegate("serve", *arguments, timeout=120)
            assert (result.returncode, result.stderr.count("\n")) == (2, 1)
            assert cause in result.stderr
