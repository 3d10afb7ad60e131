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
from tilegate.decision.decide import model_name
from tilegate.decision.policy import Policy
from tilegate.decision.policy_file import write_policy
from tilegate.errors import TilegateError
from tilegate.files.scratch import abandoned_folders, scratch_folder
from tilegate_server import POLICY_FILE
from tilegate_server.binary import TritonBinary
from tilegate_server.configs import Deployment, config_text, ensemble_config
from tilegate_server.listener import Listener
from tilegate_server.monitoring import monitoring
from tilegate_server.repository import CONFIG, MODELS, bundle_folder, write_models
from tilegate_server.triton import Triton, remove_shared_memory

log = logging.getLogger(__name__)

_TICK_S = 0.25
_PROBE_EVERY_S = 5.0
_STOPPED_S = 2.0  # a profiler may pause a step for less


@dataclass(frozen=True)
class ServerSettings:
    bundle: Bundle
    policy: Policy
    policy_file: Path | None
    deployment: Deployment
    listener: Listener
    binary: TritonBinary
    hang_s: float
    """Triton is restarted when it has given no verdict for so long, probes included."""


def serve(settings: ServerSettings) -> None:
    """Run until SIGINT or SIGTERM. SIGHUP reads the bundle and the policy again."""
    parent = Path(tempfile.gettempdir())
    for abandoned in abandoned_folders(parent):
        remove_shared_memory(abandoned)
    with scratch_folder(parent) as workspace:
        supervisor = Supervisor(settings, workspace)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: supervisor.stopping.set())
        signal.signal(signal.SIGHUP, lambda *_: supervisor.reloading.set())
        supervisor.run()


class Supervisor:
    def __init__(self, settings: ServerSettings, workspace: Path) -> None:
        self.stopping = threading.Event()
        self.reloading = threading.Event()
        self._settings = settings
        self._workspace = workspace
        self._models = workspace / "models"
        self._deployment = settings.deployment
        self._generations = 0
        self._identity = settings.bundle.identity(settings.policy.sampling)
        self._model_name = model_name(self._identity, settings.policy.rules())
        self._metrics_port: int | None = None  # Triton's, while it is healthy
        self._registry = CollectorRegistry()
        self._restarts = Counter(
            "tilegate_restarts", "Restarts of Triton.", registry=self._registry
        )

    def run(self) -> None:
        listener, step_metrics = self._settings.listener, self._workspace / "metrics"
        step_metrics.mkdir()
        write_models(self._settings.bundle, self._settings.policy, self._deployment, self._models)
        with monitoring(listener, self._registry, step_metrics, lambda: self._metrics_port) as port:
            log.info("Metrics on http://%s:%d/metrics", listener.bracketed_host, port)
            while fault := self._run_triton():
                log.warning("Restarting Triton: %s", fault)
                self._restarts.inc()

    def _run_triton(self) -> str | None:
        """Run Triton once. Returns the fault that ended it, or None after a request to stop."""
        triton = Triton(
            self._settings.binary, self._settings.listener, self._workspace, self._deployment.target
        )
        drain = False
        try:
            if not triton.wait_ready(self.stopping):
                return None
            self._metrics_port = triton.metrics_port
            log.info("Serving %s on %s", self._model_name, self._settings.listener.address)
            fault = self._watch(triton)
            drain = fault is None
            return fault
        finally:
            self._metrics_port = None
            triton.stop(drain=drain)

    def _watch(self, triton: Triton) -> str | None:
        count = triton.verdict_count()
        checked = judged = running = time.monotonic()
        while not self.stopping.wait(_TICK_S):
            if triton.has_lost_a_process():
                return "one of its processes died"
            if not triton.has_a_stopped_step():
                running = time.monotonic()
            elif time.monotonic() - running > _STOPPED_S:
                return "one of its steps is stopped"
            if self.reloading.is_set():
                self.reloading.clear()
                self._reload(triton)
                judged = running = time.monotonic()
            if time.monotonic() - checked < min(_PROBE_EVERY_S, self._settings.hang_s / 4):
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
            if time.monotonic() - judged > self._settings.hang_s:
                return f"it has judged nothing for {self._settings.hang_s:g} s"
        return None

    def _reload(self, triton: Triton) -> None:
        try:
            bundle = Bundle.open(self._settings.bundle.folder)
            policy = bundle.policy(self._settings.policy_file)
            if (identity := bundle.identity(policy.sampling)) == self._identity:
                # Only the rules can differ, and the threshold step watches this file.
                write_policy(bundle_folder(self._deployment, self._models) / POLICY_FILE, policy)
            else:
                self._replace_steps(triton, bundle, policy)
        except (TilegateError, OSError) as error:
            log.error("Not replaced, still serving %s: %s", self._model_name, error)
        else:
            self._identity, self._model_name = identity, model_name(identity, policy.rules())
            log.info("Replaced: serving %s", self._model_name)

    def _replace_steps(self, triton: Triton, bundle: Bundle, policy: Policy) -> None:
        """Load new steps beside the old, probe them, and only then point the ensemble at them.

        Reloading the steps in place would let one request pass through parts of both models.
        """
        self._generations += 1
        new = replace(self._deployment, generation=self._generations)
        entry = self._models / ENSEMBLE / CONFIG
        old_entry = entry.read_bytes()
        try:
            write_models(bundle, policy, new, self._models)
            triton.load(new.name(ENSEMBLE))
            triton.probe(new.name(ENSEMBLE))
            config = ensemble_config(bundle.manifest.dimensions, new)
            config.name = ENSEMBLE
            entry.write_text(config_text(config), encoding="utf-8")
            triton.load(ENSEMBLE)
        except (TilegateError, OSError):
            entry.write_bytes(old_entry)
            self._retire(triton, new)
            raise
        old, self._deployment = self._deployment, new
        self._retire(triton, old)

    def _retire(self, triton: Triton, deployment: Deployment) -> None:
        names = [name for name in map(deployment.name, reversed(MODELS)) if name != ENSEMBLE]
        triton.unload(names)
        for name in names:
            shutil.rmtree(self._models / name, ignore_errors=True)
        triton.watch_steps()
