"""Ranges of a video or PDF, kept until others come that let them be judged."""

from contextlib import suppress

from cachetools import TTLCache

_KEPT_S = 600
_MOST_PIECES = 1024
_ENTRY_BYTES = 256


class Pieces:
    """Each file has a key, and each of its pieces the offset of its first byte."""

    def __init__(self, most_bytes: int) -> None:
        self._files: TTLCache[bytes, dict[int, bytes]] = TTLCache(
            most_bytes, _KEPT_S, getsizeof=_size
        )

    def add(self, key: bytes, first: int, piece: bytes) -> None:
        pieces = self._files.pop(key, {})
        if len(pieces) < _MOST_PIECES and len(piece) >= len(pieces.get(first, b"")):
            pieces[first] = piece
        with suppress(ValueError):  # the file is larger than all that may be kept
            self._files[key] = pieces

    def start(self, key: bytes) -> bytes:
        return self._files.get(key, {}).get(0, b"")

    def take_whole(self, key: bytes, size: int) -> bytes | None:
        """The file, if its pieces cover it."""
        end, stretches = 0, []
        for first, piece in sorted(self._files.get(key, {}).items()):
            if first > end:
                return None
            stretches.append(memoryview(piece)[end - first :])
            end = max(end, first + len(piece))
        if end != size:
            return None
        self._files.pop(key, None)
        return b"".join(stretches)


def _size(pieces: dict[int, bytes]) -> int:
    return sum(len(piece) + _ENTRY_BYTES for piece in pieces.values())
