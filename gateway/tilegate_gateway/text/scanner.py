"""Splitting a stream of text into plain stretches and the pictures of its `data:` URLs."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from tilegate.errors import ImageError, TilegateError
from tilegate.image_formats import may_become_raster, may_become_svg
from tilegate.imaging import display_size, sniff
from tilegate.imaging.sampler import is_too_small
from tilegate_gateway.content import Label, find_medium
from tilegate_gateway.text.escapes import escaped, spelled
from tilegate_gateway.text.payloads import Base64, Payload, PercentEncoded

FRAGMENT_BYTES = 1024
"""Scripts hold the starts of pictures, to compare or complete them. Those are shorter."""

_COMMA = spelled(b",")
# Both are matched on lower-case text and begin with a literal, which `re` finds quickly. The media
# type does not matter, because browsers go by the bytes.
_BASE64_START = re.compile(rb"base64%b{0,8}%b" % (spelled(b" "), _COMMA))
_PERCENT_START = re.compile(
    rb"data%b(image)?(?:[\w/+;=. -]|%b){0,100}+%b(?(1)|(?=[<%%\\&]))"
    % (spelled(b":"), escaped(b"/+;= "), _COMMA)
)
_CONTEXT_BYTES = 256
_OPENER_BYTES = 16
_SNIFFED_BYTES = 512
_NO_LABEL = Label("")
_QUICK_BYTES, _QUICK_URLS = 2**18, 64


@dataclass(frozen=True)
class Embedded:
    raw: bytes
    """The URL's payload, as it stands in the text."""
    payload: Payload
    picture: bytes
    error: TilegateError | None = None
    """Why only the start of the picture was read, if so."""


Segment = bytes | Embedded
"""Joined, the segments' bytes are the text."""


class Scanner:
    """Holds back only a payload that may be a picture, and never the text before it."""

    def __init__(self, *, has_lines: bool = False) -> None:
        self._has_lines = has_lines
        self._text = bytearray()
        """The end of what has been handed out, as context, and then what has not."""
        self._handed = 0
        self._searched = 0
        """No payload that begins before this is still to be found."""
        self._starts: deque[tuple[int, bytes | None]] = deque()
        """Where payloads begin, and for a percent-encoded one, the text before its URL."""
        self._payload: Payload | None = None
        """The payload that begins at `_handed`, while it is held."""
        self._is_sniffed = False
        self._rejected_end = 0

    @property
    def held_bytes(self) -> int:
        return len(self._text) - self._handed

    @property
    def has_much_work(self) -> bool:
        """Whether `split` may take more than a few milliseconds."""
        return self.held_bytes > _QUICK_BYTES or len(self._starts) > _QUICK_URLS

    def add(self, piece: bytes) -> None:
        self._text += piece
        self._find_starts(len(piece))

    def split(self, *, is_last: bool = False) -> list[Segment]:
        """Hand out all that has been added and need not be held."""
        segments = [segment for segment in self._split(is_last) if segment]
        self._forget()
        return segments

    def give_up(self, error: TilegateError) -> list[Segment]:
        """Hand out the held payload as a picture that cannot be judged."""
        payload, self._payload = self._payload, None
        if payload is None:
            return []
        raw = self._take(len(self._text))
        start = payload.decode(raw[: 2**16], is_whole=False)
        return [Embedded(raw, payload, start, error), *self.split()]

    def _find_starts(self, new_bytes: int) -> None:
        offset = max(0, len(self._text) - new_bytes - _CONTEXT_BYTES)
        text = bytes(self._text[offset:]).lower()
        found: dict[int, bytes | None] = {
            url.end(): text[max(0, url.start() - _OPENER_BYTES) : url.start()]
            for url in _PERCENT_START.finditer(text)
        }
        found |= {marker.end(): None for marker in _BASE64_START.finditer(text)}
        for start in sorted(found):
            if offset + start >= self._searched:
                self._starts.append((offset + start, found[start]))
                self._searched = offset + start + 1

    def _split(self, is_last: bool) -> Iterator[Segment]:
        while self._payload or self._starts:
            if self._payload is None:
                yield self._begin_payload()
            elif (segment := self._read_payload(self._payload, is_last)) is not None:
                self._payload = None
                yield segment
            else:
                return
        yield self._take(len(self._text))

    def _begin_payload(self) -> bytes:
        """Returns the text before it."""
        start, before = self._starts.popleft()
        self._is_sniffed = False
        if start < self._handed:
            return b""
        if before is None:
            self._payload = Base64(is_line=self._has_lines)
        elif start >= self._rejected_end:  # reading a rejected payload again takes quadratic time
            self._payload = PercentEncoded(before, is_line=self._has_lines)
        return self._take(start)

    def _read_payload(self, payload: Payload, is_last: bool) -> Segment | None:
        """None if it takes more text. A payload that is no picture is left for the next search."""
        text, start, end = self._text, self._handed, None
        if not self._is_sniffed:
            stop = min(len(text), start + _SNIFFED_BYTES)
            end = payload.find_end(text, start, stop)
            if end is None and stop - start == _SNIFFED_BYTES:
                if not _may_begin_picture(payload.decode(bytes(text[start:stop]), is_whole=False)):
                    return b""
                self._is_sniffed = True
        if self._is_sniffed:
            end = payload.find_end(text, start, len(text))
        if end is None and not is_last:
            return None
        raw = payload.trim(bytes(text[start:end]))
        picture = payload.decode(raw, is_whole=True)
        if not _shows_something(picture):
            self._rejected_end = start + len(raw)
            return b""
        self._handed += len(raw)
        return Embedded(raw, payload, picture)

    def _take(self, end: int) -> bytes:
        start, self._handed = self._handed, max(self._handed, end)
        return bytes(self._text[start:end])

    def _forget(self) -> None:
        if (count := self._handed - _CONTEXT_BYTES) > 0:
            del self._text[:count]
            self._handed -= count
            self._searched -= count
            self._rejected_end -= count
            self._starts = deque((start - count, before) for start, before in self._starts)


def _may_begin_picture(start: bytes) -> bool:
    is_known = sniff(start) or find_medium(start, _NO_LABEL)
    return bool(is_known) or may_become_raster(start) or may_become_svg(start)


def _shows_something(picture: bytes) -> bool:
    """Spacers and fragments are left alone even while the server is down."""
    found = sniff(picture)
    if len(picture) >= FRAGMENT_BYTES:
        return bool(found or find_medium(picture, _NO_LABEL))
    if found is None:
        return False
    try:
        return not is_too_small(display_size(picture)) or found == "SVG"
    except ImageError as error:
        return error.reason != "damaged"
