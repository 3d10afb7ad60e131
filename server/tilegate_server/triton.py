"""One `tritonserver` process, locked down, and the calls that only its supervisor may make."""

import ctypes
import logging
import os
import re
import secrets
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil
from tritonclient.grpc import InferenceServerClient
from tritonclient.utils import InferenceServerException

from tilegate.contract import ENSEMBLE
from tilegate.errors import SetupError, TilegateError
from tilegate.runtimes.driver import DEVICE
from tilegate.runtimes.targets import Target
from tilegate.system.threads import never_preempt
from tilegate_client import Client
from tilegate_client.call import typed_error
from tilegate_client.channel import KEEPALIVE_MS, connection_options
from tilegate_server import BACKLOG_VARIABLE, LOG_MARK
from tilegate_server.binary import TritonBinary
from tilegate_server.listener import LOOPBACK, Listener, free_port

log = logging.getLogger(__name__)

DRAIN_S = 30
_CALL_S = 5.0
_RESTRICTED = "shared-memory,model-repository,trace,logging"
_PR_SET_PDEATHSIG = 1
_CUDA_POOL_BYTES = 512 * 2**20
"""Holds the tensors between the two plans. The default of 64 MiB is only a few batches."""
_NO_GPU_NOISE = re.compile(r"CudaDriverHelper|unable to create stream|pinned|CUDA driver version")
"""Errors that Triton logs on every start without a GPU."""


