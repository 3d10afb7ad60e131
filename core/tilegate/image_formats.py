"""Detecting a file's format from its first bytes."""

import re
from collections.abc import Mapping

SNIFF_BYTES = 4096
"""Enough for `sniff`, except for an SVG with a longer prolog. Raster formats need 144 bytes."""
MAX_PROLOG_BYTES = 2**20
"""An SVG's root must start within this many bytes."""


class Signatures:
    """Formats by the pattern of their first bytes. The first that matches counts."""

    def __init__(self, patterns: Mapping[str, bytes], examples: tuple[bytes, ...]) -> None:
        groups = (b"(?P<%b>%b)" % (name.encode(), start) for name, start in patterns.items())
        self._pattern = re.compile(b"|".join(groups), re.DOTALL)
        self._examples = examples

    def find(self, head: bytes) -> str | None:
        return found.lastgroup if (found := self._pattern.match(head)) else None

    def may_match_later(self, head: bytes) -> bool:
        """Whether a start that is too short matches when it is completed from an example."""
        count = len(head)
        return any(self.find(head + each[count:]) for each in self._examples if count < len(each))


_MAX_FTYP_BYTES = 144  # Chromium reads 32 compatible brands
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"\0...ftyp(?:....){0,33}?avi[fs]",
    "HEIC": rb"\0...ftyp(?:....){0,13}?(?:he[iv][cxms]|mif1|msf1)",
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "ICO": rb"\0\0[\1\2]\0[^\0]\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
}
_EXAMPLES = (
    b"\xff\xd8\xff",
    b"\x89PNG\r\n\x1a\n",
    b"GIF89a",
    b"RIFF\0\0\0\0WEBP",
    b"\0\0\0\x18ftypavif",
    b"\0\0\0\x0cJXL \r\n\x87\n",
    b"BM" + bytes(12) + b"\x28\0\0\0",
    b"\0\0\1\0\1\0",
    b"II*\0",
    b"MM\0*",
)
_RASTER = Signatures(_SIGNATURES, _EXAMPLES)
# The quantifiers are possessive, so that matching takes linear time.
_PROLOG = r"(?: \s++ | <\?.*?\?> | <!--.*?--> | <!DOCTYPE [^>\[]*+ (?:\[.*?\]\s*+)? > )*+"
_SVG = re.compile(_PROLOG + r"<(?:[\w.-]++:)?svg[\s>/]", re.DOTALL | re.VERBOSE)
_NO_ROOT_YET = re.compile(
    _PROLOG + r"(?: <\? | <!-- | <!DOCTYPE | (?:<!?[\w.:-]*+)? \Z )", re.DOTALL | re.VERBOSE
)
_MARKUP_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff]{0,3}+\0?(?:[\s<]|\Z)")


def sniff(head: bytes) -> str | None:
    """The image format that a body's first `SNIFF_BYTES` bytes (or more) show, if any.

    One of JPEG, PNG, GIF, WEBP, AVIF, HEIC, JXL, BMP, ICO, TIFF and SVG.
    """
    if raster := _RASTER.find(head):
        return raster
    return "SVG" if _SVG.match(_as_markup(head)) else None


def may_become_raster(head: bytes) -> bool:
    """Whether more bytes could make `sniff` find a raster format where it finds none yet."""
    if head[:1] == b"\0" and head[4:8] == b"ftyp":
        box_bytes = int.from_bytes(head[:4])  # 0 and 1 stand for sizes that are given elsewhere
        return len(head) < (box_bytes if 1 < box_bytes < _MAX_FTYP_BYTES else _MAX_FTYP_BYTES)
    return _RASTER.may_match_later(head)


def may_become_svg(head: bytes) -> bool:
    """Whether `head` may be XML whose root element has not been named yet."""
    return bool(_MARKUP_START.match(head) and _NO_ROOT_YET.match(_as_markup(head)))


def _as_markup(head: bytes) -> str:
    """Dropping zero bytes lets the same patterns match UTF-8 and UTF-16."""
    return head[:MAX_PROLOG_BYTES].replace(b"\0", b"").decode("ascii", "ignore")
