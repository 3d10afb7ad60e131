"""The views of one image, scaled for the model."""

import io
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from PIL import Image, ImageOps

from tilegate.contract import Array
from tilegate.errors import ImageError
from tilegate.geometry import Geometry


class Coverage(StrEnum):
    COMPLETE = "complete"
    INCOMPLETE = "incomplete"
    """Distinct content was left unjudged."""
    TOO_SMALL = "too_small"
    """Too small to show anything. There is still one view, because an ensemble cannot branch."""


@dataclass(frozen=True)
class Views:
    pictures: Array
    """uint8 `(views, size, size, 3)`. The first is the one that stands for the image."""
    names: tuple[str, ...]
    coverage: Coverage


def read_views(
    data: bytes, geometry: Geometry, max_views: int = 1, close_windows: bool = False
) -> Views:
    if not data:
        raise ImageError("the file is empty", "empty")
    size = (geometry.size, geometry.size)
    try:
        image = Image.open(io.BytesIO(data))
        image.draft("RGB", size)
        picture = ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError) as error:
        raise ImageError("the bytes are not an image", "not_an_image") from error
    scaled = picture.resize(size, Image.Resampling[geometry.resample.upper()])
    return Views(np.asarray(scaled)[None], ("whole",), Coverage.COMPLETE)
