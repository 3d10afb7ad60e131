"""Undoing `Content-Encoding`, with a bound on what comes out.

Data that is cut short gives what it holds so far, as it would in a browser.
"""

import asyncio
import zlib
from collections.abc import Callable, Sequence

import brotli
import zstandard

from tilegate.errors import ImageError
from tilegate_gateway.budget import check_size

_GZIP_MAGIC = b"\x1f\x8b"
_MAX_MEMBERS = 64
_MAX_CODINGS = 2
_DECODED_IN_LOOP_BYTES = 2**14


def known_codings(header: str) -> list[str]:
    """In the order applied. Browsers ignore names such as `none` and `utf-8`, so we do too."""
    names = (name.strip().lower() for name in header.split(","))
    return [name for name in names if name in _DECODERS]


async def decode_start(data: bytes, codings: Sequence[str], count: int, limit: int) -> bytes:
    """At most the first `count` bytes. `limit` bounds what lies between two codings."""
    if len(codings) > _MAX_CODINGS:
        raise ImageError(f"the body is encoded more than {_MAX_CODINGS} times", "bad_encoding")
    if not codings:
        return data[:count]
    if len(codings) == 1 and max(len(data), count) <= _DECODED_IN_LOOP_BYTES:
        return _decode(data, codings[0], count)
    return await asyncio.to_thread(
        _decode, await decode(data, codings[1:], limit), codings[0], count
    )


async def decode(data: bytes, codings: Sequence[str], limit: int) -> bytes:
    decoded = await decode_start(data, codings, limit + 1, limit)
    check_size(len(decoded), limit)
    return decoded


def _decode(data: bytes, coding: str, count: int) -> bytes:
    try:
        return _DECODERS[coding](data, count)[:count]
    except (zlib.error, brotli.error, zstandard.ZstdError) as error:
        raise ImageError(f"the body's {coding} encoding is damaged", "bad_encoding") from error


def _gzip(data: bytes, count: int) -> bytes:
    decoded = b""
    for _ in range(_MAX_MEMBERS):
        member = zlib.decompressobj(16 + zlib.MAX_WBITS)
        decoded += member.decompress(data, count - len(decoded))
        data = member.unused_data
        if len(decoded) == count or not data.startswith(_GZIP_MAGIC):
            return decoded
    raise ImageError(f"the body has more than {_MAX_MEMBERS} gzip members", "bad_encoding")


def _deflate(data: bytes, count: int) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, count)
    except zlib.error:  # some servers leave zlib's wrapper off, and browsers accept that
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, count)


def _brotli(data: bytes, count: int) -> bytes:
    decoder = brotli.Decompressor()
    decoded = bytearray(decoder.process(data, output_buffer_limit=count))
    # When its input runs out, the decoder hands over only one block of what it has.
    while len(decoded) < count and not decoder.is_finished():
        if not (more := decoder.process(b"", output_buffer_limit=count - len(decoded))):
            break
        decoded += more
    return bytes(decoded)


def _zstd(data: bytes, count: int) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(count)


_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}
