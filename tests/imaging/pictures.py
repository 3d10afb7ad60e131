"""Making files for the tests, and comparing views with plain Pillow."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageCms

from imaging.oversized import png_chunk
from tilegate.geometry import Geometry
from tilegate.imaging import read_views

GEOMETRY = Geometry()


def encode(image, format="PNG", **options):
    file = io.BytesIO()
    image.copy().save(file, format, **options)
    return file.getvalue()


def animate(frames, format, duration=40, **options):
    quick = {"AVIF": {"speed": 10}, "WEBP": {"method": 0}, "PNG": {"compress_level": 1}}
    if format == "GIF":
        frames = [frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames]
    frames = [frame.copy() for frame in frames]  # Pillow leaves one format's options on them
    options = {"duration": duration, **quick.get(format, {}), **options}
    return encode(frames[0], format, save_all=True, append_images=frames[1:], **options)


def views(data, max_views=16, close_windows=False):
    return read_views(data, GEOMETRY, max_views, close_windows)


def over(image, backdrop):
    backed = Image.alpha_composite(Image.new("RGBA", image.size, backdrop), image.convert("RGBA"))
    return backed.convert("RGB")


def errors(seen, image):
    """For each view, its mean distance in levels from the image, squashed."""
    size = seen.pictures.shape[1:3]
    expected = np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR), np.int16)
    return np.abs(seen.pictures - expected).mean(axis=(1, 2, 3))


def name_of(seen, image, within=6):
    """The name of the view that shows the image, or None."""
    apart = errors(seen, image)
    return seen.names[apart.argmin()] if apart.min() <= within else None


def blotches(seed, size=(96, 64)):
    """A picture unlike that of any other seed."""
    cells = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def ink(picture, colour):
    """The picture drawn in the alpha channel alone, in black or white."""
    grey = picture.convert("L")
    drawn = Image.new("RGBA", picture.size, colour)
    drawn.putalpha(grey if colour == "white" else grey.point(lambda level: 255 - level))
    return drawn


def strip(panels, across):
    return Image.fromarray(np.concatenate([np.asarray(panel) for panel in panels], int(across)))


def tagged(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def stored_as(picture, orientation):
    """The pixels that show `picture` under an orientation, by the table in the EXIF standard."""
    pixels = np.asarray(picture)
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    flips = {2: (1,), 3: (0, 1), 4: (0,), 6: (0,), 7: (0, 1), 8: (1,)}
    return Image.fromarray(np.flip(pixels, flips.get(orientation, ())))


def interlaced_png(picture):
    pixels = np.asarray(picture)
    starts = [(0, 0), (4, 0), (0, 4), (2, 0), (0, 2), (1, 0), (0, 1)]
    steps = [(8, 8), (8, 8), (4, 8), (4, 4), (2, 4), (2, 2), (1, 2)]
    passes = [pixels[y::dy, x::dx] for (x, y), (dx, dy) in zip(starts, steps, strict=True)]
    rows = b"".join(b"\0" + row.tobytes() for each in passes for row in each)
    header = png_chunk(b"IHDR", struct.pack(">II5B", *picture.size, 8, 2, 0, 0, 1))
    chunks = header + png_chunk(b"IDAT", zlib.compress(rows)) + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def with_chunk(png, kind, body):
    return png[:33] + png_chunk(kind, body) + png[33:]


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


def bmp_32(picture, masks, compression=3, profile=b""):
    """A version 5 BMP. `masks` gives each of red, green, blue and alpha a byte, or 0 for none."""
    lowest_bits = np.array([mask & -mask for mask in masks])
    words = (np.asarray(picture.convert("RGBA"))[::-1] * lowest_bits).sum(axis=2).astype("<u4")
    info = struct.pack("<IiiHHI20x4I", 124, *picture.size, 1, 32, compression, *masks)
    space = b"DEBM" if profile else b"BGRs"
    info += struct.pack("<4s52xII4x", space, 124 + words.nbytes, len(profile))
    size = 138 + words.nbytes + len(profile)
    return b"BM" + struct.pack("<I4xI", size, 138) + info + words.tobytes() + profile


def bitfield_bmp(picture):
    """16 bits a pixel, four for each of red, green, blue and alpha. The width must be even."""
    nibbles = np.asarray(picture.convert("RGBA"), np.uint16)[::-1] >> 4
    words = (nibbles << np.array([8, 4, 0, 12])).sum(axis=2).astype("<u2")
    info = struct.pack("<IiiHHI20x4I", 56, *picture.size, 1, 16, 3, 0xF00, 0xF0, 0xF, 0xF000)
    return b"BM" + struct.pack("<I4xI", 70 + words.nbytes, 70) + info + words.tobytes()
