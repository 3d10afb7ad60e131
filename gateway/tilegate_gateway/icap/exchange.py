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
        self.ended = not request.has_body
        self.is_released = False
        """Some of the body has been let go."""
        self._connection = connection
        self.budget = budget
        self._in_preview = request.has_preview
        self._allows_204 = "204" in request.icap.get("allow").replace(",", " ").split()

    async def read(self) -> bytes:
        """The next piece of the body, which is also added to `held`. Empty at the end."""
        # Counted afterwards, a first piece could be refused before it is known to be an image's.
        self.budget.hold(len(self.held))
        piece = await self._next_piece(self.budget, past_preview=True)
        self.held += piece
        return piece

    async def release(self, keep: int = 0) -> None:
        """Let all but the last `keep` held bytes go on their way."""
        if self._in_preview:
            return
        count = max(0, len(self.held) - keep)
        if not self._allows_204:
            start = b"" if self.is_released else self._echo_start()
            self._connection.is_answering = True
            await self._connection.send(start, *_chunk(self.held[:count]))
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
            await self._connection.send(*_chunk(piece))
        if self.request.has_body:
            await self._connection.send(b"0\r\n\r\n")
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

    def _echo_start(self) -> bytes:
        kind, raw = "req" if self.request.method == "REQMOD" else "res", self.head.raw
        body = f"{kind if self.request.has_body else 'null'}-body={len(raw)}"
        sections = f"{kind}-hdr=0, {body}" if raw else body
        return self._connection.head(HTTPStatus.OK, (), sections) + raw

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
