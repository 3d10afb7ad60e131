"""Reading the body of an HTTP message only as far as it takes to tell its kind."""

from tilegate.errors import ImageError
from tilegate.image_formats import MAX_PROLOG_BYTES
from tilegate.imaging import SNIFF_BYTES
from tilegate_gateway.budget import check_size
from tilegate_gateway.codings import decode, decode_start, has_unknown_coding, known_codings
from tilegate_gateway.content import Kind, Label, classify
from tilegate_gateway.icap.exchange import Exchange

_SPACED_TRIES_BYTES = 2**16


class Body:
    def __init__(self, exchange: Exchange, label: Label, limit: int) -> None:
        self.label = label
        self.codings = known_codings(exchange.head.get("content-encoding"))
        self.known = b""
        """As much of the decoded body as has been looked at."""
        self._exchange = exchange
        self._limit = limit

    async def kind(self, *, is_partial: bool = False) -> Kind | None:
        """None only for a body that `is_partial` and too short to tell."""
        exchange, tried = self._exchange, 0
        if not exchange.held:
            await exchange.read(may_idle=exchange.is_answering)
        while True:
            check_size(len(exchange.held), self._limit)
            # Each try decodes from the start, so in a long body they are spaced ever wider.
            if tried < _SPACED_TRIES_BYTES or len(exchange.held) > 1.5 * tried or exchange.ended:
                tried = len(exchange.held)
                kind = await self._classify(ended=exchange.ended and not is_partial)
                if kind or exchange.ended:
                    return kind
            # A compressed stream may send its coding's header long before any content.
            await exchange.read(may_idle=exchange.is_answering and tried < SNIFF_BYTES)

    @property
    def length(self) -> int | None:
        """As announced, before decoding."""
        return self._exchange.head.content_length

    async def encoded(self) -> bytes:
        """All of the body, as it came."""
        check_size(self.length or 0, self._limit)
        while await self._exchange.read():
            check_size(len(self._exchange.held), self._limit)
        return bytes(self._exchange.held)

    async def whole(self) -> bytes:
        decoded = await decode(await self.encoded(), self.codings, self._limit)
        self._exchange.budget.hold(len(decoded))
        self.known = decoded
        return decoded

    async def _classify(self, *, ended: bool) -> Kind | None:
        held, kind = bytes(self._exchange.held), None
        for count in (SNIFF_BYTES, MAX_PROLOG_BYTES):
            self.known = await decode_start(held, self.codings, count)
            is_all = len(self.known) < count
            is_cut = self._exchange.ended
            kind = classify(self.known, self.label, ended=ended and is_all, is_cut=is_cut)
            if kind or is_all:
                break
        is_opaque = has_unknown_coding(self._exchange.head.get("content-encoding"))
        if kind in (Kind.TEXT, Kind.OTHER) and self.known and self.label.says_image and is_opaque:
            raise ImageError("the image has a coding that is not known", "bad_encoding")
        return kind
