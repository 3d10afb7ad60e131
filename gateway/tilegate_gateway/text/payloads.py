"""What follows the comma of a `data:` URL: where it ends, what it holds, and its replacement.

A replacement is as long as the payload, so that `Content-Length` stays true, and so do the lengths
that some pages' scripts put before each message.
"""

import base64
import re
import string
from typing import Protocol
from urllib.parse import quote_from_bytes, unquote_to_bytes
from xml.parsers import expat

from tilegate.imaging import sniff
from tilegate_gateway.text import escapes
from tilegate_gateway.text.escapes import escaped, spelled

_DIGITS = (string.ascii_letters + string.digits + "+/").encode()
_NOT_DIGITS = bytes(set(range(256)) - set(_DIGITS))
_SPACE = b" \t\r\n"
_GAP = re.compile(rb"(?<!\\[23]\w)%b++" % spelled(_SPACE))  # a space may end an escape in CSS
_PADDING = re.compile(spelled(b"=") + b"{0,2}")
_ESCAPE_OR_SPACE = re.compile(rb"[\s=]|" + escaped(_DIGITS + _SPACE + b"="))
_BASE64 = {
    is_line: re.compile(b"(?:[%b]++|%b)*+" % (_DIGITS + space, escaped(_DIGITS + _SPACE)))
    for is_line, space in [(False, _SPACE), (True, b" \t")]
}
_LONGEST_WORD, _LONGEST_PHRASE = 31, 256

_OPENER = re.compile(rb"""(?:\\*["'`]|\\+(?:x|u00)2[27]|&(?:quot|apos|#0*3[49]|#x2[27]);|\()\Z""")
_UNQUOTED_END = rb"""[\s"<>&]"""
_SVG_END = re.compile(rb"(?s:.*)(?:svg|%b)%b" % (spelled(b"/"), spelled(b">")))
_SRCSET_DESCRIPTOR = re.compile(rb" [\d.]{1,8}[xw]\s?(?:,|\Z)")
_MAX_STRING_LEVELS = 3


class Payload(Protocol):
    def find_end(self, text: bytearray, start: int, stop: int) -> int | None:
        """None if it may go on past `stop`. A later call goes on where this one left off."""

    def trim(self, raw: bytes) -> bytes:
        """Take off the end whatever belongs to the text around the URL."""

    def decode(self, raw: bytes, *, is_whole: bool) -> bytes: ...

    def encode(self, picture: bytes, raw: bytes) -> bytes:
        """`picture` in the place of `raw`. It is longer than `raw` only if it does not fit."""


