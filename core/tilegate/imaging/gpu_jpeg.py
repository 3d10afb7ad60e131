"""Decoding and scaling ordinary JPEG photos on a GPU. Every other file is left to the CPU."""

import io
import logging
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import ceil

import numpy as np
from PIL import Image

from tilegate.contract import Array
from tilegate.errors import ModelError
from tilegate.geometry import Geometry
from tilegate.imaging.colour import to_srgb
from tilegate.imaging.gpu_libraries import DeviceArray, JpegLibrary
from tilegate.imaging.orientation import upright
from tilegate.imaging.readers.jpeg import PlainJpeg, plain_jpeg
from tilegate.imaging.sampler import Views
from tilegate.imaging.views import first_view, may_be_one_view, one_view, start_reading

log = logging.getLogger(__name__)

_BUDGET_MS = 100
"""In CPU time. nvJPEG does some entropy decoding on the CPU, so heavy files must stay out."""
_PIXELS_AT_ONCE = 100_000_000
"""Bounds the GPU memory, since nvJPEG decodes at full size."""
_LARGEST_MEAN_ERROR = 2.5
"""In levels of 255. The decoders round, and upsample colour, in their own ways."""


class GpuDecoder:
    def __init__(self, library: JpegLibrary, geometry: Geometry, close_windows: bool) -> None:
        """Raises `ModelError` unless it agrees with the CPU path on some test pictures."""
        if geometry.crop is not None:
            raise ModelError("a model that crops needs several views of each photo")
        self._library, self._geometry, self._close_windows = library, geometry, False
        self._weights = lru_cache(256)(self._upload_weights)
        files = list(_test_files())
        for data, views in zip(files, self._read_views(files), strict=True):
            expected = first_view(data, geometry).astype(np.int16)
            error = np.abs(views.pictures - expected).mean() if views else None
            if error is None or not error <= _LARGEST_MEAN_ERROR:
                cause = "is refused" if error is None else f"is {error:.1f} levels off the CPU's"
                raise ModelError(f"with {library.name}, a test picture {cause}")
        self._close_windows = close_windows

    def read_views(self, files: Sequence[bytes]) -> list[Views | None]:
        """The views that `read_views` would give, or None for a file that it must read itself."""
        try:
            return self._read_views(files)
        except Exception as error:  # such as a full GPU
            log.warning("Decoding on the GPU failed with %s", type(error).__name__)
            return [None] * len(files)

    def _read_views(self, files: Sequence[bytes]) -> list[Views | None]:
        jpegs = {index: jpeg for index, data in enumerate(files) if (jpeg := self._plain(data))}
        scaled = {}
        for batch in _batches(jpegs):
            pictures = self._library.decode([jpegs[index].stream for index in batch])
            for index, picture in zip(batch, pictures, strict=True):
                if picture is not None and tuple(picture.shape) == (3, *jpegs[index].size[::-1]):
                    scaled[index] = self._scale(picture, jpegs[index])
        views: list[Views | None] = [None] * len(files)
        if scaled:
            for index, pixels in zip(
                scaled, self._library.download([*scaled.values()]), strict=True
            ):
                views[index] = self._finish(pixels, jpegs[index])
        return views

    def _plain(self, data: bytes) -> PlainJpeg | None:
        jpeg = plain_jpeg(data, start_reading(data, self._geometry, False, _BUDGET_MS))
        if jpeg and may_be_one_view(jpeg.size, jpeg.profile, self._geometry, self._close_windows):
            return jpeg
        return None

    def _scale(self, picture: DeviceArray, jpeg: PlainJpeg) -> DeviceArray:
        """`(3, height, width)` to `(3, size, size)`, as one matrix product for each axis."""
        (width, height), reduced = jpeg.size, jpeg.reduced
        down, across = self._weights(height, reduced), self._weights(width, reduced)
        return down @ self._library.floats(picture) @ across.T

    def _upload_weights(self, length: int, reduced: int) -> DeviceArray:
        """Blocks of `reduced` pixels are averaged first, much as libjpeg does on the CPU."""
        blocks = np.arange(length) // reduced
        weights = _resampling_weights(blocks[-1] + 1, length / reduced, self._geometry)
        return self._library.floats((weights / np.bincount(blocks).astype(np.float32))[:, blocks])

    def _finish(self, pixels: Array, jpeg: PlainJpeg) -> Views | None:
        if jpeg.orientation != 1 or jpeg.profile:
            picture = upright(Image.fromarray(pixels), jpeg.orientation)
            pixels = np.asarray(to_srgb(picture, jpeg.profile))
        return one_view(pixels)


def _batches(jpegs: dict[int, PlainJpeg]) -> list[list[int]]:
    batches: dict[int, list[int]] = {}
    pixels = 0
    for index, jpeg in jpegs.items():
        pixels += jpeg.size[0] * jpeg.size[1]
        batches.setdefault(pixels // _PIXELS_AT_ONCE, []).append(index)
    return list(batches.values())


def _resampling_weights(length: int, end: float, geometry: Geometry) -> Array:
    """`(size, length)`: the antialiasing filter with which Pillow scales 0 to `end`."""
    step = end / geometry.size
    stretch, is_linear = max(step, 1), geometry.resample == "bilinear"
    centres = (np.arange(geometry.size)[:, None] + 0.5) * step
    reach = ceil(stretch * (1 if is_linear else 2))
    taps = centres.astype(int) + np.arange(-reach, reach + 1)
    x = np.abs(taps + 0.5 - centres) / stretch
    if is_linear:
        values = np.maximum(1 - x, 0)
    else:  # Catmull-Rom
        values = np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, (x < 2) * 0.5 * (1 - x) * (2 - x) ** 2)
    values *= (taps >= 0) & (taps < length)
    weights = np.zeros((geometry.size, length + 2 * reach), np.float32)
    np.put_along_axis(weights, taps + reach, values / values.sum(axis=1, keepdims=True), axis=1)
    return weights[:, reach:-reach]


def _test_files() -> Iterator[bytes]:
    """Coloured blotches, in each of the usual kinds of JPEG."""
    blotches = np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype=np.uint8)
    for size, mode, options in (
        ((641, 479), "RGB", {}),
        ((300, 500), "RGB", {"subsampling": 0}),
        ((500, 375), "RGB", {"progressive": True}),
        ((120, 90), "L", {}),
    ):
        picture = Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC).convert(mode)
        picture.save(file := io.BytesIO(), "JPEG", quality=90, **options)
        yield file.getvalue()
