"""Partial responses. A piece of an image cannot be judged, and a later piece cannot be told."""

import hashlib
import re
from dataclasses import dataclass
from typing import Self

from cachetools import LRUCache

from tilegate_gateway.icap.heads import Head
from tilegate_gateway.icap.parser import Request

_RANGE = re.compile(r"bytes[ =]+([0-9]{1,19})-([0-9]{1,19})/([0-9]{1,19}|\*)", re.IGNORECASE)
_READ_IN_PIECES = ("video/", "audio/", "application/pdf")
_REMEMBERED_FILES = 50_000


@dataclass(frozen=True)
class Extent:
    """How much of its file a response holds."""

    has_start: bool
    is_whole: bool
    file_size: str

    @classmethod
    def of(cls, response: Head) -> Self:
        if response.subject != "206":
            return cls(True, True, response.get("content-length"))
        if not (found := _RANGE.fullmatch(response.get("content-range"))):
            return cls(False, False, "")
        has_start = int(found[1]) == 0
        return cls(has_start, has_start and found[3] == str(int(found[2]) + 1), found[3])


class KnownFiles:
    """What the first bytes of recent files showed, so that a download can be resumed."""

    def __init__(self) -> None:
        self._is_image = LRUCache[bytes, bool](_REMEMBERED_FILES)

    def note(self, request: Request, extent: Extent, is_image: bool) -> None:
        if request.http_request.subject and extent.file_size.isdecimal():
            self._is_image[_key(request, extent)] = is_image

    def may_be_image(self, request: Request, extent: Extent, declared: str) -> bool:
        """Guess for a range whose bytes do not show the type of its file."""
        if declared.startswith("image/"):
            return True
        return self._is_image.get(_key(request, extent), not declared.startswith(_READ_IN_PIECES))


def _key(request: Request, extent: Extent) -> bytes:
    asked, answer = request.http_request, request.http_response
    version = (answer.get("etag"), answer.get("last-modified"), extent.file_size)
    return hashlib.sha256(repr((asked.get("host"), asked.subject, version)).encode()).digest()
