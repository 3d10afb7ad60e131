"""The `selection` tensor: which rows of the other tensors belong to which image of a request."""

import struct
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np

from tilegate.contract import ATTENTION, INTENTS, LOGITS, Array, Tensors
from tilegate.coverage import Coverage, Place
from tilegate.errors import ImageError, TilegateError

_HEADER = struct.Struct("<dI")
"""The time of decoding, and the length of the MessagePack list that follows."""


class Row(NamedTuple):
    """What the model made of one view."""

    logits: Sequence[float]
    attention: Sequence[float]
    intents: Sequence[float]


def rows_of(tensors: Tensors) -> Iterator[Row]:
    attention = tensors[ATTENTION.name].astype(np.float64).round(5)
    return map(
        Row, tensors[LOGITS.name].tolist(), attention.tolist(), tensors[INTENTS.name].tolist()
    )


class Selected(NamedTuple):
    """An image's views, without their pixels."""

    names: Sequence[str]
    places: Sequence[Place]
    coverage: Coverage
    rows: Sequence[Row | None]
    """For each view, its result from an earlier round, or None if it is the tensors' next row."""
    duration_s: float | None = None


def pack_selection(images: Sequence[Selected | TilegateError], rows: int) -> Array:
    """uint8 `(rows, -1)`. The rows mean nothing, but Triton wants as many in each input."""
    body = msgpack.packb([_fields(image) for image in images])
    packed = _HEADER.pack(time.monotonic(), len(body)) + body
    return np.frombuffer(packed + bytes(-len(packed) % rows), np.uint8).reshape(rows, -1)


def unpack_selection(tensor: Array) -> list[Selected | ImageError]:
    packed = tensor.tobytes()
    body = packed[_HEADER.size :][: _HEADER.unpack_from(packed)[1]]
    return [
        ImageError(**image) if isinstance(image, dict) else _selected(*image)
        for image in msgpack.unpackb(body, use_list=False)
    ]


def decoded_at(tensor: Array) -> float:
    """When the tensor was packed, by `time.monotonic`."""
    return float(_HEADER.unpack_from(tensor.data)[0])


def _fields(image: Selected | TilegateError) -> object:
    if isinstance(image, TilegateError):
        return {"message": image.message, "reason": image.reason}
    places = [[*vars(place).values()] for place in image.places]
    return image.names, places, image.coverage.value, image.rows, image.duration_s


def _selected(names: Any, places: Any, coverage: str, rows: Any, duration_s: Any) -> Selected:
    places, rows = [Place(*each) for each in places], [row and Row(*row) for row in rows]
    return Selected(names, places, Coverage(coverage), rows, duration_s)
