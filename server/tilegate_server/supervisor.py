"""Keeping Triton judging: restarts when a step dies or hangs, and replacements without a gap."""

import logging
import shutil
import signal
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter

from tilegate.bundle import Bundle
from tilegate.contract import ENSEMBLE
from tilegate.errors import TilegateError
from tilegate.policy import Policy
from tilegate_export.repository import CONFIG, MODELS, write_models
from tilegate_export.triton_configs import Deployment, config_text, ensemble_config
from tilegate_server.binary import TritonBinary
from tilegate_server.listener import Listener
from tilegate_server.monitoring import monitoring
from tilegate_server.triton import Triton

log = logging.getLogger(__name__)

_TICK_S = 0.25
_PROBE_EVERY_S = 5.0


@dataclass(frozen=True)
class Service:
    bundle: Bundle
    policy: Policy
    policy_file: Path | None
    deployment: Deployment
    listener: Listener
    binary: TritonBinary
    hang_s: float
    """Triton is restarted when it has given no verdict for so long, probes included."""


def serve(service: Service) -> None:
    """Run until SIGINT or SIGTERM. SIGHUP reads the bundle and the policy again."""
    with tempfile.TemporaryDirectory(prefix="tilegate-") as workspace:
        supervisor = Supervisor(service, Path(workspace))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: supervisor.stopping.set())
        signal.signal(signal.SIGHUP, lambda *_: supervisor.replacing.set())
        supervisor.run()


class Supervisor:
    def __init__(self, service: Service, workspace: Path) -> None:
        self.stopping = threading.Event()
        self.replacing = threading.Event()
        self._service = service
        self._workspace = workspace
        self._models = workspace / "models"
        self._deployment = service.deployment
        self._generations = 0
        self._identity = service.bundle.identity(service.policy)
        self._metrics_port: int | None = None  # Triton's, while it is healthy
        self._registry = CollectorRegistry()
        self._restarts = Counter("tilegate_restarts", "Of Triton.", registry=self._registry)

    def run(self) -> None:
        listener, step_metrics = self._service.listener, self._workspace / "metrics"
        step_metrics.mkdir()
        write_models(self._service.bundle, self._service.policy, self._deployment, self._models)
        with monitoring(listener, self._registry, step_metrics, lambda: self._metrics_port) as port:
            log.info("Metrics on http://%s:%d/metrics", listener.bracketed_host, port)
            while fault := self._run_triton():
                log.warning("Restarting Triton: %s", fault)
                self._restarts.inc()

    def _run_triton(self) -> str | None:
        """One life of Triton. Returns what ended it, or None when that was a request to stop."""
        triton = Triton(self._service.binary, self._service.listener, self._workspace)
        drain = False
        try:
            if not triton.wait_ready(self.stopping):
                return None
            self._metrics_port = triton.metrics_port
            log.info("Serving %s on %s", self._identity, self._service.listener.address)
            fault = self._watch(triton)
            drain = fault is None
            return fault
        finally:
            self._metrics_port = None
            triton.stop(drain=drain)

    def _watch(self, triton: Triton) -> str | None:
        count = triton.verdict_count()
        checked = judged = time.monotonic()
        while not self.stopping.wait(_TICK_S):
            if triton.has_lost_a_process():
                return "one of its processes died"
            if self.replacing.is_set():
                self.replacing.clear()
                self._replace(triton)
                judged = time.monotonic()
            if time.monotonic() - checked < min(_PROBE_EVERY_S, self._service.hang_s / 4):
                continue
            checked = time.monotonic()
            # Callers' verdicts prove health as well as a probe does, and cost nothing more.
            if triton.verdict_count() == count:
                with suppress(TilegateError):
                    triton.probe()
            if (latest := triton.verdict_count()) not in (count, None):
                count, judged = latest, time.monotonic()
            healthy = judged >= checked
            self._metrics_port = triton.metrics_port if healthy else None
            if time.monotonic() - judged > self._service.hang_s:
                return f"it has judged nothing for {self._service.hang_s:g} s"
        return None

    def _replace(self, triton: Triton) -> None:
        """Load new steps beside the old, prove them, and only then point the ensemble at them.

        Reloading the steps in place would let one request pass through parts of both models.
        """
        self._generations += 1
        new = replace(self._deployment, generation=self._generations)
        entry = self._models / ENSEMBLE / CONFIG
        old_entry = entry.read_bytes()
        try:
            bundle = Bundle.open(self._service.bundle.folder)
            policy = bundle.policy(self._service.policy_file)
            write_models(bundle, policy, new, self._models)
            triton.load(new.name(ENSEMBLE))
            triton.probe(new.name(ENSEMBLE))
            config = ensemble_config(bundle.manifest.dimensions, new)
            config.name = ENSEMBLE
            entry.write_text(config_text(config), encoding="utf-8")
            triton.load(ENSEMBLE)
        except (TilegateError, OSError) as error:
            entry.write_bytes(old_entry)
            self._retire(triton, new)
            log.error("Not replaced, still serving %s: %s", self._identity, error)
            return
        old, self._deployment, self._identity = self._deployment, new, bundle.identity(policy)
        self._retire(triton, old)
        log.info("Replaced: serving %s", self._identity)

    def _retire(self, triton: Triton, deployment: Deployment) -> None:
        names = [name for name in map(deployment.name, reversed(MODELS)) if name != ENSEMBLE]
        triton.unload(names)
        for name in names:
            shutil.rmtree(self._models / name, ignore_errors=True)
        triton.watch_steps()
