"""REQMOD: what the user sends to a server."""

import asyncio

from tilegate.errors import ImageError, TilegateError
from tilegate_gateway.content import Kind, Label, find_medium, media_type
from tilegate_gateway.icap.bodies import Body
from tilegate_gateway.icap.inspection import Inspection, Withheld, require_passed
from tilegate_gateway.icap.parts import HELD_FORM_BYTES, PartCheck, guard_parts
from tilegate_gateway.icap.ranges import Extent
from tilegate_gateway.icap.replacements import refusal
from tilegate_gateway.icap.texts import Hold, guard_text

_HOLD_OPEN_ENDED_S = 1.0
"""An upload of unknown length may be a stream, whose sender waits for answers."""


async def filter_upload(inspection: Inspection) -> None:
    try:
        await _check(inspection)
    except Withheld as withheld:
        await inspection.exchange.answer_with(refusal("Upload refused", withheld.decision))
    else:
        inspection.count_if_no_image()
        await inspection.exchange.let_pass()


async def _check(inspection: Inspection) -> None:
    head = inspection.exchange.head
    label = Label(media_type(head.get("content-type")), head.subject.partition("?")[0])
    body = Body(inspection.exchange, label, inspection.limit)
    try:
        if label.media_type.startswith("multipart/"):
            await guard_parts(inspection, body, PartCheck)
        elif (kind := await body.kind()) is Kind.IMAGE:
            require_passed(await inspection.file(await body.whole(), label))
        elif kind is Kind.MEDIA:
            await _check_media(inspection, body)
        elif kind is Kind.OTHER:
            inspection.check_unknown_format(label)
        elif kind is Kind.TEXT:
            soon = asyncio.get_running_loop().time() + _HOLD_OPEN_ENDED_S
            hold = Hold(None if head.get("content-length") else soon, HELD_FORM_BYTES)
            await guard_text(inspection, body, hold)
    except TilegateError as error:
        require_passed(inspection.unjudged(error, find_medium(body.known, label) or "image"))


async def _check_media(inspection: Inspection, body: Body) -> None:
    """It is judged whole or not at all, so the first request of a resumable upload is refused."""
    exchange = inspection.exchange
    exchange.budget.is_for_media = True
    content_range = exchange.head.get("content-range")
    if content_range and not Extent.of_range(content_range).is_whole:
        raise ImageError("a piece of an upload cannot be judged", "partial")
    require_passed(await inspection.file(await body.whole(), body.label))
