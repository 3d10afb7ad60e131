"""Scaling part of a picture to the model's square."""

from math import ceil, floor

import PIL
from PIL import Image

from tilegate.coverage import Box
from tilegate.geometry import Geometry

try:
    import cykooz_resizer as simd
except ModuleNotFoundError:  # on Arm Linux
    simd = None
# The resizer reads Pillow's private C structures, so we use it only with tested releases.
if PIL.__version__.partition(".")[0] not in ("12", "13"):
    simd = None

_REDUCING_GAP = 3
"""As Pillow's `reducing_gap`: a fast box filter first shrinks to this many times the target."""


def scale(image: Image.Image, box: Box, geometry: Geometry) -> Image.Image:
    """`box` of an RGB or premultiplied RGBa image, as Pillow's `resize` would scale it."""
    size = geometry.size
    image, box = _reduced(image, box, size)
    if simd is None:
        return image.resize((size, size), Image.Resampling[geometry.resample.upper()], box)

    left, top, right, bottom = box
    kernel = {"bilinear": simd.FilterType.bilinear, "bicubic": simd.FilterType.catmull_rom}
    options = simd.ResizeOptions(
        simd.ResizeAlg.convolution(kernel[geometry.resample]),
        # The library refuses a box whose left + width rounds to just past the image's edge.
        crop_box=simd.CropBox(left, top, right - left - 1e-6, bottom - top - 1e-6),
    )
    scaled = Image.new(image.mode, (size, size), None)
    simd.Resizer().resize_pil(image, scaled, options)
    return scaled


def _reduced(image: Image.Image, box: Box, size: int) -> tuple[Image.Image, Box]:
    """Crop to `box` plus the filter's margin and shrink. Also return `box` in the new image."""
    left, top, right, bottom = box
    across, down = (
        max(1, int(span / size / _REDUCING_GAP)) for span in (right - left, bottom - top)
    )
    margin_x, margin_y = (2 * max(1, span / size) for span in (right - left, bottom - top))
    x, y = max(0, floor(left - margin_x)), max(0, floor(top - margin_y))
    region = (
        x,
        y,
        min(image.width, ceil(right + margin_x)),
        min(image.height, ceil(bottom + margin_y)),
    )
    if (across, down) != (1, 1) or region != (0, 0, *image.size):
        image = image.reduce((across, down), region)
    return image, ((left - x) / across, (top - y) / down, (right - x) / across, (bottom - y) / down)
