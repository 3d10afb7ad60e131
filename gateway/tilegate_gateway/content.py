"""Telling from its label and its first bytes what a body is."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from tilegate.imaging.formats import MAX_PROLOG_BYTES, may_become_raster, may_become_svg, sniff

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
_BINARY_BYTE = re.compile(rb"[\0-\x08\x0b\x0e-\x1a\x1c-\x1f]")  # as in the MIME Sniffing standard
_SHORT_SIGNATURES = ("BMP", "ICO", "JXL", "TIFF")
_ANY_ICON = (b"\0\0\1\0", b"\0\0\2\0")


class Kind(Enum):
    IMAGE = auto()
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


def classify(start: bytes, label: Label, *, ended: bool) -> Kind | None:
    """None means that it takes more bytes to tell."""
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
    if _may_become_svg(start, label):
        if len(start) >= MAX_PROLOG_BYTES and label.media_type.endswith("xml"):
            return Kind.IMAGE
        if len(start) < MAX_PROLOG_BYTES and not ended:
            return None
    return Kind.TEXT if label.says_text or not _BINARY_BYTE.search(start) else Kind.OTHER


def may_be_lookalike(start: bytes, label: Label) -> bool:
    """Whether only a short signature, which other files may have by chance, says "image"."""
    return not label.says_image and sniff(start) in _SHORT_SIGNATURES


def _may_become_svg(start: bytes, label: Label) -> bool:
    # Long polls send white space to keep their connection open, and it must not be held.
    is_keep_alive = label.says_text and not label.media_type.endswith("xml") and start.isspace()
    return label.media_type != "text/html" and not is_keep_alive and may_become_svg(start)
