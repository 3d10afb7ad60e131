"""A blocking ICAP client that behaves as Squid does. It shares no code with the gateway."""

import socket
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

_FITS_SOCKET_BYTES = 2**15


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict[str, str]
    """ICAP's own, with names in lower case."""
    http_head: bytes
    body: bytes
    continued: bool
    """The gateway asked for more than the preview."""

    @property
    def http_status(self) -> int:
        return int(self.http_head.split()[1])

    @property
    def http_headers(self) -> dict[str, str]:
        return _fields(self.http_head)


class IcapClient:
    def __init__(self, port: int, query: str = "", timeout_s: float = 120) -> None:
        self._query = query
        self.socket = socket.create_connection(("127.0.0.1", port), timeout_s)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._file = self.socket.makefile("rb")
        self._sender = ThreadPoolExecutor(1)

    def respmod(
        self,
        body: bytes | None,
        headers: Mapping[str, object] | None = None,
        *,
        status: str = "200 OK",
        url: str = "http://example.com/file",
        request_headers: Mapping[str, object] | None = None,
        preview: int | None = 4096,
        allow_204: bool = False,
    ) -> Answer:
        asked = head(f"GET {url} HTTP/1.1", {"Host": "example.com", **(request_headers or {})})
        answered = head(
            f"HTTP/1.1 {status}", {"Content-Length": len(body or b""), **(headers or {})}
        )
        sections = f"req-hdr=0, res-hdr={len(asked)}, {'null' if body is None else 'res'}-body"
        return self._call("RESPMOD", sections, asked + answered, body, preview, allow_204)

    def read(self, continued: bool = False) -> Answer:
        lines = [self._line()]
        while lines[-1] != b"\r\n":
            lines.append(self._line())
        headers = _fields(b"".join(lines))
        sections = headers.get("encapsulated", "null-body=0")
        http_head = self._file.read(int(sections.rpartition("=")[2]))
        pieces: list[bytes] = []
        while "null-body" not in sections and pieces[-1:] != [b""]:
            pieces.append(self._file.read(int(self._line(), 16)))
            self._line()
        return Answer(int(lines[0].split()[1]), headers, http_head, b"".join(pieces), continued)

    def _call(
        self,
        method: str,
        sections: str,
        heads: bytes,
        body: bytes | None,
        preview: int | None,
        allow_204: bool,
    ) -> Answer:
        fields: dict[str, object] = {"Host": "gateway", "Encapsulated": f"{sections}={len(heads)}"}
        if allow_204:
            fields["Allow"] = 204
        if preview is not None:
            fields["Preview"] = min(preview, len(body or b""))
        start = (
            head(f"{method} icap://gateway/{method.lower()}{self._query} ICAP/1.0", fields) + heads
        )
        if body is None:
            return self._ask(start)
        if preview is None:
            return self._ask(start + chunks(body))
        answer = self._ask(start + chunks(body[:preview], is_whole=len(body) <= preview))
        return self._ask(chunks(body[preview:]), True) if answer.status == 100 else answer

    def _ask(self, data: bytes, continued: bool = False) -> Answer:
        if len(data) <= _FITS_SOCKET_BYTES:
            self.socket.sendall(data)
            return self.read(continued)
        # An echo begins before the request ends, so sending alone could wait for ever.
        sending = self._sender.submit(self.socket.sendall, data)
        answer = self.read(continued)
        sending.result()
        return answer

    def _line(self) -> bytes:
        if not (line := self._file.readline()):
            raise ConnectionResetError("the gateway hung up")
        return line

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()
        self.socket.close()
        self._sender.shutdown()


def head(first: str, fields: Mapping[str, object]) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{first}\r\n{lines}\r\n".encode("latin-1")


def chunks(data: bytes, *, is_whole: bool = False) -> bytes:
    chunk = b"%x\r\n%b\r\n" % (len(data), data) if data else b""
    return chunk + (b"0; ieof\r\n\r\n" if is_whole else b"0\r\n\r\n")


def _fields(raw: bytes) -> dict[str, str]:
    pairs = (line.partition(":") for line in raw.decode("latin-1").split("\r\n")[1:] if line)
    return {name.lower(): value.strip() for name, _, value in pairs}
