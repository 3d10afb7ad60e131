"""REQMOD: what the user sends to a server."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from tilegate.errors import ImageError, TilegateError
from tilegate.imaging import SNIFF_BYTES
from tilegate_gateway.budget import check_size
from tilegate_gateway.content import is_image
from tilegate_gateway.gate import Gate
from tilegate_gateway.icap.bodies import Body
from tilegate_gateway.icap.exchange import Exchange
from tilegate_gateway.icap.replacements import refusal
from tilegate_gateway.multipart import Part, Splitter
from tilegate_gateway.records import Decision, RequestContext

HELD_FORM_BYTES = 16 * 2**20
"""A form up to this size is held, so that it can be refused with a page. Of a longer one, what is
found harmless is let go, and a bad image later in it breaks the upload off."""
_MAX_PARTS = 10_000

Found = bytes | TilegateError
"""An image, or why something could not be looked at."""


async def filter_upload(gate: Gate, exchange: Exchange, context: RequestContext) -> None:
    decision: Decision | None = None
    async with aclosing(_images(exchange, gate.limits.body_bytes)) as images:
        async for found in images:
            if isinstance(found, TilegateError):
                decision = gate.decide_unjudged(found, context)
            else:
                decision = await gate.decide(found, context)
            if decision.result == "withheld":
                await exchange.answer_with(refusal("Upload refused", decision))
                return
    if decision is None:
        gate.records.not_images.labels(context.via).inc()
    await exchange.let_pass()


async def _images(exchange: Exchange, limit: int) -> AsyncGenerator[Found, None]:
    body = Body(exchange, limit)
    try:
        if body.declared.startswith("multipart/"):
            async for found in _images_in_form(exchange, body, limit):
                yield found
        elif await body.is_image():
            yield await body.whole()
    except TilegateError as error:
        yield error


async def _images_in_form(exchange: Exchange, body: Body, limit: int) -> AsyncIterator[Found]:
    splitter = Splitter(exchange.head.get("content-type"), _MAX_PARTS)
    piece = await (body.whole() if body.codings else exchange.read())
    if not piece:
        return
    while piece:
        undecided = 0
        for part in splitter.feed(piece):
            try:
                if image := _finished_image(part, limit):
                    yield image
            except ImageError as error:
                part.skip()
                yield error
            undecided = 0 if part.ended else len(part.data)
        is_long = exchange.is_released or len(exchange.held) - undecided > HELD_FORM_BYTES
        if is_long and not body.codings:
            await exchange.release(keep=undecided + splitter.withheld_bytes)
        piece = await exchange.read()
    splitter.check_ended()


def _finished_image(part: Part, limit: int) -> bytes | None:
    """A part that proves to be no image is skipped from then on."""
    if part.skipped:
        return None
    if part.media_type.startswith("multipart/"):
        raise ImageError("a multipart body inside another is not looked into", "bad_multipart")
    found = is_image(bytes(part.data[:SNIFF_BYTES]), part.media_type, ended=part.ended)
    if found is False:
        part.skip()
    check_size(len(part.data), limit)
    return bytes(part.data) if found and part.ended else None
