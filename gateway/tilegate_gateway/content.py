"""Telling from its type and its first bytes whether a body is an image."""

from tilegate.imaging import SNIFF_BYTES, sniff

_RASTER_BYTES = 64
_BEFORE_MARKUP = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"  # white space and byte-order marks


def media_type(content_type: str) -> str:
    """If the header is repeated, browsers take the last one."""
    return content_type.partition(";")[0].rpartition(",")[2].strip().lower()


def is_image(start: bytes, declared: str, *, ended: bool) -> bool | None:
    """None means that it takes more bytes to tell. `declared` is the media type."""
    found = sniff(start[:SNIFF_BYTES])
    # A piece of a page may begin with an icon.
    if found and (found, declared) != ("SVG", "text/html"):
        return True
    if start and declared.startswith("image/"):
        return True
    may_be_svg = declared != "text/html" and start.lstrip(_BEFORE_MARKUP)[:1] in (b"<", b"")
    enough = SNIFF_BYTES if may_be_svg else _RASTER_BYTES
    return False if ended or len(start) >= enough else None
