"""Detecting a video or a PDF from its first bytes."""

import os
import re
from pathlib import Path

from tilegate.files.inputs import Source, open_source
from tilegate.image_formats import Signatures, may_become_svg, sniff

MEDIA_SNIFF_BYTES = 1280
"""How much `sniff_media` needs. Viewers accept a PDF's header anywhere in the first 1,024 bytes."""

_SIGNATURES = {
    "MP4": rb"....(?:ftyp|mdat)|\0...(?:moov|wide|free|skip|styp|sidx|moof|emsg|prft)",
    "MATROSKA": rb"\x1a\x45\xdf\xa3",
    # A packet starts every 188 bytes, or every 192 in a camera's files. The first is a table.
    "MPEGTS": rb"(?=.{0,187}\0)(?:G.{187}G.{187}G|....G.{191}G.{191}G)",
    # A header that is not at the start needs an object after it, since a text may mention one.
    "PDF": rb"%PDF-\d|.{1,1024}?%PDF-\d[^\r\n]*+(?:\s|%[^\r\n]*+)*+\d++\s++\d++\s++obj",
}
_EXAMPLES = (
    b"\0\0\0\x18styp",
    b"\0\0\0\x18sidx",
    b"\0\0\0\x18moof",
    b"\x1a\x45\xdf\xa3",
    b"%PDF-1",
)
_MEDIA = Signatures(_SIGNATURES, _EXAMPLES)
_FIRST_PACKET = re.compile(rb"(?:....)?G@(?:[\0\x11]|\Z)", re.DOTALL)
_THREE_PACKETS_BYTES = 389


def sniff_media(head: bytes) -> str | None:
    """MP4 (with MOV), MATROSKA (with WebM), MPEGTS or PDF. None for an image, and anything else."""
    head = head[:MEDIA_SNIFF_BYTES]
    found = _MEDIA.find(head)
    # An SVG's opening comment could hold any of the signatures.
    return found if found and not sniff(head) and not may_become_svg(head) else None


def may_become_media(head: bytes) -> bool:
    """Whether more bytes could give `head` a signature that starts at its first byte."""
    if len(head) < _THREE_PACKETS_BYTES and _FIRST_PACKET.match(head):
        return True
    return _MEDIA.may_match_later(head)


def is_media(source: Source) -> bool:
    """A pipe is not looked into, because that would take its first bytes."""
    if not isinstance(source, Path):
        return sniff_media(source) is not None
    if not os.path.isfile(source):  # noqa: PTH113 (`Path.is_file` raises in an unreadable folder)
        return False
    with open_source(source) as file:
        return is_media(file.read(MEDIA_SNIFF_BYTES))
