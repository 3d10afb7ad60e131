"""The `selection` tensor: which rows of the other tensors belong to which image of a request."""

import struct
import time
from collections.abc import Sequence
from typing import NamedTuple

import msgpack
import numpy as np

from tilegate.contract import Array
from tilegate.coverage import Coverage, Place
from tilegate.errors import ImageError, TilegateError
from tilegate.imaging import Views

_HEADER = struct.Struct("<dI")
"""The time of decoding, and the length of the MessagePack list that follows."""


class Selected(NamedTuple):
    """`Views` without their pixels."""

    names: Sequence[str]
    places: Sequence[Place]
    coverage: Coverage


def pack_selection(images: Sequence[Views | TilegateError], rows: int) -> Array:
    """uint8 `(rows, -1)`. The rows mean nothing, but Triton wants as many in each input."""
    body = msgpack.packb([_fields(image) for image in images])
    packed = _HEADER.pack(time.monotonic(), len(body)) + body
    return np.frombuffer(packed + bytes(-len(packed) % rows), np.uint8).reshape(rows, -1)


def unpack_selection(tensor: Array) -> list[Selected | ImageError]:
    packed = tensor.tobytes()
    body = packed[_HEADER.size :][: _HEADER.unpack_from(packed)[1]]
    return [
        ImageError(**image)
        if isinstance(image, dict)
        else Selected(image[0], [Place(*place) for place in image[1]], Coverage(image[2]))
        for image in msgpack.unpackb(body, use_list=False)
    ]


def decoded_at(tensor: Array) -> float:
    """When the tensor was packed, by `time.monotonic`."""
    return float(_HEADER.unpack_from(tensor.data)[0])


def _fields(image: Views | TilegateError) -> object:
    if isinstance(image, TilegateError):
        return {"message": image.message, "reason": image.reason}
    return image.names, [[*vars(place).values()] for place in image.places], image.coverage.value