class Triton:
    def __init__(
        self, binary: TritonBinary, listener: Listener, workspace: Path, target: Target
    ) -> None:
        """Start it on `workspace/models`, with the steps' metrics in `workspace/metrics`."""
        self.metrics_port = free_port()
        self._address = listener.local_address
        # Other local users can read the secret in `ps`. It keeps out callers on other hosts.
        secret = secrets.token_hex(16)
        self._admin = {"triton-grpc-protocol-admin": secret}
        self._workspace = workspace
        memory_prefix = f"tilegate_{os.getpid()}_{workspace.name}_"
        self._steps: list[psutil.Process] = []
        self._complaints = deque[str](maxlen=50)
        (backlog := workspace / "backlog").write_bytes(bytes(8))
        tls_arguments, tls = listener.tls.prepare(workspace) if listener.tls else ([], None)
        command = [
            *binary.arguments(workspace),
            *tls_arguments,
            f"--model-repository={workspace / 'models'}",
            "--model-control-mode=explicit",
            f"--load-model={ENSEMBLE}",
            "--model-load-thread-count=5",
            "--disable-auto-complete-config",
            "--strict-readiness=false",  # else one failed replacement leaves it unready for good
            "--allow-http=false",
            f"--grpc-address={listener.bracketed_host}",
            f"--grpc-port={listener.port}",
            f"--grpc-restricted-protocol={_RESTRICTED}:admin={secret}",
            # By default Triton hangs up on a client that pings more often than every 300 s.
            f"--grpc-http2-min-recv-ping-interval-without-data={KEEPALIVE_MS // 2}",
            f"--metrics-address={LOOPBACK}",
            f"--metrics-port={self.metrics_port}",
            f"--backend-config=python,shm-region-prefix-name={memory_prefix}",
            f"--exit-timeout-secs={DRAIN_S}",
            "--log-info=false",
        ]
        if target is Target.TENSORRT:
            command.append(f"--cuda-memory-pool-byte-size={DEVICE}:{_CUDA_POOL_BYTES}")
        environment = binary.environment() | {
            BACKLOG_VARIABLE: str(backlog),
            "PROMETHEUS_MULTIPROC_DIR": str(workspace / "metrics"),
            # Triton takes a new __pycache__ for a changed model, and would load it again.
            "PYTHONDONTWRITEBYTECODE": "1",
            # By default glibc keeps the memory of the largest files that it has seen. After a mix
            # of large images these leave a server at 506 MB and not 592 (AMD EPYC Zen 5).
            "MALLOC_MMAP_THRESHOLD_": str(2 * 2**20),
            "MALLOC_TRIM_THRESHOLD_": str(8 * 2**20),
            "MALLOC_ARENA_MAX": "2",
            "OPENBLAS_NUM_THREADS": "1",  # idle BLAS threads spin on the engine's cores
        }
        prctl = ctypes.CDLL(None).prctl

        def prepare() -> None:
            prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
            # A step wakes the batcher of its bounded queue just before it counts as free. If the
            # batcher takes its core, it finds the step busy and sleeps for half a second.
            never_preempt()

        self._process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            # A group of its own keeps Ctrl-C from the steps, so that they finish their requests.
            start_new_session=True,
            preexec_fn=prepare,
        )
        self._reader = threading.Thread(target=self._read_log, args=[self._process.stdout])
        self._reader.start()
        self._client = InferenceServerClient(self._address, **connection_options(tls))
        self._prober = Client(self._address, tls=tls)

    def wait_ready(self, cancelled: threading.Event) -> bool:
        """True once it has judged a picture, and False if `cancelled` was set first."""
        refusals = 0
        while not cancelled.wait(0.05):
            if self._process.poll() is not None:
                self._reader.join(_CALL_S)
                cause = _cause(self._complaints) or f"exit status {self._process.returncode}"
                raise SetupError(f"Triton did not start: {cause}")
            # It opens its port only after every model has loaded.
            with suppress(psutil.Error):
                if not psutil.Process(self._process.pid).net_connections():
                    continue
            try:
                self.probe()
            except TilegateError as error:
                refusals += 1
                if refusals > 200:
                    raise SetupError(f"Triton started, but judges nothing: {error}") from error
            else:
                self.watch_steps()
                return True
        return False

    def probe(self, model: str = ENSEMBLE) -> None:
        self._prober.probe(_CALL_S, model=model)

    def verdict_count(self) -> int | None:
        """How many requests the ensemble has answered, or None if Triton does not say."""
        with suppress(InferenceServerException):
            statistics = self._client.get_inference_statistics(ENSEMBLE, client_timeout=_CALL_S)
            return int(statistics.model_stats[0].inference_stats.success.count)
        return None

    def watch_steps(self) -> None:
        """Note the steps' processes, whose death Triton itself never reports."""
        with suppress(psutil.Error):
            self._steps = psutil.Process(self._process.pid).children()

    def has_lost_a_process(self) -> bool:
        try:
            dead = any(step.status() == psutil.STATUS_ZOMBIE for step in self._steps)
        except psutil.NoSuchProcess:
            return True
        return dead or self._process.poll() is not None

    def has_a_stopped_step(self) -> bool:
        """The other instances would go on answering, while this one's requests wait for ever."""
        with suppress(psutil.NoSuchProcess):
            stopped = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
            return any(step.status() in stopped for step in self._steps)
        return False

    def load(self, model: str) -> None:
        """Load or reload a model and its steps. On failure, what was loaded goes on serving."""
        try:
            self._client.load_model(model, self._admin)
        except InferenceServerException as failure:
            raise typed_error(failure.message(), self._address) from None

    def unload(self, models: Iterable[str]) -> None:
        """Unload each model in turn, once it has finished the requests that it holds."""
        deadline = time.monotonic() + DRAIN_S
        with suppress(InferenceServerException):
            for model in models:
                self._client.unload_model(model, self._admin, client_timeout=_CALL_S)
                while self._is_unloading(model) and time.monotonic() < deadline:
                    if self._process.poll() is not None:
                        return
                    time.sleep(0.02)

    def _is_unloading(self, model: str) -> bool:
        index = self._client.get_model_repository_index(self._admin, client_timeout=_CALL_S)
        return any(entry.name == model and entry.state == "UNLOADING" for entry in index.models)

    def stop(self, *, drain: bool) -> None:
        """End every process and remove their shared memory."""
        if drain and not self.has_lost_a_process():
            # On SIGTERM alone, Triton's steps would refuse the requests that are between steps.
            self.unload([ENSEMBLE])
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)  # for the last answers to leave
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._reader.join(_CALL_S)  # the pipe closes when the last step has gone
        self._client.close()
        self._prober.close()
        remove_shared_memory(self._workspace)

    def _read_log(self, lines: Iterable[str]) -> None:
        for line in map(str.strip, lines):
            if line.startswith(LOG_MARK):
                log.info("%s", line.removeprefix(LOG_MARK))
            elif re.match(r"E\d{4} |error|terminate|.*error while loading", line):
                self._complaints.append(line)


def _cause(complaints: Iterable[str]) -> str | None:
    """Why a start failed: what one of our steps said, or else the first error that matters."""
    lines = [line.rstrip('"').split("\\n")[0] for line in complaints]
    if ours := next(filter(None, map(TilegateError.from_wire, lines)), None):
        return ours.message
    first = next((line for line in lines if not _NO_GPU_NOISE.search(line)), None)
    return first and (first.partition('] "')[2] or first)


def remove_shared_memory(workspace: Path) -> None:
    """Triton's Python backend leaves its regions behind when it is killed."""
    for region in Path("/dev/shm").glob(f"tilegate_*_{workspace.name}_*"):
        region.unlink(missing_ok=True)
