"""Partial responses. A piece of an image cannot be judged, and a later piece cannot be told.

So the rule is about one byte, the seventeenth, without which no image opens. It is sent only in a
piece that begins the file and shows it to be no image, or when the file is known to be harmless.
"""

import re
from dataclasses import dataclass, replace
from typing import Self

from tilegate.errors import ImageError
from tilegate.image_formats import MAX_PROLOG_BYTES, sniff
from tilegate_gateway.content import Kind, Label, Medium, classify, find_medium
from tilegate_gateway.icap.heads import Head
from tilegate_gateway.icap.inspection import Inspection, require_passed
from tilegate_gateway.icap.known_files import KnownFiles
from tilegate_gateway.icap.parts import PartCheck
from tilegate_gateway.multipart import Part
from tilegate_gateway.records import Decision

_RANGE = re.compile(r"bytes[ =]+([0-9]{1,19})-([0-9]{1,19})/(?:([0-9]{1,19})|\*)", re.IGNORECASE)
PROBE_BYTES = 16
"""The longest start of a file that passes though it is too short to tell."""
UNJUDGED_PIECE = ImageError("this piece of a video or PDF cannot be judged alone", "partial")


@dataclass(frozen=True)
class Extent:
    """How much of its file a body holds."""

    first: int
    is_whole: bool
    file_size: int | None

    @classmethod
    def of(cls, response: Head) -> Self:
        if response.subject == "206":
            return cls.of_range(response.get("content-range"))
        return cls(0, True, response.content_length)

    @classmethod
    def of_range(cls, content_range: str) -> Self:
        """A piece that does not say where it lies may be the start."""
        if not (found := _RANGE.fullmatch(content_range.strip())):
            return cls(0, False, None)
        first, size = int(found[1]), int(found[3]) if found[3] else None
        return cls(first, first == 0 and size == int(found[2]) + 1, size)


class Piece:
    """Decides on one piece of a file. The `check` methods raise `ImageError` or `Withheld`."""

    def __init__(
        self, inspection: Inspection, files: KnownFiles, extent: Extent, label: Label
    ) -> None:
        self._inspection = inspection
        self._files = files
        self._extent = extent
        self._label = label
        self._known = files.find(inspection.exchange.request, extent.file_size)

    @property
    def medium(self) -> Medium | None:
        """Video or PDF, if the file has proved to be one, or is declared as one."""
        media = self._known and self._known.media
        return media.medium if media else self._label.declared_medium

    def media_decision(self, medium: Medium) -> Decision:
        """On a piece of a video or PDF, from what is known of its file. It is not recorded yet."""
        gate, context = self._inspection.gate, self._inspection.context
        if not (media := self._known and self._known.media):
            return gate.apply_rules(UNJUDGED_PIECE, context, medium)
        has_rest = media.judged_bytes != self._extent.file_size
        decision = gate.apply_rules(media.found, context, medium, has_rest=has_rest)
        return replace(decision, cached=True)

    @property
    def may_be_of_allowed_image(self) -> bool:
        """If so, all of the piece is to be read for `is_of_allowed_image`."""
        return bool(self._known and self._known.fingerprint)

    def is_of_allowed_image(self, piece: bytes | bytearray) -> bool:
        """The image is decided on again, since the rules or the profile may be others now."""
        if not (self._known and (image := self._known.fingerprint)):
            return False
        blocks = image.matching_blocks(self._extent.first, piece)
        if blocks is None:
            self._known = None
            return False
        if not (blocks or self._known.is_surely_same):
            return False
        if not (decision := self._inspection.again(image.digest)):
            return False
        require_passed(decision)
        return True

    def check_start(self, kind: Kind | None, start: bytes, length: int) -> None:
        """For a piece of `length` bytes that begins its file. `start` is decoded."""
        request, size = self._inspection.exchange.request, self._extent.file_size
        if kind in (Kind.TEXT, Kind.MEDIA, Kind.OTHER):
            # The start of a file does not clear a picture that was found further on.
            if not (self._known and (self._known.is_surely_same or self._known.media)):
                self._files.note(request, size, is_harmless=True)
        elif length > PROBE_BYTES or sniff(start):
            if not self.may_be_of_allowed_image:
                self._files.note(request, size, is_harmless=False)
            raise _partial()

    def check_later(self) -> None:
        known = self._known
        if known and (known.fingerprint or not known.is_harmless):
            raise _partial()
        is_near_start = self._extent.first <= PROBE_BYTES
        if (self._label.says_image or is_near_start) and not (known and known.is_surely_same):
            raise _partial()


class RangeCheck(PartCheck):
    """Checks a part of `multipart/byteranges`."""

    def __init__(self, files: KnownFiles, inspection: Inspection, part: Part) -> None:
        super().__init__(inspection, part)
        self._extent = Extent.of_range(part.get("content-range"))
        self._piece = Piece(inspection, files, self._extent, part.label)

    def _classify(self) -> Kind | None:
        part, piece = self.part, self._piece
        if self._extent.is_whole:
            return super()._classify()
        if piece.may_be_of_allowed_image:
            if not part.ended:
                return None
            if piece.is_of_allowed_image(part.data):
                return Kind.OTHER
        if self._extent.first:
            piece.check_later()
            self._check_media(piece.medium)
            return Kind.TEXT if part.label.says_text else Kind.OTHER
        start = bytes(part.data[:MAX_PROLOG_BYTES])
        kind = classify(start, part.label, ended=False, is_cut=part.ended)
        if not (part.ended or (kind and len(part.data) > PROBE_BYTES)):
            return None
        piece.check_start(kind, start, len(part.data))
        self._check_media(find_medium(start, part.label))
        return kind if kind is Kind.TEXT else Kind.OTHER

    def _check_media(self, medium: Medium | None) -> None:
        if medium:
            self._inspection.settle(self._piece.media_decision(medium))


def _partial() -> ImageError:
    return ImageError("a piece of what may be an image cannot be judged", "partial")
