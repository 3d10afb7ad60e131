"""Reading the body of an HTTP message only as far as it may be an image."""

from tilegate.imaging import SNIFF_BYTES
from tilegate_gateway.budget import check_size
from tilegate_gateway.codings import decode, decode_start, known_codings
from tilegate_gateway.content import is_image, media_type
from tilegate_gateway.icap.exchange import Exchange


class Body:
    def __init__(self, exchange: Exchange, limit: int) -> None:
        self.declared = media_type(exchange.head.get("content-type"))
        self.codings = known_codings(exchange.head.get("content-encoding"))
        self.known = b""
        """As much of the decoded body as has been looked at."""
        self._exchange = exchange
        self._limit = limit

    async def is_image(self, *, is_partial: bool = False) -> bool | None:
        """None only for a body that `is_partial` and too short to tell."""
        exchange, tried = self._exchange, 0
        while True:
            await exchange.read()
            check_size(len(exchange.held), self._limit)
            # Each try decodes from the start, so past the preview they are spaced ever wider.
            if tried > SNIFF_BYTES and len(exchange.held) < 1.5 * tried and not exchange.ended:
                continue
            tried = len(exchange.held)
            held = bytes(exchange.held)
            self.known = await decode_start(held, self.codings, SNIFF_BYTES, self._limit)
            answer = is_image(self.known, self.declared, ended=exchange.ended and not is_partial)
            if answer is not None or exchange.ended:
                return answer

    async def whole(self) -> bytes:
        announced = self._exchange.head.get("content-length")
        if announced.isdecimal() and len(announced) < 20:
            check_size(int(announced), self._limit)
        while await self._exchange.read():
            check_size(len(self._exchange.held), self._limit)
        decoded = await decode(bytes(self._exchange.held), self.codings, self._limit)
        self._exchange.budget.hold(len(decoded))
        self.known = decoded
        return decoded
