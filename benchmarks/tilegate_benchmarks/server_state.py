"""What a server says, or shows, of its own work."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import psutil
from tritonclient.grpc import InferenceServerClient

from tilegate.contract import ENSEMBLE, STEPS
from tilegate_client import Tls
from tilegate_client.channel import connection_options, parse_addresses

_TIMEOUT_S = 10


@dataclass(frozen=True)
class StepTime:
    """Means for one request."""

    queue_ms: float
    run_ms: float


@dataclass(frozen=True)
class StepTotals:
    """Triton's running totals for each step: requests, and nanoseconds queued and running."""

    totals: Mapping[str, tuple[int, int, int]]

    @classmethod
    def read(cls, url: str, tls: Tls | None) -> "StepTotals":
        """Read them from the first server that `url` names."""
        with InferenceServerClient(parse_addresses(url)[0], **connection_options(tls)) as triton:
            config = triton.get_model_config(ENSEMBLE, client_timeout=_TIMEOUT_S).config
            models = triton.get_inference_statistics(client_timeout=_TIMEOUT_S).model_stats
        by_name = {model.name: model.inference_stats for model in models}
        totals = {}
        for step, scheduled in zip(STEPS, config.ensemble_scheduling.step, strict=True):
            stats = by_name[scheduled.model_name]
            running = stats.compute_input.ns + stats.compute_infer.ns + stats.compute_output.ns
            totals[step.name] = (stats.success.count, stats.queue.ns, running)
        return cls(totals)

    def since(self, earlier: "StepTotals") -> dict[str, StepTime]:
        times = {}
        for name, now in self.totals.items():
            count, *spent = (a - b for a, b in zip(now, earlier.totals[name], strict=True))
            times[name] = StepTime(*(ns / max(count, 1) / 1e6 for ns in spent))
        return times


def memory_mb(pid: int) -> float:
    """The PSS of a process and its descendants, which counts shared pages once."""
    root, total = psutil.Process(pid), 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6
