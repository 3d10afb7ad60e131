"""Undoing and redoing `Content-Encoding`, piece by piece and with a bound on what comes out.

Data that is cut short gives what it holds so far, as it would in a browser.
"""

import asyncio
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

import brotli
import zstandard

from tilegate.errors import ImageError
from tilegate_gateway.budget import check_size

_PIECE_BYTES = 2**17
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_BITS = 16 + zlib.MAX_WBITS
_MAX_CODINGS = 2
_DECODED_IN_LOOP_BYTES = 2**17
_ZSTD_WINDOW_BYTES = 2**25  # browsers stop at a quarter of this
# zstandard cannot bound its output, but this much input gives at most 4 MiB.
_ZSTD_INPUT_BYTES = 128
# A body is a bomb if it is past both the size and the ratio, which gzip alone cannot reach.
_BOMB_BYTES, _BOMB_RATIO = 2**30, 2000
# What lies between two codings is compressed already, so it hardly grows.
_INNER_BOMB_BYTES, _INNER_BOMB_RATIO = 2**26, 4


def known_codings(header: str) -> list[str]:
    """In the order applied. Browsers ignore names such as `none` and `utf-8`, so we do too."""
    return [name for name in _names(header) if name in _CODINGS]


def has_unknown_coding(header: str) -> bool:
    return any(name not in (*_CODINGS, "", "identity") for name in _names(header))


async def decode_start(data: bytes, codings: Sequence[str], count: int) -> bytes:
    """At most the first `count` bytes."""
    if not codings:
        return data[:count]
    if len(codings) == 1 and max(len(data), count) <= _DECODED_IN_LOOP_BYTES:
        return _decode_start(data, codings, count)
    return await asyncio.to_thread(_decode_start, data, codings, count)


async def decode(data: bytes, codings: Sequence[str], limit: int) -> bytes:
    decoded = await decode_start(data, codings, limit + 1)
    check_size(len(decoded), limit)
    return decoded


class Decoder:
    def __init__(self, codings: Sequence[str], piece_bytes: int = _PIECE_BYTES) -> None:
        if len(codings) > _MAX_CODINGS:
            raise ImageError(f"the body is encoded more than {_MAX_CODINGS} times", "bad_encoding")
        self._codings = codings
        self._stages = [_CODINGS[coding][0]() for coding in codings]
        self._piece_bytes = piece_bytes
        self._fed = 0
        self._produced = [0] * len(codings)

    def feed(self, data: bytes) -> Iterator[bytes]:
        """All that can be decoded so far, in pieces that each take little time. Some are empty."""
        self._fed += len(data)
        for piece in _slices(data, _PIECE_BYTES):
            yield from self._undo(piece, len(self._stages) - 1)

    def _undo(self, data: bytes, stage: int) -> Iterator[bytes]:
        if stage < 0 or not data:
            yield data
            return
        size, ratio = (
            (_INNER_BOMB_BYTES, _INNER_BOMB_RATIO) if stage else (_BOMB_BYTES, _BOMB_RATIO)
        )
        try:
            for piece in self._stages[stage].feed(data, self._piece_bytes):
                self._produced[stage] += len(piece)
                check_size(self._produced[stage], max(size, ratio * self._fed))
                yield from self._undo(piece, stage - 1)
        except (zlib.error, brotli.error, zstandard.ZstdError) as error:
            message = f"the body's {self._codings[stage]} encoding is damaged"
            raise ImageError(message, "bad_encoding") from error


class Encoder:
    """Uses each coding's fastest level."""

    def __init__(self, codings: Sequence[str]) -> None:
        self._stages = [_CODINGS[coding][1]() for coding in codings]

    def feed(self, data: bytes, *, is_last: bool) -> bytes:
        """The receiver can decode all of `data` from what is returned."""
        for encode in self._stages:
            data = encode(data, is_last)
        return data


def _names(header: str) -> list[str]:
    return [name.strip().lower() for name in header.split(",")]


