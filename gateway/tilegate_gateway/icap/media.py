"""Downloads of video and PDF: whole files, the starts of long ones, segments and other ranges."""

import asyncio
from collections.abc import Awaitable, Callable

from tilegate.coverage import Coverage
from tilegate.decision.verdict import Action
from tilegate.errors import ImageError, OverloadedError, TilegateError
from tilegate.media import MEDIA_SNIFF_BYTES
from tilegate_gateway.budget import overloaded
from tilegate_gateway.codings import decode_start
from tilegate_gateway.content import Medium
from tilegate_gateway.icap.bodies import Body
from tilegate_gateway.icap.inspection import Inspection
from tilegate_gateway.icap.known_files import KnownFiles, KnownMedia, file_key
from tilegate_gateway.icap.ranges import UNJUDGED_PIECE, Extent, Piece
from tilegate_gateway.media import mp4
from tilegate_gateway.media.judging import judge_media
from tilegate_gateway.media.segments import has_no_frames, is_segment, read_init
from tilegate_gateway.records import Decision

_HOLD_S = 2.0
"""How long a video is read before what has come of it is judged."""
_PATIENT_HOLD_S = 10.0
"""The same for a body that is coming fast enough to be whole by then."""
_FASTER_THAN_LIVE_BYTES_PER_S = 2 * 2**20
_START_BYTES, _START_GROWTH, _START_S = 2 * 2**20, 4, 4.0
"""The start of a long video grows from this size, while its verdict can come within this time."""
_KEPT_START_BYTES = 8 * 2**20
_LATE_INDEX = ImageError("the video's index is at its end, which has not come yet", "partial")
_TOO_LARGE = ImageError(
    "the file is over the limit, and its start cannot be read", "too_many_bytes"
)


