"""Times and pages, as the table and the report word them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tilegate.decision.verdict import Stretch, Verdict


def clock(seconds: float) -> str:
    """As a player shows it, such as 4:07.25 or 1:04:07.25."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    hours, minutes = divmod(minutes, 60)
    start = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{start}:{hundredths / 100:05.2f}"


def span(stretch: "Stretch") -> str:
    return f"{clock(stretch.start_s)} to {clock(stretch.end_s)}"


def deciding_place(verdict: "Verdict") -> str:
    """Empty for a file that has neither a timeline nor pages."""
    if verdict.timeline and verdict.place.time_s is not None:
        return f"at {clock(verdict.place.time_s)}"
    return f"on page {verdict.place.page}" if verdict.place.page else ""
