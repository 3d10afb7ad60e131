"""Whether an outcome lets its file pass."""

from dataclasses import replace

from tilegate.classifier import Outcome
from tilegate.coverage import Coverage
from tilegate.decision.verdict import Action
from tilegate.errors import ImageError, TilegateError
from tilegate_gateway.settings import Choice, Handling

_OPAQUE = ("encrypted", "unsupported", "missing_extra")
"""Files of which nothing can be read, like an archive."""
_TOO_MUCH = ("too_many_bytes", "too_long", "too_much_work", "partial")


def passes(outcome: Outcome, handling: Handling) -> bool:
    if isinstance(outcome, TilegateError):
        return handling.on_error == "pass"
    if outcome.action is Action.BLOCK:
        return False
    if not outcome.complete and handling.on_incomplete == "withhold":
        return False
    # A review that only says "incomplete" was settled by `on_incomplete`.
    doubtful = outcome.action is Action.REVIEW and outcome.reason != Coverage.INCOMPLETE
    return not doubtful or handling.on_review == "pass"


def is_unjudgeable(outcome: Outcome) -> bool:
    """Whether the video or PDF itself, and no fault of the server, leaves some of it unjudged."""
    if isinstance(outcome, TilegateError):
        return isinstance(outcome, ImageError) and outcome.reason != "no_picture"
    return not outcome.complete and outcome.action is not Action.BLOCK


def media_passes(outcome: Outcome, handling: Handling, unjudged: Choice, is_upload: bool) -> bool:
    """`unjudged` is the profile's `unjudged_media`."""
    if not is_unjudgeable(outcome):
        return outcome.reason == "no_picture" or passes(outcome, handling)
    if is_upload and outcome.reason not in _OPAQUE:
        if not isinstance(outcome, TilegateError) or outcome.reason in _TOO_MUCH:
            return False
        return unjudged == handling.on_error == "pass"
    return passes(outcome, replace(handling, on_error=unjudged, on_incomplete=unjudged))