class MediaDownload:
    """One response. `check` raises `Withheld`, or leaves the rest of the body to be let pass."""

    def __init__(
        self, inspection: Inspection, files: KnownFiles, body: Body, extent: Extent, medium: Medium
    ) -> None:
        self._inspection = inspection
        self._exchange = inspection.exchange
        self._files = files
        self._body = body
        self._extent = extent
        self._medium = medium
        self._limit = inspection.limit
        self._start_bytes = min(_START_BYTES, self._limit)
        self._key = file_key(self._exchange.request, extent.file_size)
        self._released = b""
        """What has been let go of a body that is judged in stages."""
        self._index_offset: int | None = None
        """Where in the file an index lies that this body has still to bring."""
        self._started = _now()

    async def check(self) -> None:
        self._exchange.budget.is_for_media = True
        try:
            await (self._check_later() if self._extent.first else self._check_body())
            if self._index_offset:
                await self._judge_with_index(self._index_offset)
        except TilegateError as error:
            self._settle(self._ruled(error.detached()), 0)

    async def _check_body(self) -> None:
        """For a body that begins a file or a segment."""
        data = await self._hold()
        has_all = self._exchange.ended and len(data) <= self._limit
        if not (has_all and self._extent.is_whole) and (known := self._conclusive_decision()):
            self._inspection.settle(known)
        elif has_all and has_no_frames(data):
            self._note_init(data)
        elif has_all:
            await self._judge_all(data)
        elif self._is_judged_to_its_end():
            await self._judge_in_stages(data)
        elif not self._body.codings and (offset := mp4.late_index_offset(data)):
            start = await self._read(min(_KEPT_START_BYTES, self._limit // 2), _HOLD_S)
            self._files.pieces.add(self._key, 0, start)
            self._settle(self._ruled(_LATE_INDEX), 0)
            self._index_offset = offset
        else:
            await self._judge_start(data)

    async def _check_later(self) -> None:
        known, first, size = self._known_decision(), self._extent.first, self._extent.file_size
        if self._body.codings or _is_final(known):
            self._inspection.settle(known)
            return
        if is_segment(await self._read(MEDIA_SNIFF_BYTES)):
            await self._check_body()
            return
        if size and size <= self._limit:
            piece = await self._read(size, _HOLD_S)
            if self._exchange.ended and await self._judge_if_whole(piece):
                return
        offset = mp4.late_index_offset(self._files.pieces.start(self._key))
        if offset and 0 <= offset - first < (self._body.length or 0) and known.result == "passed":
            self._index_offset = offset
        else:
            self._inspection.settle(known)

    async def _hold(self) -> bytes:
        """Read all of the body, unless it is too long, or a video that comes too slowly."""
        length, limit = self._body.length, self._limit
        if length and length > limit:
            return await self._read(self._start_bytes, _HOLD_S)
        if self._medium == "pdf":
            return await self._read(limit + 1)
        data = await self._read(limit + 1, _HOLD_S)
        rate = self._exchange.received_bytes / _HOLD_S
        if rate >= (length / _PATIENT_HOLD_S if length else _FASTER_THAN_LIVE_BYTES_PER_S):
            return await self._read(limit + 1, _PATIENT_HOLD_S)
        return data

    def _is_judged_to_its_end(self) -> bool:
        """A body of unknown length may be live, and would stall if it had to wait for verdicts."""
        if self._exchange.ended or self._exchange.received_bytes > self._limit:
            return False
        if self._body.length is not None:
            return self._body.length <= self._limit
        return self._inspection.gate.unjudged_media(self._inspection.context.profile) == "withhold"

    async def _judge_all(self, data: bytes) -> None:
        """For a body that is all here, though it may be only a range of its file."""
        is_start = not (self._extent.is_whole or self._extent.first)
        if is_start and not self._body.codings and await self._judge_if_whole(data):
            return
        decision = await self._judge(data)
        if is_start and decision.outcome.reason == "damaged":
            decision = self._ruled(UNJUDGED_PIECE)
        self._settle(decision, self._exchange.received_bytes)

    async def _judge_if_whole(self, piece: bytes) -> bool:
        """Keep a range, and if it is the last one that its file lacked, judge the file."""
        pieces, size = self._files.pieces, self._extent.file_size or 0
        pieces.add(self._key, self._extent.first, piece)
        if size > self._limit or not (file := pieces.take_whole(self._key, size)):
            return False
        self._exchange.budget.note(len(piece) + size)
        self._settle(await self._judge(file), size, is_of_file=True)
        return True

    async def _judge_in_stages(self, data: bytes) -> None:
        """Send what is found harmless, and judge again when there is twice as much."""
        exchange = self._exchange
        while not exchange.ended and len(data) <= self._limit:
            decision = await self._judge(data)
            if decision.evidence and decision.result == "passed":
                self._note(decision, exchange.received_bytes)
                self._released += exchange.held
                await exchange.release()
            elif decision.outcome.reason != "damaged":
                self._settle(self._with_rest(decision), exchange.received_bytes)
                return
            data = await self._read(2 * exchange.received_bytes)
        await (self._judge_all(data) if len(data) <= self._limit else self._judge_start(data))

    async def _judge_start(self, data: bytes) -> None:
        """A player needs the index and one frame, so those are awaited however long they take."""
        index_bytes = mp4.index_end(data)

        async def start(count: int) -> bytes:
            count = min(index_bytes + count, self._limit)
            return (await self._read(count, _HOLD_S))[:count]

        if index_bytes < self._limit:
            await self._read(index_bytes)
        decision, count = await self._judge_growing(start)
        most = min(index_bytes + _START_BYTES, self._limit)
        while decision.outcome.reason == "damaged" and count < most and not self._exchange.ended:
            data = (await self._read(min(2 * count, most)))[:most]
            if len(data) == count:
                break
            decision, count = await self._judge(data), len(data)
        if self._body.length is None and decision.result == "passed":
            data = await self._read(self._limit + 1, _HOLD_S)
            if self._exchange.ended and len(data) <= self._limit:  # it was not live after all
                await self._judge_all(data)
                return
        if decision.outcome.reason == "damaged" and self._exchange.received_bytes >= most:
            decision = self._ruled(_TOO_LARGE)
        self._settle(self._with_rest(decision), count)

    async def _judge_with_index(self, offset: int) -> None:
        """Let the frames of a long MP4 go, and hold its index, without which none of them plays."""
        exchange, before = self._exchange, offset - self._extent.first
        while exchange.received_bytes < before - self._start_bytes and not exchange.ended:
            await exchange.release()
            await exchange.read_on(may_idle=True)
        skipped = before - (exchange.received_bytes - len(exchange.held))
        await self._read(skipped + self._limit // 2)
        tail = bytes(exchange.held[skipped : skipped + self._limit // 2])
        kept = self._files.pieces.start(self._key)
        if not (index := mp4.find(tail, None, b"moov")) or index.end > len(tail) or not kept:
            if self._extent.first:
                self._inspection.settle(self._known_decision())
            return

        async def start(count: int) -> bytes:
            return mp4.with_late_index(kept[: min(count, self._limit // 2)], tail[: index.end])

        self._started = _now()
        decision, count = await self._judge_growing(start)
        self._settle(self._with_rest(decision), count, is_of_file=True)

    async def _judge_growing(
        self, start: Callable[[int], Awaitable[bytes]]
    ) -> tuple[Decision, int]:
        """The decision on the longest start that there is time for, and that start's size."""
        count, deadline = _START_BYTES, self._started + _START_S
        decision = await self._judge(data := await start(count))
        while decision.evidence and decision.outcome.action is not Action.BLOCK:
            count *= _START_GROWTH
            if _now() + _START_GROWTH * decision.seconds > deadline:
                break
            try:
                longer = await start(count)
                if len(longer) == len(data):
                    break
                async with asyncio.timeout_at(deadline):
                    fuller = await self._judge(longer)
            except (OverloadedError, TimeoutError):
                break
            if not fuller.evidence:
                break
            decision, data = fuller, longer
        return decision, len(data)

    async def _read(self, count: int, within_s: float | None = None) -> bytes:
        """What is here of the body, decoded, once that is `count` bytes or the time is up."""
        exchange, released = self._exchange, self._released
        deadline = None if within_s is None else self._started + within_s
        await exchange.read_until(deadline, count - len(released))
        if exchange.budget.is_spent and exchange.received_bytes < count and not exchange.ended:
            raise overloaded()
        data = await decode_start(released + exchange.held, self._body.codings, self._limit + 1)
        exchange.budget.hold(max(len(data), len(exchange.held)))
        return data

    async def _judge(self, data: bytes) -> Decision:
        if mp4.index_end(data) > len(data):  # the decoder might find only the sound's track
            return self._ruled(ImageError("the video's index is cut off", "damaged"))
        inspection = self._inspection
        return await judge_media(inspection.gate, self._files.inits, data, inspection.context)

    def _ruled(self, error: TilegateError) -> Decision:
        return self._inspection.gate.apply_rules(error, self._inspection.context, self._medium)

    def _with_rest(self, decision: Decision) -> Decision:
        return self._inspection.gate.as_incomplete(decision, self._inspection.context)

    def _known_decision(self) -> Decision:
        piece = Piece(self._inspection, self._files, self._extent, self._body.label)
        return piece.media_decision(self._medium)

    def _conclusive_decision(self) -> Decision | None:
        """The decision from what is known of the file, if judging this body would add nothing."""
        size = self._extent.file_size
        known = self._files.find(self._exchange.request, size)
        if self._extent.first or size is None or not (known and known.media):
            return None
        decision, found = self._known_decision(), known.media.found
        if decision.outcome.action is Action.BLOCK:
            return decision
        if isinstance(found, TilegateError) or found.coverage is Coverage.STOPPED:
            return None
        is_long = (self._body.length or 0) > self._limit
        is_enough = known.media.judged_bytes >= (self._start_bytes if is_long else size)
        is_current = known.is_surely_same and self._inspection.gate.scorer.is_current(found)
        return decision if is_enough and is_current else None

    def _note_init(self, data: bytes) -> None:
        if init := read_init(data):
            self._files.inits.note(self._inspection.context.url or "", init)
            self._note(self._ruled(UNJUDGED_PIECE), 0)

    def _settle(self, decision: Decision, judged_bytes: int, *, is_of_file: bool = False) -> None:
        self._note(decision, judged_bytes, is_of_file=is_of_file)
        self._inspection.settle(decision)

    def _note(self, decision: Decision, judged_bytes: int, *, is_of_file: bool = False) -> None:
        """A segment that lies within a file says nothing of the others."""
        if self._extent.first and not is_of_file:
            return
        exchange, size = self._exchange, self._extent.file_size
        if size is None and self._extent.is_whole and exchange.ended:
            size = exchange.received_bytes
        media = KnownMedia.of(decision, judged_bytes)
        self._files.note(exchange.request, size, is_harmless=True, media=media)


def _is_final(decision: Decision) -> bool:
    """Whether it holds for all of its file."""
    outcome = decision.outcome
    if isinstance(outcome, TilegateError):
        return outcome.reason == "no_picture"
    is_withheld_for_cause = decision.result == "withheld" and outcome.reason != Coverage.INCOMPLETE
    return outcome.complete or is_withheld_for_cause


def _now() -> float:
    return asyncio.get_running_loop().time()
