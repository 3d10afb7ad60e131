"""Judging a body that may be a fragment, and so needs an init segment in front of it."""

import asyncio

from tilegate.decision.verdict import Action
from tilegate.errors import ImageError, TilegateError
from tilegate_gateway.gate import Gate
from tilegate_gateway.media.inits import InitSegments
from tilegate_gateway.media.segments import Init, is_fragment, read_fragment, read_init
from tilegate_gateway.records import Decision, RequestContext

_NO_INIT = ImageError("no init segment that fits the fragment has been seen", "no_init_segment")
_SOUND = ImageError("the fragment has sound only, and no picture", "no_picture")


async def judge_media(
    gate: Gate, inits: InitSegments, data: bytes, context: RequestContext
) -> Decision:
    """The decision is not recorded yet."""
    url = context.url or ""
    if not is_fragment(data):
        if init := read_init(data):
            inits.note(url, init)
        return await gate.judge(data, context)
    videos, may_be_sound = inits.candidates(url, read_fragment(data))

    async def judge_with(init: Init) -> Decision:
        """An init segment that is only a guess can block the fragment, but cannot clear it."""
        decision = await gate.judge(init.data + data, context)
        return decision if videos[init] else gate.as_incomplete(decision, context)

    tried = await asyncio.gather(*map(judge_with, videos))
    fitting = [each for each in tried if each.outcome.reason not in ("damaged", "no_picture")]
    if may_be_sound and all(each.is_unjudged_media and not each.evidence for each in fitting):
        return gate.apply_rules(_SOUND, context, "video")
    return max(fitting, key=_weight) if fitting else gate.apply_rules(_NO_INIT, context, "video")


def _weight(decision: Decision) -> tuple[bool, bool, bool, bool, float]:
    """A block comes first, then a fault of the server, and then what decoded best."""
    outcome = decision.outcome
    if isinstance(outcome, TilegateError):
        return False, not decision.is_unjudged_media, False, False, 0
    return outcome.action is Action.BLOCK, False, True, outcome.complete, outcome.risk
