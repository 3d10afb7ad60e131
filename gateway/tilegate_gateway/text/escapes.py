"""How HTML, scripts, JSON, CSS and forms spell a character, alone or inside one another."""

import html
import re
from functools import lru_cache
from html.entities import html5

LONGEST_BYTES = 24
"""No escape that is recognised is longer."""
UNFINISHED = re.compile(rb"(?:\\{1,8}\w{0,5}|%\w{0,5}|(?:&|\\{1,8}u0026)(?:amp;)?#?\w{0,8})?\Z")
"""Matches at the end of the text, or where more text could complete an escape."""

# Each level of JSON inside JSON doubles the backslashes.
_BACKSLASHES = rb"\\{1,8}+"
_AMPERSAND = rb"(?:&|\\{1,8}+u0026)(?:amp;)?"
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_SCRIPT_ESCAPE = re.compile(rb"\\(?:x(\w\w)|u(\w{4})|\r?\n|(.))", re.DOTALL)
_ANY_ESCAPE = re.compile(
    rb"%b(?P<entity>#?\w{1,8};)|(?:%%(?:25){0,2}|%b(?:x|u00)|\\(?=[23]))(?P<hex>[0-9a-f]{2})"
    rb"|%b(?P<letter>.)" % (_AMPERSAND, _BACKSLASHES, _BACKSLASHES),
    re.DOTALL | re.IGNORECASE,
)


def escaped(characters: bytes) -> bytes:
    """A pattern for any escape that stands for one of these ASCII characters."""
    hexadecimal = b"(?:%b)" % b"|".join(b"%02x" % code for code in characters)
    decimal = b"(?:%b)" % b"|".join(b"%d" % code for code in characters)
    names = [name.encode() for name, text in html5.items() if _is_one_of(text, characters)]
    entities = [b"#x0{0,4}%b;" % hexadecimal, b"#0{0,4}%b;" % decimal]
    entities += [name for name in names if name.endswith(b";")]
    letters = [letter for letter, text in _LETTERS.items() if text in characters]
    letters += [re.escape(bytes([code])) for code in characters if code in b"/+=,:\r\n"]
    forms = [
        b"%b(?:%b)" % (_BACKSLASHES, b"|".join([*letters, b"(?:x|u00)" + hexadecimal])),
        rb"\\(?=[23])%b ?" % hexadecimal,  # CSS
        b"%%(?:25){0,2}%b" % hexadecimal,
        b"%b(?:%b)" % (_AMPERSAND, b"|".join(entities)),
    ]
    return rb"(?=[\\%%&])(?i:%b)" % b"|".join(forms)


def spelled(characters: bytes) -> bytes:
    """A pattern for one of these characters, escaped or not."""
    return b"(?:[%b]|%b)" % (re.escape(characters), escaped(characters))


def unescape_all(text: bytes) -> bytes:
    """Undo every level at once. That is right only where no `%`, `&` or backslash is meant."""
    return _ANY_ESCAPE.sub(lambda found: _character(found[0]), text)


def unescape_script(text: bytes) -> bytes:
    """Undo one level of a string in JavaScript or JSON."""
    return _SCRIPT_ESCAPE.sub(_script_character, text)


def unescape_html(text: bytes) -> bytes:
    return html.unescape(text.decode(errors="replace")).encode()


def _is_one_of(text: str, characters: bytes) -> bool:
    return len(text) == 1 and text.isascii() and ord(text) in characters


@lru_cache(256)
def _character(escape: bytes) -> bytes:
    found = _ANY_ESCAPE.match(escape)
    assert found
    if found["entity"]:
        return unescape_html(b"&" + found["entity"])
    if found["hex"]:
        return bytes([int(found["hex"], 16)])
    return _LETTERS.get(found["letter"], found["letter"])


def _script_character(found: re.Match[bytes]) -> bytes:
    try:
        if code := found[1] or found[2]:
            return chr(int(code, 16)).encode(errors="replace")
    except ValueError:
        return found[0]
    return _LETTERS.get(found[3], found[3] or b"")
