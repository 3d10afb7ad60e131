"""The bytes of a connection as ICAP requests and pieces of their bodies. It does no I/O."""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from itertools import pairwise
from typing import TypeVar

from tilegate_gateway.icap.heads import Head, IcapError, parse_head
from tilegate_gateway.settings import MAX_HEAD_BYTES

_MAX_LINE_BYTES = 1024
_CHUNK_LINE = re.compile(rb"([0-9a-fA-F]{1,15})[ \t]*(;.*)?\r\n")
_NUMBER = re.compile(r"[0-9]{1,9}")
_SECTIONS = {
    "OPTIONS": re.compile(r"null-body|opt-body"),
    "REQMOD": re.compile(r"(req-hdr,)?(null|req)-body"),
    "RESPMOD": re.compile(r"(req-hdr,)?(res-hdr,)?(null|res)-body"),
}


@dataclass(frozen=True)
class Request:
    icap: Head
    http_request: Head
    http_response: Head
    has_body: bool
    has_preview: bool

    @property
    def method(self) -> str:
        return self.icap.words[0]


@dataclass(frozen=True)
class End:
    """The end of a body, or with `has_more` of its preview. The rest comes only on request."""

    has_more: bool = False


Event = Request | bytes | End
T = TypeVar("T")
Waiting = Generator[None, None, T]
"""Yields each time that it needs more bytes."""


class Parser:
    """Gives a `Request`, and if it has a body, pieces of that and an `End`; then the next one."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._continued = False
        self._events = self._requests()

    @property
    def is_empty(self) -> bool:
        return not self._buffer

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next_event(self) -> Event | None:
        """None means that it needs more bytes. After an `IcapError` the parser is of no use."""
        return next(self._events)

    def continue_body(self) -> None:
        """After the end of a preview: what follows is the rest of the body, not a new request."""
        self._continued = True

    def _requests(self) -> Iterator[Event | None]:
        while True:
            icap = parse_head((yield from self._until(b"\r\n\r\n", MAX_HEAD_BYTES)))
            lengths, has_body = _sections(icap)
            preview = _number(icap.get("preview")) if icap.get("preview") else None
            heads = {"req-hdr": Head(), "res-hdr": Head()}
            for name, length in lengths.items():
                heads[name] = parse_head((yield from self._exactly(length)))
            yield Request(icap, heads["req-hdr"], heads["res-hdr"], has_body, preview is not None)
            if not has_body:
                continue
            is_whole = yield from self._chunks(preview)
            self._continued = False
            yield End(has_more=preview is not None and not is_whole)
            if self._continued:
                yield from self._chunks(None)
                yield End()

    def _chunks(self, most: int | None) -> Generator[bytes | None, None, bool]:
        """Returns whether the last chunk says `ieof`."""
        total = 0
        while True:
            line = _CHUNK_LINE.fullmatch((yield from self._until(b"\r\n", _MAX_LINE_BYTES)))
            if not line:
                raise IcapError("a chunk's size is malformed")
            left = int(line[1], 16)
            if not left:
                yield from self._trailer()
                return b"ieof" in [word.strip() for word in (line[2] or b"").split(b";")]
            total += left
            if most is not None and total > most:
                raise IcapError("the preview is longer than was announced")
            while left:
                while not self._buffer:
                    yield None
                piece = self._take(left)
                left -= len(piece)
                yield piece
            if (yield from self._exactly(2)) != b"\r\n":
                raise IcapError("a chunk is longer than its size says")

    def _trailer(self) -> Waiting[None]:
        left = MAX_HEAD_BYTES
        while (line := (yield from self._until(b"\r\n", left))) != b"\r\n":
            left -= len(line)

    def _until(self, end: bytes, limit: int) -> Waiting[bytes]:
        start = 0
        while (found := self._buffer.find(end, start, limit)) < 0:
            if len(self._buffer) >= limit:
                raise IcapError("a header or a line is too long")
            start = max(0, len(self._buffer) - len(end))
            yield None
        return self._take(found + len(end))

    def _exactly(self, count: int) -> Waiting[bytes]:
        while len(self._buffer) < count:
            yield None
        return self._take(count)

    def _take(self, most: int) -> bytes:
        taken = bytes(memoryview(self._buffer)[:most])
        del self._buffer[:most]
        return taken


def _sections(icap: Head) -> tuple[dict[str, int], bool]:
    """The length of each HTTP header that follows, and whether a body does."""
    if len(icap.words) != 3 or not icap.words[2].startswith("ICAP/"):
        raise IcapError("this is not an ICAP request")
    method, _, version = icap.words
    if version != "ICAP/1.0":
        raise IcapError("only ICAP/1.0 is spoken", HTTPStatus.HTTP_VERSION_NOT_SUPPORTED)
    if method not in _SECTIONS:
        raise IcapError("the method is unknown", HTTPStatus.NOT_IMPLEMENTED)
    listed = icap.get("encapsulated") or ("null-body=0" if method == "OPTIONS" else "")
    entries = [entry.strip().partition("=") for entry in listed.lower().split(",")]
    names = [name for name, _, _ in entries]
    if not _SECTIONS[method].fullmatch(",".join(names)):
        raise IcapError("the Encapsulated header does not fit the method")
    offsets = [_number(offset) for _, _, offset in entries]
    lengths = [after - before for before, after in pairwise(offsets)]
    if offsets[0] or not all(0 < length <= MAX_HEAD_BYTES for length in lengths):
        raise IcapError("an encapsulated header is misplaced or too long")
    return dict(zip(names, lengths, strict=False)), names[-1] != "null-body"


def _number(text: str) -> int:
    if not _NUMBER.fullmatch(text):
        raise IcapError("a number is malformed")
    return int(text)
