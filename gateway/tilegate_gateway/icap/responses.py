"""RESPMOD: what a server sends to the user."""

from tilegate.errors import ImageError, TilegateError
from tilegate_gateway.gate import Gate
from tilegate_gateway.icap.bodies import Body
from tilegate_gateway.icap.exchange import Exchange
from tilegate_gateway.icap.ranges import Extent, KnownFiles
from tilegate_gateway.icap.replacements import Replacements, refusal
from tilegate_gateway.records import RequestContext


class Responses:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._known_files = KnownFiles()
        self._replacements = Replacements(blur=gate.handling.replacement == "blur")

    async def filter(self, exchange: Exchange, context: RequestContext) -> None:
        gate, extent = self._gate, Extent.of(exchange.head)
        body = Body(exchange, gate.limits.body_bytes)
        is_image = False
        try:
            if not (is_image := await self._is_image(exchange, body, extent)):
                gate.records.not_images.labels(context.via).inc()
                await exchange.let_pass()
                return
            if not extent.is_whole:
                raise ImageError("a piece of what may be an image cannot be judged", "partial")
            decision = await gate.decide(await body.whole(), context)
        except TilegateError as error:
            decision = gate.decide_unjudged(error, context)

        if decision.result == "passed":
            await exchange.let_pass()
        elif gate.handling.replacement == "403" or not (is_image and extent.is_whole):
            # A picture in answer to a range would be spliced into the file that was asked for.
            await exchange.answer_with(refusal("Withheld", decision))
        else:
            picture = await self._replacements.picture(body.known, exchange.head, decision)
            await exchange.answer_with(picture)

    async def _is_image(self, exchange: Exchange, body: Body, extent: Extent) -> bool:
        if body.declared == "multipart/x-mixed-replace":
            raise ImageError("an endless stream of pictures cannot be judged", "stream")
        found = await body.is_image(is_partial=not extent.is_whole) if extent.has_start else None
        if found is None:
            return self._known_files.may_be_image(exchange.request, extent, body.declared)
        self._known_files.note(exchange.request, extent, found)
        return found
