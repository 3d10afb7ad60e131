"""What a decoder in the sandbox tells the process that started it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgpack

from tilegate.errors import ImageError


class Picture(NamedTuple):
    """Views are chosen among the pictures of one scene, and every scene gets at least one."""

    starts_scene: bool
    name: str
    mode: str
    """RGB or RGBA."""
    width: int
    height: int
    pixels: bytes
    orientation: int = 1
    """As in EXIF."""
    time_s: float | None = None
    page: int | None = None


class Progress(NamedTuple):
    done: float
    total: float
    """Seconds of a video, or pages of a PDF. 0 if it is not known."""


class Gap(NamedTuple):
    """A viewer may show something that could not be decoded."""


class Refusal(NamedTuple):
    """The fields of an `ImageError`."""

    message: str
    reason: str


Message = Picture | Progress | Gap | Refusal
_KINDS = {kind.__name__: kind for kind in (Picture, Progress, Gap, Refusal)}


def pack_all(messages: Iterable[Message]) -> Iterator[bytes]:
    """An `ImageError` becomes the last message."""
    try:
        yield from map(_pack, messages)
    except ImageError as error:
        yield _pack(Refusal(error.message, error.reason))


def _pack(message: Message) -> bytes:
    packed: bytes = msgpack.packb([type(message).__name__, *message])
    return packed


def unpack(packed: bytes) -> Message:
    kind, *fields = msgpack.unpackb(packed)
    message: Message = _KINDS[kind](*fields)
    return message
