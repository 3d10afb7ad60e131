"""The page that `tilegate scan --report` writes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tilegate.classifier import Outcome
from tilegate.decision.verdict import Verdict
from tilegate_cli.pages import thumbnails, write_page

MAX_THUMBNAILS = 2000
"""About 25 MB of page. The other files are listed without a picture."""
_ORDER = ("block", "review", "error", "allow")


def write_report(out: Path, results: Sequence[tuple[str, Outcome]]) -> None:
    """One self-contained page, the severest first. Each path is also where its file is read."""

    def rank(result: tuple[str, Outcome]) -> tuple[int, float]:
        outcome = result[1]
        return _ORDER.index(outcome.action), -outcome.risk if isinstance(outcome, Verdict) else 0

    ranked = sorted(results, key=rank)
    verdicts = [outcome for _, outcome in ranked if isinstance(outcome, Verdict)]
    counts = Counter(str(outcome.action) for _, outcome in ranked)
    pictured = ranked[:MAX_THUMBNAILS]
    write_page(
        out,
        "scan.html",
        total=len(ranked),
        counts={action: counts[action] for action in _ORDER},
        models=sorted({verdict.model for verdict in verdicts}),
        categories=sorted({verdict.category for verdict in verdicts}),
        has_intent=any(verdict.intent for verdict in verdicts),
        pictured=zip(pictured, thumbnails(pictured), strict=True),
        listed=ranked[MAX_THUMBNAILS:],
    )
