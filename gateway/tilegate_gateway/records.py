"""One line of JSON for each decision, and the gateway's metrics."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TextIO

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from tilegate.classifier import Outcome
from tilegate.coverage import Place
from tilegate.decision.evidence import Evidence
from tilegate_gateway.content import Medium

Result = Literal["passed", "withheld", "answered"]

_VERDICT_FIELDS = ("reason", "category", "risk", "complete", "model", "message")
_BUCKETS_S = (0.0005, 0.002, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


@dataclass(frozen=True)
class RequestContext:
    """Where a file was met, and what was asked for there."""

    via: Literal["respmod", "reqmod", "http"]
    client: str | None
    profile: str | None
    url: str | None = None
    timeline: bool = False


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    result: Result
    digest: bytes | None = None
    """The SHA-256 of the bytes that were judged."""
    size: int | None = None
    cached: bool = False
    seconds: float = 0.0
    medium: Medium = "image"
    evidence: Evidence | None = None
    is_unjudged_media: bool = False
    """It is a video or PDF of which some or all cannot be judged, even by a healthy server."""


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
            "Images, videos and PDFs met.",
            ["via", "action", "result", "cached"],
            registry=registry,
        )
        self._unjudged_media = Counter(
            "tilegate_gateway_unjudged_media",
            "Video and PDF of which some or all cannot be judged.",
            ["via", "kind", "reason", "result"],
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
        # Sound is no failure of the filter, though the server has no verdict for it.
        action = (
            "allow" if outcome.reason == "no_picture" and context.via != "http" else outcome.action
        )
        self._decisions.labels(context.via, action, decision.result, cached).inc()
        if decision.medium == "image":
            self._seconds.observe(decision.seconds)
        if decision.is_unjudged_media:
            labels = context.via, decision.medium, outcome.reason, decision.result
            self._unjudged_media.labels(*labels).inc()
        place = getattr(outcome, "place", Place())
        line = {
            "format_version": 1,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "via": context.via,
            "client": context.client,
            "profile": context.profile,
            "result": decision.result,
            "kind": decision.medium,
            "action": action,
            **{name: getattr(outcome, name, None) for name in _VERDICT_FIELDS},
            "time_s": place.time_s,
            "page": place.page,
            "unjudged_media": decision.is_unjudged_media,
            "sha256": decision.digest and decision.digest.hex(),
            "bytes": decision.size,
            "cached": decision.cached,
            "ms": round(1000 * decision.seconds, 2),
        }
        if self._with_urls:
            line["url"] = context.url
        self._file.write(json.dumps(line) + "\n")
        self._file.flush()
