"""One ICAP request: reading its body as far as is needed, and answering it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from email.utils import formatdate
from http import HTTPStatus
from typing import NamedTuple

from tilegate_gateway.budget import RequestBudget
from tilegate_gateway.icap.heads import Fields, write_head
from tilegate_gateway.icap.parser import End, Event, Parser, Request

IDLE_S = 900
"""The idle timeout between requests, and within a body that is passing through, as in Squid."""
_READ_BYTES = 2**18
_LINGER_S = 1
_FLUSH_S = 10


class HttpResponse(NamedTuple):
    head: bytes
    body: bytes


class Connection:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, tag: Callable[[], str]
    ) -> None:
        self.writer = writer
        self.parser = Parser()
        self.is_answering = False
        """An answer is partly written, so a failure can only be shown by hanging up."""
        self._reader = reader
        self._tag = tag

    async def receive(self, budget: RequestBudget | None) -> None:
        """Without a budget, the peer may be as slow as it likes, short of `IDLE_S`."""
        if budget:
            data = await budget.receive(self._reader.read(_READ_BYTES))
        else:
            async with asyncio.timeout(IDLE_S):
                data = await self._reader.read(_READ_BYTES)
        if not data:
            raise ConnectionResetError
        self.parser.feed(data)

    async def next_event(self, budget: RequestBudget | None) -> Event:
        while (event := self.parser.next_event()) is None:
            await self.receive(budget)
        return event

    async def send(self, *pieces: bytes | bytearray) -> None:
        if self.writer.is_closing():
            raise ConnectionResetError
        self.writer.writelines(pieces)
        if self.writer.transport.get_write_buffer_size():
            await asyncio.wait_for(self.writer.drain(), IDLE_S)

    async def fail(self, status: int) -> None:
        if self.is_answering or self.writer.is_closing():
            return
        self.writer.write(self.head(status, [("Connection", "close")]))
        self.writer.write_eof()
        # Closing with unread bytes resets the connection, and the peer may lose the status.
        with suppress(OSError):
            async with asyncio.timeout(_LINGER_S):
                while await self._reader.read(_READ_BYTES):
                    pass

    async def close(self) -> None:
        self.writer.close()
        try:
            await asyncio.wait_for(self.writer.wait_closed(), _FLUSH_S)
        except OSError:
            self.writer.transport.abort()

    def head(self, status: int, fields: Fields = (), sections: str = "null-body=0") -> bytes:
        usual = [("Date", formatdate(usegmt=True)), ("ISTag", self._tag())]
        first = f"ICAP/1.0 {status:d} {HTTPStatus(status).phrase}"
        return write_head(first, [*usual, *fields, ("Encapsulated", sections)])


class Exchange:
    def __init__(self, connection: Connection, request: Request, budget: RequestBudget) -> None:
        self.request = request
        self.head = request.http_request if request.method == "REQMOD" else request.http_response
        """The header of the HTTP message that is to be judged."""
        self.held = bytearray()
        """What has been read of the body and not let go."""
        self.received_bytes = 0
        self.ended = not request.has_body
        self.is_released = False
        """Some of the message has been let go."""
        self._connection = connection
        self.budget = budget
        self._in_preview = request.has_preview
        self._allows_204 = "204" in request.icap.get("allow").replace(",", " ").split()

    @property
    def is_answering(self) -> bool:
        """The answer's header has been sent, and can no longer be changed."""
        return self._connection.is_answering

    async def read(self, *, may_idle: bool = False) -> bytes:
        """The next piece of the body, which is also added to `held`. Empty at the end."""
        # Counted afterwards, a first piece could be refused before it is known to be an image's.
        self.budget.hold(len(self.held))
        return await self.read_on(may_idle=may_idle)

    async def read_on(self, *, may_idle: bool) -> bytes:
        """As `read`, for a caller that keeps within the memory budget by itself."""
        piece = await self._next_piece(None if may_idle else self.budget, past_preview=True)
        self.held += piece
        self.received_bytes += len(piece)
        return piece

    async def read_until(self, deadline: float | None, held_bytes: int) -> None:
        """Read until so much is held, memory is short, or the loop's clock is past `deadline`.

        A preview is read to its end in any case, because it cannot be answered before that.
        """
        while self._in_preview and not self.ended:
            await self.read_on(may_idle=False)
        try:
            async with asyncio.timeout_at(deadline) as limit:
                while len(self.held) < held_bytes and not (self.held and self.budget.is_spent):
                    if not await self.read_on(may_idle=deadline is not None):
                        return
                    self.budget.note(max(self.budget.held_bytes, len(self.held)))
        except TimeoutError:
            if not limit.expired():
                raise

    async def begin_answer(self, http_head: bytes) -> None:
        """Send the header now. The body follows through `release` or `send`."""
        kind = "req" if self.request.method == "REQMOD" else "res"
        body = f"{kind if self.request.has_body else 'null'}-body={len(http_head)}"
        sections = f"{kind}-hdr=0, {body}" if http_head else body
        self._allows_204, self.is_released, self._connection.is_answering = False, True, True
        await self._connection.send(self._connection.head(HTTPStatus.OK, (), sections), http_head)

    async def send(self, data: bytes | bytearray, *, is_last: bool = False) -> None:
        await self._connection.send(*_chunk(data), b"0\r\n\r\n" if is_last else b"")
        self._connection.is_answering = not is_last

    async def release(self, keep: int = 0) -> None:
        """Let all but the last `keep` held bytes go on their way."""
        if self._in_preview:
            return
        count = max(0, len(self.held) - keep)
        if not self._allows_204:
            if not self.is_answering:
                await self.begin_answer(self.head.raw)
            await self.send(self.held[:count])
        self.is_released = True
        del self.held[:count]
        self.budget.hold(0)

    async def let_pass(self) -> None:
        if self._in_preview or self._allows_204:
            await self._discard_rest()
            await self._connection.send(self._connection.head(HTTPStatus.NO_CONTENT))
            return
        await self.release()
        while piece := await self._next_piece(None):
            await self.send(piece)
        if self.request.has_body:
            await self.send(b"", is_last=True)
        self._connection.is_answering = False

    async def answer_with(self, response: HttpResponse) -> None:
        """Put `response` in the place of the message."""
        if self._connection.is_answering:
            raise ConnectionAbortedError  # the proxy then breaks off what it has begun to forward
        if self._in_preview:
            await self._discard_rest()
        head = self._connection.head(HTTPStatus.OK, (), f"res-hdr=0, res-body={len(response.head)}")
        await self._connection.send(head, response.head, *_chunk(response.body), b"0\r\n\r\n")
        self._connection.is_answering = True
        await self._discard_rest()
        self._connection.is_answering = False

    async def answer_options(self, fields: Fields) -> None:
        await self._discard_rest()
        await self._connection.send(self._connection.head(HTTPStatus.OK, fields))

    async def _discard_rest(self) -> None:
        self.held.clear()
        self.budget.hold(0)
        while await self._next_piece(None):
            pass

    async def _next_piece(self, budget: RequestBudget | None, past_preview: bool = False) -> bytes:
        while not self.ended:
            event = await self._connection.next_event(budget)
            if isinstance(event, bytes):
                return event
            if event == End(has_more=True) and past_preview:
                self._in_preview = False
                self._connection.parser.continue_body()
                await self._connection.send(b"ICAP/1.0 100 Continue\r\n\r\n")
            else:
                self.ended = True
        return b""


def _chunk(data: bytes | bytearray) -> tuple[bytes | bytearray, ...]:
    return (b"%x\r\n" % len(data), data, b"\r\n") if data else ()
