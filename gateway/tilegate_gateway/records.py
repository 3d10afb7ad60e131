"""One line of JSON for each decision, and the gateway's metrics."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TextIO

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from tilegate.classifier import Outcome

_VERDICT_FIELDS = ("action", "reason", "category", "risk", "complete", "model", "message")
_BUCKETS_S = (0.0005, 0.002, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


@dataclass(frozen=True)
class RequestContext:
    """Where an image was met, and the profile that was asked for there."""

    via: Literal["respmod", "reqmod", "http"]
    client: str | None
    profile: str | None
    url: str | None = None


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    result: Literal["passed", "withheld", "answered"]
    digest: bytes | None = None
    """The image's SHA-256, if all of it was read."""
    size: int | None = None
    cached: bool = False
    seconds: float = 0.0


class Records:
    def __init__(self, file: TextIO, *, with_urls: bool) -> None:
        self._file = file
        self._with_urls = with_urls
        self.registry = registry = CollectorRegistry()
        self.healthy = Gauge("tilegate_gateway_healthy", "Triton judges.", registry=registry)
        self.not_images = Counter(
            "tilegate_gateway_not_images", "Bodies that held no image.", ["via"], registry=registry
        )
        self._decisions = Counter(
            "tilegate_gateway_decisions",
            "Images met.",
            ["via", "action", "result", "cached"],
            registry=registry,
        )
        self._seconds = Histogram(
            "tilegate_gateway_decision_seconds",
            "From an image's last byte to its verdict.",
            buckets=_BUCKETS_S,
            registry=registry,
        )

    def add(self, context: RequestContext, decision: Decision) -> None:
        outcome = decision.outcome
        cached = str(decision.cached).lower()
        self._decisions.labels(context.via, outcome.action, decision.result, cached).inc()
        self._seconds.observe(decision.seconds)
        line = {
            "format_version": 1,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "via": context.via,
            "client": context.client,
            "profile": context.profile,
            "result": decision.result,
            **{name: getattr(outcome, name, None) for name in _VERDICT_FIELDS},
            "sha256": decision.digest and decision.digest.hex(),
            "bytes": decision.size,
            "cached": decision.cached,
            "ms": round(1000 * decision.seconds, 2),
        }
        if self._with_urls:
            line["url"] = context.url
        self._file.write(json.dumps(line) + "\n")
        self._file.flush()
