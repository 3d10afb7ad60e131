"""Detecting a file's format from its first bytes."""

import re

SNIFF_BYTES = 4096
"""How much `sniff` needs. Raster formats need 64 bytes; an SVG's root must start in this many."""

_MAX_PROLOG = 2**20
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(?:....){0,13}?avi[fs]",
    "HEIC": rb"....ftyp(?:....){0,13}?(?:he[iv][cxms]|mif1|msf1)",
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "ICO": rb"\0\0[\1\2]\0[^\0]\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
}
_RASTER = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()),
    re.DOTALL,
)
# The quantifiers are possessive, so that matching takes linear time.
_SVG = re.compile(
    r"""(?: \s++ | <\?.*?\?> | <!--.*?--> | <!DOCTYPE [^>\[]*+ (?:\[.*?\]\s*+)? > )*+
    <(?:[\w.-]++:)?svg[\s>/]""",
    re.DOTALL | re.VERBOSE,
)


def sniff(head: bytes) -> str | None:
    """The image format that a body's first `SNIFF_BYTES` bytes (or more) show, if any.

    One of JPEG, PNG, GIF, WEBP, AVIF, HEIC, JXL, BMP, ICO, TIFF and SVG.
    """
    if raster := _RASTER.match(head):
        return raster.lastgroup
    # Dropping zero bytes lets the same pattern match UTF-8 and UTF-16.
    markup = head[:_MAX_PROLOG].replace(b"\0", b"").decode("ascii", "ignore")
    return "SVG" if _SVG.match(markup) else None
