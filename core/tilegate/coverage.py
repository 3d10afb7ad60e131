"""Which parts of a file its views cover."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class Place:
    """Where a view lies in its file. Frames and pages count from 1."""

    frame: int | None = None
    time_s: float | None = None
    """When the frame appears, from the start of the animation or video."""
    page: int | None = None
    box: Box = (0.0, 0.0, 1.0, 1.0)
    """As fractions of the upright frame's width and height."""

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        box = tuple(fields.get("box", cls.box))
        return cls(fields.get("frame"), fields.get("time_s"), fields.get("page"), box)


class Coverage(StrEnum):
    COMPLETE = "complete"
    INCOMPLETE = "incomplete"
    """Distinct content was left unjudged."""
    TOO_SMALL = "too_small"
    """Too small to show anything. There is still one view, because an ensemble cannot branch."""
    TEXT_ONLY = "text_only"
    """A PDF with no picture. Its one view is blank."""
    STOPPED = "stopped"
    """The rest of a video or PDF was not read, because the caller's rules block it already."""
