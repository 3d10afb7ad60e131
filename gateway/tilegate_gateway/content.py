"""Telling from its label and its first bytes what a body is."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from tilegate.image_formats import MAX_PROLOG_BYTES, may_become_raster, may_become_svg, sniff
from tilegate.media.formats import MEDIA_SNIFF_BYTES, may_become_media, sniff_media
from tilegate_gateway.media.segments import is_fragment

Medium = Literal["image", "video", "pdf"]

SVG_TYPE = "image/svg+xml"

_HEADER_VALUE = re.compile(r'(?:[^",]++|"(?:[^"\\]++|\\.?)*+"?)++')
_TOKEN = r"[!#$%&'*+.^_`|~\w-]++"
_ESSENCE = re.compile(rf"\s*+({_TOKEN}/{_TOKEN})\s*+(?:;|\Z)", re.ASCII)
_SHOWN_TYPE = re.compile(
    r"image/(?:x-|x-ms-|vnd\.microsoft\.)?"
    r"(?:p?jpe?g|a?png|gif|webp|avif|bmp|icon?|svg\+xml|jxl|hei[cf]|tiff)"
)
_TEXT_TYPE = re.compile(r"text/.*|application/.*(?:json.*|script|\bxml|urlencoded)")
_LINES_TYPE = re.compile(
    r"text/event-stream|application/.*(?:ndjson|json-?(?:l|seq).*|stream\+json)"
)
_RAW_PHOTO = re.compile(r"[/.-](?:3fr|arw|cr2|dcr|dng|erf|iiq|kdc|mos|nef|nrw|pef|sr[2fw])\Z")
_VIDEO_TYPE = re.compile(r"video/.*|application/(?:mp4|vnd\.yt-ump)")
_VIDEO_NAME = re.compile(r"\.(?:avi|cmfv|flv|m2ts|m4[sv]|mkv|mov|mp4|mpe?g|ogv|ts|webm|wmv)\Z")
_UNSPECIFIC_TYPE = re.compile(r"|\w+/(?:octet-stream|(?:x-|force-)?download)")
_PDF_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+%PDF-")
_PDF_OBJECT = re.compile(rb"\d\s++obj\b")
_BINARY_BYTE = re.compile(rb"[\0-\x08\x0b\x0e-\x1a\x1c-\x1f]")  # as in the MIME Sniffing standard
_SHORT_SIGNATURES = ("BMP", "ICO", "JXL", "TIFF")
_ANY_ICON = (b"\0\0\1\0", b"\0\0\2\0")


class Kind(Enum):
    IMAGE = auto()
    MEDIA = auto()
    """A video, a segment of one, or a PDF."""
    TEXT = auto()
    """It may have pictures inside it, as `data:` URLs."""
    OTHER = auto()


@dataclass(frozen=True)
class Label:
    """What the headers say of a body."""

    media_type: str
    file_name: str = ""
    is_for_img: bool = False
    """A browser asked for it as a picture, and will show it whatever its type."""

    @property
    def says_image(self) -> bool:
        """Types such as `image/vnd.dxf` do not, because no browser shows them."""
        return self.is_for_img or bool(_SHOWN_TYPE.fullmatch(self.media_type))

    @property
    def declared_medium(self) -> Medium | None:
        """Video or PDF. The name counts only where the type says nothing."""
        name = self.file_name.lower() if _UNSPECIFIC_TYPE.fullmatch(self.media_type) else ""
        if self.media_type.endswith(("/pdf", "/x-pdf")) or name.endswith(".pdf"):
            return "pdf"
        is_video = _VIDEO_TYPE.fullmatch(self.media_type) or _VIDEO_NAME.search(name)
        return "video" if is_video else None

    @property
    def says_text(self) -> bool:
        return bool(_TEXT_TYPE.fullmatch(self.media_type))

    @property
    def says_lines(self) -> bool:
        """It is a stream of messages, each of which ends with a line break."""
        return bool(_LINES_TYPE.fullmatch(self.media_type))

    @property
    def says_raw_photo(self) -> bool:
        names = (self.media_type, self.file_name.lower())
        return not self.is_for_img and any(map(_RAW_PHOTO.search, names))


def effective_type(content_type: str) -> str:
    """The value that counts in a repeated header, by Fetch's "extract a MIME type"."""
    for value in reversed(_HEADER_VALUE.findall(content_type)):
        if (essence := _ESSENCE.match(value)) and essence[1] != "*/*":
            return str(value.strip())
    return ""


def media_type(content_type: str) -> str:
    return effective_type(content_type).partition(";")[0].strip().lower()


def classify(start: bytes, label: Label, *, ended: bool, is_cut: bool = False) -> Kind | None:
    """None means that it takes more bytes to tell. If `is_cut`, the file goes on unseen."""
    found = sniff(start)
    if found == "TIFF" and label.says_raw_photo:
        return Kind.OTHER
    # A piece of a page may begin with an icon.
    if found and (found, label.media_type) != ("SVG", "text/html"):
        return Kind.IMAGE
    # Browsers are more lenient than `sniff` with these two.
    if (start and label.media_type == SVG_TYPE) or (label.says_image and start[:4] in _ANY_ICON):
        return Kind.IMAGE
    if not ended and may_become_raster(start):
        return None
    if find_medium(start, label):
        return Kind.MEDIA
    if not (ended or is_cut) and _may_become_media(start, label):
        return None
    if _may_become_svg(start, label):
        if len(start) >= MAX_PROLOG_BYTES and label.media_type.endswith("xml"):
            return Kind.IMAGE
        if len(start) < MAX_PROLOG_BYTES and not ended:
            return None
    return Kind.TEXT if label.says_text or not _BINARY_BYTE.search(start) else Kind.OTHER


def find_medium(start: bytes, label: Label) -> Medium | None:
    """Video or PDF, if the bytes are one. Text and archives may only contain a signature."""
    start = start[:MEDIA_SNIFF_BYTES]
    if (found := sniff_media(start)) == "PDF":
        is_plain = _PDF_START.match(start) and (
            _PDF_OBJECT.search(start) or _BINARY_BYTE.search(start) or not start.isascii()
        )
        return "pdf" if is_plain or label.declared_medium == "pdf" else None
    return "video" if (found or is_fragment(start)) and _BINARY_BYTE.search(start) else None


def medium_of(file: bytes) -> Medium:
    """For a file that is to be judged."""
    if (found := sniff_media(file)) == "PDF":
        return "pdf"
    return "video" if found or is_fragment(file) else "image"


def may_be_lookalike(start: bytes, label: Label) -> bool:
    """Whether only a short signature, which other files may have by chance, says what it is."""
    if sniff_media(start):
        return label.says_text
    return not label.says_image and sniff(start) in _SHORT_SIGNATURES


def _may_become_media(start: bytes, label: Label) -> bool:
    if label.declared_medium or _PDF_START.match(start):
        return len(start) < MEDIA_SNIFF_BYTES
    return may_become_media(start)


def _may_become_svg(start: bytes, label: Label) -> bool:
    # Long polls send white space to keep their connection open, and it must not be held.
    is_keep_alive = label.says_text and not label.media_type.endswith("xml") and start.isspace()
    return label.media_type != "text/html" and not is_keep_alive and may_become_svg(start)
