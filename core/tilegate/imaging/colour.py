"""Converting decoded pixels to 8-bit sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from tilegate.contract import Array
from tilegate.imaging.limits import MAX_PROFILE_BYTES

_MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
_INVISIBLE_LEVELS = 2
_DRASTIC_LEVELS = 50


def eight_bit(image: Image.Image, profile: bytes | None = None) -> Image.Image:
    """RGB, or RGBA if the picture can be transparent. `profile` matters only for CMYK."""
    if image.mode.startswith(("I", "F")):
        image = _high_bit_depth_grey(image)
    elif image.mode == "CMYK" and (transform := _transform(profile, "CMYK")):
        return transform.apply(image)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def to_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    """Apply an ICC profile to an RGB picture. A broken profile is ignored."""
    if transform := _transform(profile, "RGB"):
        return transform.apply(picture)
    if transform := _transform(profile, "L"):
        red, green, blue = picture.split()
        if red.tobytes() == green.tobytes() == blue.tobytes():
            return transform.apply(red)
    return picture


def is_drastic(profile: bytes | None) -> bool:
    """Whether a viewer that ignores the profile could show a very different picture."""
    transform = _transform(profile, "RGB") or _transform(profile, "L")
    return transform is not None and _mean_shift(transform) > _DRASTIC_LEVELS


def _high_bit_depth_grey(image: Image.Image) -> Image.Image:
    """Scale 16-bit, 32-bit or float grey to 8 bits. Pillow's `convert` would clip it to white."""
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        grey = Image.fromarray((values >> 8).astype(np.uint8))
        if (key := image.info.get("transparency")) is not None:
            grey.putalpha(Image.fromarray(values != key))
        return grey
    # Floats and 32-bit integers have no standard range, so viewers stretch their contrast.
    values = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    gain = 255 / max(high - low, 1e-6)
    values *= gain
    values -= low * gain
    return Image.fromarray(values.clip(0, 255, out=values).astype(np.uint8))


def _transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    if profile and len(profile) <= MAX_PROFILE_BYTES and _MODES.get(profile[16:20]) == mode:
        return _build(profile, mode)
    return None


@lru_cache(maxsize=32)
def _build(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    # Skip profiles that equal sRGB, as most do: applying one costs half as much as decoding.
    return None if mode == "RGB" and _shifts(transform).max() <= _INVISIBLE_LEVELS else transform


@lru_cache(maxsize=32)
def _mean_shift(transform: ImageCms.ImageCmsTransform) -> float:
    return float(_shifts(transform).mean())


def _shifts(transform: ImageCms.ImageCmsTransform) -> Array:
    """`(1, colours, 3)`: by how many levels the transform moves a grid of RGB colours."""
    cube = (np.indices((18, 18, 18)).reshape(3, 1, -1).transpose(1, 2, 0) * 15).astype(np.uint8)
    probe = Image.fromarray(cube).convert(transform.input_mode)
    shifts: Array = np.asarray(transform.apply(probe), np.int16) - np.asarray(probe.convert("RGB"))
    return np.abs(shifts, out=shifts)
