"""RESPMOD: what a server sends to the user."""

import asyncio
from functools import partial

from tilegate.errors import ImageError, TilegateError
from tilegate.imaging import sniff
from tilegate_gateway.content import Kind, Medium, find_medium
from tilegate_gateway.icap.bodies import Body
from tilegate_gateway.icap.inspection import Inspection, Withheld, require_passed
from tilegate_gateway.icap.known_files import Fingerprint, KnownFiles
from tilegate_gateway.icap.media import MediaDownload
from tilegate_gateway.icap.parts import guard_parts
from tilegate_gateway.icap.purpose import is_saved_image, is_saved_text, response_label
from tilegate_gateway.icap.ranges import PROBE_BYTES, Extent, Piece, RangeCheck
from tilegate_gateway.icap.replacements import Replacements, refusal
from tilegate_gateway.icap.texts import Hold, begin_stream, guard_text, rewrite_text
from tilegate_gateway.records import Decision

_HOLD_S = 0.05
"""How long a response may wait for more of its body, if sending it early costs little."""
_LONG_HOLD_S = 0.5
"""The same for a finite body that would have to be encoded anew, or could not be refused."""
_CODING_HEADER_BYTES = 32
"""A compressed stream that has no content yet is shorter than this."""


class Response:
    def __init__(
        self, inspection: Inspection, files: KnownFiles, replacements: Replacements
    ) -> None:
        self._inspection = inspection
        self._exchange = exchange = inspection.exchange
        self._files = files
        self._replacements = replacements
        self._label = response_label(exchange.request)
        self._body = Body(exchange, self._label, inspection.limit)
        self._extent = Extent.of(exchange.head)
        self._kind: Kind | None = None
        self._started = asyncio.get_running_loop().time()
        self._is_rewritten = False

    async def filter(self) -> None:
        try:
            await self._check()
        except Withheld as withheld:
            await self._withhold(withheld.decision)
        else:
            self._inspection.count_if_no_image()
            if not self._is_rewritten:
                await self._exchange.let_pass()

    async def _check(self) -> None:
        inspection, exchange, media_type = self._inspection, self._exchange, self._label.media_type
        try:
            if media_type == "multipart/x-mixed-replace":
                raise ImageError("an endless stream of pictures cannot be judged", "stream")
            if self._extent.is_whole:
                await self._check_whole()
            elif media_type == "multipart/byteranges" and not exchange.head.get("content-range"):
                await guard_parts(inspection, self._body, partial(RangeCheck, self._files))
            else:
                await self._check_piece()
        except TilegateError as error:
            decision = inspection.unjudged(error)
            if self._is_rewritten and exchange.is_answering:
                raise Withheld(decision) from error  # the original's bytes cannot follow ours
            self._is_rewritten = False
            require_passed(decision)

    async def _check_whole(self) -> None:
        inspection, exchange, body = self._inspection, self._exchange, self._body
        await self._send_header_if_silent()
        self._kind = await body.kind()
        if self._kind is Kind.IMAGE:
            decision = await inspection.file(await body.whole(), self._label)
            self._note_image(decision)
            require_passed(decision)
            return
        if medium := self._kind is Kind.MEDIA and find_medium(body.known, self._label):
            await self._media(medium).check()
            return
        if self._extent.file_size is not None:
            self._files.note(exchange.request, self._extent.file_size, is_harmless=True)
        if self._kind is Kind.OTHER:
            inspection.check_unknown_format(self._label)
        if self._kind is Kind.TEXT and is_saved_text(exchange.request, self._label):
            await guard_text(inspection, body, self._hold(is_long=True))
        elif self._kind is Kind.TEXT:
            self._is_rewritten = True
            hold = self._hold(is_long=bool(body.codings))
            await rewrite_text(inspection, body, hold, self._replacements)

    async def _check_piece(self) -> None:
        exchange, body = self._exchange, self._body
        piece = Piece(self._inspection, self._files, self._extent, self._label)
        if piece.may_be_of_allowed_image and piece.is_of_allowed_image(await body.encoded()):
            return
        if self._extent.first:
            piece.check_later()
            medium = piece.medium
            # What is encoded cannot be decoded from its middle.
            is_text = self._label.says_text and not body.codings
        else:
            kind = await body.kind(is_partial=True)
            await exchange.read_until(None, PROBE_BYTES + 1)
            piece.check_start(kind, body.known, len(exchange.held))
            is_text = kind is Kind.TEXT
            medium = find_medium(body.known, self._label) if kind is Kind.MEDIA else None
            if kind is Kind.OTHER and len(exchange.held) > PROBE_BYTES:
                self._inspection.check_unknown_format(self._label)
        if medium:
            await self._media(medium).check()
        elif is_text:
            self._kind = Kind.TEXT
            await guard_text(self._inspection, body, self._hold(is_long=True))

    def _media(self, medium: Medium) -> MediaDownload:
        return MediaDownload(self._inspection, self._files, self._body, self._extent, medium)

    async def _send_header_if_silent(self) -> None:
        """A stream's first byte may be long in coming, and its client waits for the header."""
        exchange, label = self._exchange, self._label
        may_stream = label.says_text or self._extent.file_size is None
        may_be_refused = label.says_image or label.declared_medium
        if may_stream and not may_be_refused and not exchange.request.has_preview:
            silent_bytes = _CODING_HEADER_BYTES if self._body.codings else 0
            await exchange.read_until(self._started + _HOLD_S, silent_bytes + 1)
            if len(exchange.held) <= silent_bytes and not exchange.ended:
                await begin_stream(exchange, self._body)

    def _hold(self, *, is_long: bool) -> Hold:
        if self._label.says_lines or self._exchange.is_answering:
            return Hold(self._started)
        is_finite = bool(self._exchange.head.get("content-length"))
        return Hold(self._started + (_LONG_HOLD_S if is_long and is_finite else _HOLD_S))

    def _note_image(self, decision: Decision) -> None:
        file, image = self._exchange.held, None
        if decision.digest and not isinstance(decision.outcome, TilegateError):
            image = Fingerprint.of(decision.digest, file)
        self._files.note(self._exchange.request, len(file), decision.result == "passed", image)

    async def _withhold(self, decision: Decision) -> None:
        exchange, image = self._exchange, self._body.known
        if self._kind is Kind.TEXT or (self._kind is Kind.IMAGE and not decision.digest):
            # A browser resumes a download that was broken off, just past what was found in it.
            self._files.note(exchange.request, self._extent.file_size, is_harmless=False)
        if (
            self._kind is Kind.IMAGE
            and self._inspection.gate.handling.replacement != "403"
            and not is_saved_image(exchange.request, self._label, sniff(image))
        ):
            answer = await self._replacements.response(image, exchange.head, decision)
        else:
            answer = refusal("Withheld", decision)
        await exchange.answer_with(answer)
