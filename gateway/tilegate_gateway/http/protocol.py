"""Limits that uvicorn lacks: on a header's size, on the time to send it, and on open sockets."""

import asyncio
from http import HTTPStatus
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tilegate_gateway.settings import MAX_HEAD_BYTES, Limits


class LimitedProtocol(HttpToolsProtocol):
    limits: ClassVar[Limits]
    _timer: asyncio.TimerHandle | None = None
    _room = MAX_HEAD_BYTES
    """How many more bytes of a header, chunk size or trailer will be accepted."""

    @classmethod
    def within(cls, limits: Limits) -> type["LimitedProtocol"]:
        """uvicorn takes a class, and makes its instances itself."""
        return type(cls.__name__, (cls,), {"limits": limits})

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()
        if len(self.connections) > self.limits.connections:
            self._refuse(HTTPStatus.SERVICE_UNAVAILABLE)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        while data and not self.transport.is_closing():
            if not self._room:
                self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)
                return
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            super().data_received(piece)

    def on_headers_complete(self) -> None:
        self._room = MAX_HEAD_BYTES
        self._stop_timer()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._room = MAX_HEAD_BYTES
        super().on_body(body)

    def on_response_complete(self) -> None:
        if not self.pipeline:
            self._await_head()
        super().on_response_complete()

    def _await_head(self) -> None:
        self._stop_timer()
        self._timer = self.loop.call_later(self.limits.slow_s, self.transport.abort)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _refuse(self, status: HTTPStatus) -> None:
        head = (
            f"HTTP/1.1 {status} {status.phrase}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
        )
        self.transport.write(head.encode())
        self.transport.close()
