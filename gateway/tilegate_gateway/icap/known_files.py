"""What recent files proved to be, for when a piece of one is asked for."""

import hashlib
import zlib
from array import array
from dataclasses import dataclass, replace
from typing import Self

from cachetools import LRUCache

from tilegate.decision.evidence import Evidence
from tilegate.errors import TilegateError
from tilegate_gateway.content import Medium
from tilegate_gateway.icap.parser import Request
from tilegate_gateway.media.inits import InitSegments
from tilegate_gateway.media.pieces import Pieces
from tilegate_gateway.records import Decision

_REMEMBERED_FILES = 50_000
_MOST_BLOCKS, _SMALLEST_BLOCK_BYTES = 64, 512


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """Enough of an image to find its verdict and recognise its pieces, but not to show it."""

    digest: bytes
    block_bytes: int
    checksums: "array[int]"

    @classmethod
    def of(cls, digest: bytes, file: bytes | bytearray) -> Self:
        block_bytes = max(_SMALLEST_BLOCK_BYTES, len(file) // _MOST_BLOCKS)
        return cls(digest, block_bytes, _checksums(memoryview(file), block_bytes))

    def matching_blocks(self, first: int, piece: bytes | bytearray) -> int | None:
        """How many whole blocks the piece has, or None if any of them is not the image's."""
        found = _checksums(memoryview(piece)[-first % self.block_bytes :], self.block_bytes)
        at = -(-first // self.block_bytes)
        return len(found) if found == self.checksums[at : at + len(found)] else None


@dataclass(frozen=True, slots=True)
class KnownMedia:
    """Enough of a video or PDF to decide on its pieces, under any profile."""

    medium: Medium
    found: Evidence | TilegateError
    """The evidence has only the view that decided."""
    judged_bytes: int

    @classmethod
    def of(cls, decision: Decision, judged_bytes: int) -> Self:
        outcome, evidence = decision.outcome, decision.evidence
        if isinstance(outcome, TilegateError):
            return cls(decision.medium, outcome, 0)
        assert evidence
        deciding = outcome.view, outcome.place
        view = next(view for view in evidence.views if (view.name, view.place) == deciding)
        intent = view.intent and replace(view.intent, moods={}, attributes={})
        views = (replace(view, attention=(), intent=intent),)
        return cls(decision.medium, replace(evidence, views=views), judged_bytes)


@dataclass(frozen=True, slots=True)
class KnownFile:
    is_harmless: bool
    """It is no image, or one that passed."""
    fingerprint: Fingerprint | None
    media: KnownMedia | None
    is_surely_same: bool
    """It had the same query or `ETag` as the response at hand, and not only its path and size."""


_Entry = tuple[bool, Fingerprint | None, KnownMedia | None, tuple[int, ...]]


class KnownFiles:
    def __init__(self, kept_bytes: int) -> None:
        self.inits = InitSegments()
        self.pieces = Pieces(kept_bytes)
        self._files = LRUCache[bytes, _Entry](_REMEMBERED_FILES)

    def note(
        self,
        request: Request,
        size: int | None,
        is_harmless: bool,
        image: Fingerprint | None = None,
        media: KnownMedia | None = None,
    ) -> None:
        if request.http_request.subject:
            self._files[file_key(request, size)] = is_harmless, image, media, _marks(request)

    def find(self, request: Request, size: int | None) -> KnownFile | None:
        """Signed URLs get a new query, and a 206 may leave validators out. Neither hides a file."""
        of_same_size = self._files.get(file_key(request, size))
        entry = of_same_size or self._files.get(file_key(request, None))
        if entry is None:
            return None
        is_harmless, image, media, marks = entry
        query, tag, date = (
            then == now if then and now else None
            for then, now in zip(marks, _marks(request), strict=True)
        )
        if tag is False or date is False or not (of_same_size or query or tag):
            return None
        return KnownFile(is_harmless, image, media, bool(query or tag))


def file_key(request: Request, size: int | None) -> bytes:
    asked = request.http_request
    place = asked.get("host"), asked.subject.partition("?")[0], size
    return hashlib.sha256(repr(place).encode()).digest()


def _marks(request: Request) -> tuple[int, ...]:
    """Hashes of the URL and the validators, so that an entry is small. A missing one is 0."""
    answer = request.http_response
    tag = answer.get("etag").removeprefix("W/")
    texts = (request.http_request.subject, tag, answer.get("last-modified"))
    return tuple(hash(text) if text else 0 for text in texts)


def _checksums(data: memoryview, block_bytes: int) -> "array[int]":
    starts = range(0, len(data) - block_bytes + 1, block_bytes)
    return array("I", [zlib.crc32(data[at : at + block_bytes]) for at in starts])
