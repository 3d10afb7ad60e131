"""Multipart bodies, whose parts are checked as they stream by: forms, and sets of ranges."""

from collections.abc import Callable

from tilegate.errors import ImageError
from tilegate.image_formats import MAX_PROLOG_BYTES
from tilegate_gateway.budget import check_size
from tilegate_gateway.content import Kind, Medium, classify, find_medium
from tilegate_gateway.icap.bodies import Body
from tilegate_gateway.icap.inspection import Inspection, require_passed
from tilegate_gateway.icap.texts import scan
from tilegate_gateway.multipart import Part, Splitter
from tilegate_gateway.text.scanner import Scanner

HELD_FORM_BYTES = 16 * 2**20
"""A body up to this size is held, so that it can be refused with a page. Of a longer one, what is
found harmless is let go, and a bad image later in it breaks the transfer off."""
_MAX_PARTS = 10_000


class PartCheck:
    """Checks a part that is a whole file or field."""

    def __init__(self, inspection: Inspection, part: Part) -> None:
        self.part = part
        self.medium: Medium = "image"
        self._inspection = inspection
        self._kind: Kind | None = None
        self._scanner = Scanner()

    @property
    def unjudged_bytes(self) -> int:
        """How much of the part's end may not be let go yet."""
        return 0 if self.part.ended else len(self.part.data) + self._scanner.held_bytes

    async def advance(self) -> None:
        """Look at what has come of the part. Raises `Withheld`."""
        part, inspection = self.part, self._inspection
        self._kind = self._kind or self._classify()
        if self._kind is Kind.TEXT:
            text = bytes(part.data)
            part.data.clear()
            segments = await scan(inspection, self._scanner, text, is_last=part.ended)
            await inspection.require_clean(segments)
        elif self._kind is Kind.OTHER:
            part.skip()
        check_size(len(part.data), inspection.limit)
        if self._kind in (Kind.IMAGE, Kind.MEDIA) and part.ended:
            require_passed(await inspection.file(bytes(part.data), part.label))

    def _classify(self) -> Kind | None:
        part, label = self.part, self.part.label
        if label.media_type.startswith("multipart/"):
            raise ImageError("a multipart body inside another is not looked into", "bad_multipart")
        start = bytes(part.data[:MAX_PROLOG_BYTES])
        kind = classify(start, label, ended=part.ended)
        if kind is Kind.MEDIA:
            self.medium = find_medium(start, label) or "video"
            self._inspection.exchange.budget.is_for_media = True
        elif kind is Kind.OTHER:
            self._inspection.check_unknown_format(label)
        return kind


async def guard_parts(
    inspection: Inspection, body: Body, make_check: Callable[[Inspection, Part], PartCheck]
) -> None:
    """Raises `Withheld`, or leaves the rest of the body to be let pass."""
    exchange, check = inspection.exchange, None
    splitter = Splitter(exchange.head.get("content-type"), _MAX_PARTS)
    piece = await (body.whole() if body.codings else exchange.read())
    if not piece:
        return
    while piece:
        for part in splitter.feed(piece):
            if check is None or check.part is not part:
                check = make_check(inspection, part)
            try:
                if not part.skipped:
                    await check.advance()
            except ImageError as error:
                part.skip()
                require_passed(inspection.unjudged(error, check.medium))
        unjudged = check.unjudged_bytes if check else 0
        is_long = exchange.is_released or len(exchange.held) - unjudged > HELD_FORM_BYTES
        if is_long and not body.codings:
            await exchange.release(keep=unjudged + splitter.withheld_bytes)
        piece = await exchange.read()
    splitter.check_ended()
