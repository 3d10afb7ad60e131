"""The header of an ICAP message, or of an HTTP message inside one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus

import httptools

Fields = Iterable[tuple[str, str]]
_FIELD_START = re.compile(rb"^(?=\S)", re.MULTILINE)


class IcapError(Exception):
    """The peer broke the protocol. It is told `status`, and the connection ends."""

    def __init__(self, message: str, status: int = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Head:
    raw: bytes = b""
    """As it came, which is how it is echoed. Empty where a request has no such header."""
    words: tuple[str, ...] = ()
    """The words of the first line."""
    fields: tuple[tuple[str, str], ...] = ()
    """Names are in lower case."""

    def get(self, name: str) -> str:
        return ", ".join([value for key, value in self.fields if key == name])

    @property
    def subject(self) -> str:
        """A request's URL, or a response's status code."""
        return self.words[1] if len(self.words) > 1 else ""

    @property
    def content_length(self) -> int | None:
        length = self.get("content-length")
        return int(length) if length.isdecimal() and len(length) < 20 else None

    def changed(self, dropped: tuple[str, ...], added: Fields = ()) -> bytes:
        """A response's header without the `dropped` fields."""
        kept = [field for field in self.fields if field[0] not in dropped]
        return write_head(" ".join(self.words) or "HTTP/1.1 200 OK", [*kept, *added])


class _Collector:
    def __init__(self) -> None:
        self.fields: list[tuple[str, str]] = []
        self.is_complete = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.fields.append((name[1:].decode("latin-1").lower(), value.decode("latin-1").strip()))

    def on_headers_complete(self) -> None:
        self.is_complete = True


def parse_head(raw: bytes) -> Head:
    first, _, rest = raw.partition(b"\r\n")
    collector = _Collector()
    parser = httptools.HttpResponseParser(collector)
    # The proxy has accepted this header, and ICAP frames the body, so llhttp is only to split the
    # fields. A neutral first line and a mark before each name keep it from refusing a rare method
    # or a repeated Content-Length, which c-icap's client sends.
    parser.set_dangerous_leniencies(lenient_headers=True)
    try:
        parser.feed_data(b"HTTP/1.1 200 OK\r\n" + _FIELD_START.sub(b"_", rest))
    except httptools.HttpParserError as error:
        raise IcapError(f"a header is malformed: {error}") from None
    if not collector.is_complete:
        raise IcapError("a header lacks its empty line")
    return Head(raw, tuple(first.decode("latin-1").split(" ", 2)), tuple(collector.fields))


def write_head(first: str, fields: Fields) -> bytes:
    lines = [first, *(f"{name}: {value}" for name, value in fields), "\r\n"]
    return "\r\n".join(lines).encode("latin-1")
