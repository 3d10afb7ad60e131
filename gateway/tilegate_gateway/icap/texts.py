"""Text is held for a moment, so that most of it passes whole, and is then streamed."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from tilegate.errors import TilegateError
from tilegate_gateway.budget import check_size, overloaded
from tilegate_gateway.codings import Decoder, Encoder
from tilegate_gateway.icap.bodies import Body
from tilegate_gateway.icap.exchange import Exchange, HttpResponse
from tilegate_gateway.icap.inspection import Inspection
from tilegate_gateway.icap.replacements import Replacements, own_fields
from tilegate_gateway.records import Decision
from tilegate_gateway.text.scanner import Embedded, Scanner, Segment

HELD_TEXT_BYTES = 4 * 2**20
"""The most text that is scanned before any of it is sent."""
_BATCH_BYTES = 2**20
_IN_ONE_TURN_BYTES = 2**18
_SMALL_PAYLOAD_BYTES = 2**16
"""A payload up to this size is held even if memory is short, and however slowly it comes."""
_OF_THE_BYTES = ("content-length", "accept-ranges", "content-md5", "content-digest", "digest")
_OF_THE_ORIGINAL = (*_OF_THE_BYTES, "repr-digest", "etag", "content-encoding", "transfer-encoding")
_OF_CACHING = ("cache-control", "expires", "last-modified")


class Hold(NamedTuple):
    """How long the start of a body is held."""

    deadline: float | None
    """On the event loop's clock."""
    most_bytes: int = HELD_TEXT_BYTES


class _Batch(NamedTuple):
    segments: list[Segment]
    is_last: bool
    unscanned_bytes: int
    """How many of the last held bytes may have part of a picture that is not in a batch yet."""


async def guard_text(inspection: Inspection, body: Body, hold: Hold) -> None:
    """For text that must not be changed. Raises `Withheld`, or leaves the rest to be let pass."""
    exchange = inspection.exchange
    async for batch in _batches(inspection, body, hold):
        await inspection.require_clean(batch.segments)
        if not batch.is_last and batch.unscanned_bytes < len(exchange.held):
            await exchange.release(keep=batch.unscanned_bytes)


async def rewrite_text(
    inspection: Inspection, body: Body, hold: Hold, replacements: Replacements
) -> None:
    """Answer with the text, in which each withheld picture is replaced."""
    exchange, encoder = inspection.exchange, None
    async for segments, is_last, _ in _batches(inspection, body, hold):
        withheld = await inspection.withheld_pictures(segments)
        is_whole = is_last and not exchange.is_answering
        if is_whole and not withheld:
            await exchange.let_pass()
            return
        may_grow = is_whole or bool(body.codings) or not exchange.head.get("content-length")
        text = await _joined(segments, withheld, replacements, may_grow=may_grow)
        if is_whole:
            fields = own_fields(text, next(iter(withheld.values())))
            head = exchange.head.changed((*_OF_THE_ORIGINAL, *_OF_CACHING), fields)
            await exchange.answer_with(HttpResponse(head, text))
            return
        if not exchange.is_answering:
            await begin_stream(exchange, body)
        exchange.held.clear()
        encoder = encoder or Encoder(body.codings)
        if body.codings and len(text) > _IN_ONE_TURN_BYTES:
            text = await asyncio.to_thread(encoder.feed, text, is_last=is_last)
        else:
            text = encoder.feed(text, is_last=is_last)
        await exchange.send(text, is_last=is_last)


async def begin_stream(exchange: Exchange, body: Body) -> None:
    """Send a response's header before it is known whether the body will be changed."""
    head = exchange.head
    if not body.codings:
        await exchange.begin_answer(head.raw)
        return
    # The body is encoded anew, so it will have the same content but other bytes.
    tag = head.get("etag")
    weak_tag = [("ETag", f"W/{tag.removeprefix('W/')}")] if tag else []
    await exchange.begin_answer(head.changed((*_OF_THE_BYTES, "repr-digest", "etag"), weak_tag))


async def scan(
    inspection: Inspection, scanner: Scanner, text: bytes, *, is_last: bool = False
) -> list[Segment]:
    """Feed the scanner, and keep what it holds within the limits."""
    scanner.add(text)
    if scanner.has_much_work:
        segments = await asyncio.to_thread(scanner.split, is_last=is_last)
    else:
        segments = scanner.split(is_last=is_last)
    try:
        check_size(scanner.held_bytes, inspection.limit)
        if scanner.held_bytes > _SMALL_PAYLOAD_BYTES and inspection.exchange.budget.is_spent:
            raise overloaded()
    except TilegateError as error:
        segments += scanner.give_up(error.detached())
    return segments


async def _batches(inspection: Inspection, body: Body, hold: Hold) -> AsyncIterator[_Batch]:
    """Each batch has all that has arrived, so that its pictures are judged together."""
    exchange, fed_bytes, batch_bytes = inspection.exchange, 0, hold.most_bytes
    decoder, scanner = Decoder(body.codings), Scanner(has_lines=body.label.says_lines)
    await exchange.read_until(*hold)
    while True:
        encoded = bytes(exchange.held[len(exchange.held) - (exchange.received_bytes - fed_bytes) :])
        fed_bytes = exchange.received_bytes
        segments: list[Segment] = []
        decoded_bytes = batched_bytes = 0
        for text in decoder.feed(encoded):
            if decoded_bytes - batched_bytes >= batch_bytes:
                yield _Batch(segments, False, len(exchange.held))
                segments, batched_bytes, batch_bytes = [], decoded_bytes, _BATCH_BYTES
            if decoded_bytes > _IN_ONE_TURN_BYTES or not text:
                await asyncio.sleep(0)  # other connections get their turn
            decoded_bytes += len(text)
            waiting_bytes = max(scanner.held_bytes, decoded_bytes - batched_bytes)
            exchange.budget.note(len(exchange.held) + waiting_bytes)
            segments += await scan(inspection, scanner, text)
        if exchange.ended:
            yield _Batch(segments + await scan(inspection, scanner, b"", is_last=True), True, 0)
            return
        if not body.codings:
            unscanned_bytes = scanner.held_bytes
        elif scanner.held_bytes > decoded_bytes:
            unscanned_bytes = len(exchange.held)
        else:
            unscanned_bytes = len(encoded) if scanner.held_bytes else 0
        yield _Batch(segments, False, unscanned_bytes)
        batch_bytes = _BATCH_BYTES
        await _read_more(inspection, scanner.held_bytes)


async def _read_more(inspection: Inspection, payload_bytes: int) -> None:
    """Wait for one piece, and take whatever else has arrived."""
    exchange = inspection.exchange
    check_size(len(exchange.held), inspection.limit + HELD_TEXT_BYTES)
    exchange.budget.note(len(exchange.held) + payload_bytes)
    await exchange.read_on(may_idle=payload_bytes <= _SMALL_PAYLOAD_BYTES)
    await exchange.read_until(0, len(exchange.held) + _BATCH_BYTES)


async def _joined(
    segments: list[Segment],
    withheld: Mapping[int, Decision],
    replacements: Replacements,
    *,
    may_grow: bool,
) -> bytes:
    pieces = [each.raw if isinstance(each, Embedded) else each for each in segments]
    for at, decision in withheld.items():
        found = segments[at]
        assert isinstance(found, Embedded)
        picture = await replacements.embedded(found.picture, decision)
        pieces[at] = await asyncio.to_thread(found.payload.encode, picture, found.raw)
        if len(pieces[at]) > len(found.raw) and not may_grow:
            pieces[at] = b"A" * len(found.raw)
    return b"".join(pieces)