def _slices(data: bytes, size: int) -> Iterator[bytes]:
    return (data[at : at + size] for at in range(0, len(data), size))


def _decode_start(data: bytes, codings: Sequence[str], count: int) -> bytes:
    decoded = bytearray()
    for piece in Decoder(codings, min(count, _PIECE_BYTES)).feed(data):
        decoded += piece
        if len(decoded) >= count:
            break
    return bytes(memoryview(decoded)[:count])


class _Stage(Protocol):
    def feed(self, data: bytes, piece_bytes: int) -> Iterator[bytes]: ...


class _Inflater:
    """For gzip, with any number of members, and for deflate. What follows the end is ignored."""

    def __init__(self, *, is_gzip: bool) -> None:
        self._is_gzip = is_gzip
        self._member: zlib._Decompress | None = None
        self._start = b""

    def feed(self, data: bytes, piece_bytes: int) -> Iterator[bytes]:
        is_full = False
        while data or is_full:
            if not self._member or self._member.eof:
                data, self._start = self._start + data, b""
                is_trailer = self._member and not (self._is_gzip and data[:2] == _GZIP_MAGIC)
                if len(data) < 2 or is_trailer:
                    self._start = data[:2]
                    return
                self._member = zlib.decompressobj(self._window_bits(data))
            piece = self._member.decompress(data, piece_bytes)
            data = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
            is_full = len(piece) == piece_bytes
            yield piece

    def _window_bits(self, start: bytes) -> int:
        if self._is_gzip:
            return _GZIP_BITS
        # Some servers leave zlib's wrapper off, and browsers accept that.
        is_wrapped = start[0] & 0x8F == zlib.DEFLATED and int.from_bytes(start[:2]) % 31 == 0
        return zlib.MAX_WBITS if is_wrapped else -zlib.MAX_WBITS


class _BrotliDecoder:
    def __init__(self) -> None:
        self._decoder = brotli.Decompressor()

    def feed(self, data: bytes, piece_bytes: int) -> Iterator[bytes]:
        # When its input runs out, the decoder hands over only one block of what it has.
        while not self._decoder.is_finished():
            piece, data = self._decoder.process(data, output_buffer_limit=piece_bytes), b""
            yield piece
            if not piece:
                return


class _ZstdDecoder:
    def __init__(self) -> None:
        decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW_BYTES)
        self._decoder = decompressor.decompressobj(read_across_frames=True)

    def feed(self, data: bytes, piece_bytes: int) -> Iterator[bytes]:
        for some in _slices(data, _ZSTD_INPUT_BYTES):
            yield from _slices(self._decoder.decompress(some), piece_bytes)


_Encode = Callable[[bytes, bool], bytes]


def _deflater(window_bits: int) -> _Encode:
    """Only frames the data, since even level 1 takes 1.3 ms for 100 kB, more than all the rest."""
    encoder = zlib.compressobj(zlib.Z_NO_COMPRESSION, wbits=window_bits)
    return lambda data, is_last: (
        encoder.compress(data) + encoder.flush(zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH)
    )


def _brotli_encoder() -> _Encode:
    encoder = brotli.Compressor(quality=0)
    return lambda data, is_last: (
        encoder.process(data) + (encoder.finish() if is_last else encoder.flush())
    )


def _zstd_encoder() -> _Encode:
    encoder = zstandard.ZstdCompressor(level=1).compressobj()
    return lambda data, is_last: (
        encoder.compress(data)
        + (encoder.flush() if is_last else encoder.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
    )


_GZIP = partial(_Inflater, is_gzip=True), partial(_deflater, _GZIP_BITS)
_CODINGS: dict[str, tuple[Callable[[], _Stage], Callable[[], _Encode]]] = {
    "gzip": _GZIP,
    "x-gzip": _GZIP,
    "deflate": (partial(_Inflater, is_gzip=False), partial(_deflater, zlib.MAX_WBITS)),
    "br": (_BrotliDecoder, _brotli_encoder),
    "zstd": (_ZstdDecoder, _zstd_encoder),
}