class Base64:
    def __init__(self, *, is_line: bool) -> None:
        self._pattern = _BASE64[is_line]
        self._length = 0

    def find_end(self, text: bytearray, start: int, stop: int) -> int | None:
        digits_end = _end(self._pattern, text, start + self._length, stop)
        self._length = digits_end - start
        end = _end(_PADDING, text, digits_end, stop)
        return None if escapes.UNFINISHED.match(text, end, stop) else end

    def trim(self, raw: bytes) -> bytes:
        """Base64 may have white space in it, but so do the words that follow an unquoted URL."""
        gaps = list(_GAP.finditer(raw, max(0, len(raw) - _LONGEST_PHRASE)))
        word_ends = [len(raw)]
        while gaps and word_ends[-1] - gaps[-1].end() <= _LONGEST_WORD:
            word_ends.append(gaps.pop().start())
        if len(word_ends) == 1 or len(raw) - word_ends[-1] > _LONGEST_PHRASE - _LONGEST_WORD:
            return raw
        is_wrapped = _GAP.search(raw, _LONGEST_WORD, word_ends[-1])
        has_short_last_line = is_wrapped and not _GAP.fullmatch(raw, word_ends[-1], word_ends[-2])
        return raw[: word_ends[-2 if has_short_last_line else -1]]

    def decode(self, raw: bytes, *, is_whole: bool) -> bytes:
        digits = escapes.unescape_all(raw).translate(None, _NOT_DIGITS)
        return base64.b64decode((digits[:-1] if len(digits) % 4 == 1 else digits) + b"==")

    def encode(self, picture: bytes, raw: bytes) -> bytes:
        # Base64 comes in fours, so the payload's own escapes make up its length. They go after the
        # picture's end, where a raster format ignores them. SVG would not, and gets spaces.
        kept = _ESCAPE_OR_SPACE.findall(raw)
        room = len(raw) - sum(map(len, kept))
        if sniff(picture) == "SVG" or len(picture) > room // 4 * 3:
            return base64.b64encode(_padded(picture, len(raw) // 4 * 3)).ljust(len(raw))
        digits, end = base64.b64encode(_padded(picture, room))[:room], b"".join(kept)
        # Where the payload escapes a sign, the text around it may require that.
        for sign, escape in {escapes.unescape_all(each)[:1]: each for each in set(kept)}.items():
            if sign in (b"+", b"/"):
                count = min(digits.count(sign), kept.count(escape))
                digits, end = digits.replace(sign, escape, count), end.replace(escape, b"A", count)
        return digits + end


class PercentEncoded:
    """It may have nearly any character in it, so it ends with the quote that came before it."""

    def __init__(self, before: bytes, *, is_line: bool) -> None:
        closer = _UNQUOTED_END
        if opener := _OPENER.search(before):
            closer = rb"(?<!\\)" + re.escape(opener[0].replace(b"(", b")"))
        self._closer = re.compile(closer + (rb"|[\r\n]" if is_line else b""), re.IGNORECASE)
        self._length = 0

    def find_end(self, text: bytearray, start: int, stop: int) -> int | None:
        closer = self._closer.search(text, start + self._length, stop)
        self._length = max(0, stop - start - escapes.LONGEST_BYTES)
        return closer.start() if closer else None

    def trim(self, raw: bytes) -> bytes:
        raw = _SRCSET_DESCRIPTOR.split(raw, maxsplit=1)[0]
        is_svg = sniff(self.decode(raw[:_LONGEST_PHRASE], is_whole=False)) in ("SVG", None)
        return found[0] if is_svg and (found := _SVG_END.match(raw)) else raw

    def decode(self, raw: bytes, *, is_whole: bool) -> bytes:
        """Nothing says what the URL is inside of, so each reading is tried."""
        for _ in range(_MAX_STRING_LEVELS):
            raw = escapes.unescape_script(raw)
        for unwrap in (bytes, escapes.unescape_html, _unescape_form):
            data = unquote_to_bytes(unwrap(raw))
            found = sniff(data)
            # A script that builds an SVG from pieces has only a piece between its quotes.
            if found and not (found == "SVG" and is_whole and not _is_well_formed(data)):
                return data
        return b"" if is_whole else escapes.unescape_all(raw)

    def encode(self, picture: bytes, raw: bytes) -> bytes:
        spare = len(raw) - len(quote_from_bytes(picture, safe=""))
        return quote_from_bytes(_padded(picture, len(picture) + spare), safe="").encode()


def _end(pattern: re.Pattern[bytes], text: bytearray, start: int, stop: int) -> int:
    found = pattern.match(text, start, stop)
    return found.end() if found else start


def _unescape_form(text: bytes) -> bytes:
    return unquote_to_bytes(text.replace(b"+", b" "))


def _is_well_formed(markup: bytes) -> bool:
    try:
        expat.ParserCreate().Parse(markup, True)
    except (expat.ExpatError, LookupError, ValueError):  # the last two are for its encoding
        return False
    return True


def _padded(picture: bytes, length: int) -> bytes:
    """The filler follows a raster picture's end, or lengthens an SVG's last attribute."""
    at = picture.rindex(b'"') if sniff(picture) == "SVG" else len(picture)
    return picture[:at] + b"A" * (length - len(picture)) + picture[at:]
