"""Detecting a video or a PDF from its first bytes."""

import os
import re
from pathlib import Path

from tilegate.files.inputs import Source, open_source
from tilegate.imaging.formats import sniff

MEDIA_SNIFF_BYTES = 1032
"""How much `sniff_media` needs. Viewers accept a PDF's header anywhere in the first 1,024 bytes."""

_SIGNATURES = {
    "MP4": rb"....(?:ftyp|mdat)|\0...(?:moov|wide|free|skip|styp|sidx|moof|emsg|prft)",
    "MATROSKA": rb"\x1a\x45\xdf\xa3",
    # A packet starts every 188 bytes, or every 192 in a camera's files. The first is a table.
    "MPEGTS": rb"(?=.{0,187}\0)(?:G.{187}G.{187}G|....G.{191}G.{191}G)",
    "PDF": rb".{0,1024}?%PDF-\d",
}
_MEDIA = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()),
    re.DOTALL,
)


def sniff_media(head: bytes) -> str | None:
    """MP4 (with MOV), MATROSKA (with WebM), MPEGTS or PDF. None for an image, and anything else."""
    found = _MEDIA.match(head)
    return found.lastgroup if found and not sniff(head) else None


def is_media(source: Source) -> bool:
    """A pipe is not looked into, because that would take its first bytes."""
    if not isinstance(source, Path):
        return sniff_media(source[:MEDIA_SNIFF_BYTES]) is not None
    if not os.path.isfile(source):  # noqa: PTH113 (`Path.is_file` raises in an unreadable folder)
        return False
    with open_source(source) as file:
        return is_media(file.read(MEDIA_SNIFF_BYTES))
