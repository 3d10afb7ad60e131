"""Which of a video's flagged stretches its card lists."""

from tilegate.decision.verdict import Stretch, Verdict

MAX_LISTED = 6
"""Each has a frame, which adds about 10 kB to the page. The rest are marks on the timeline."""


def listed_stretches(verdict: Verdict) -> list[Stretch]:
    """The severest, in the order in which they play."""
    flagged = verdict.timeline.flagged if verdict.timeline else ()
    severest = sorted(flagged, key=lambda stretch: (-stretch.action.severity, -stretch.risk))
    return sorted(severest[:MAX_LISTED], key=lambda stretch: stretch.start_s)
