import io
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from imaging.pictures import (
    bitfield_bmp,
    blotches,
    encode,
    errors,
    ink,
    interlaced_png,
    name_of,
    over,
    stored_as,
    swapped_profile,
    tagged,
    views,
    with_chunk,
)
from tilegate.errors import ImageError
from tilegate.geometry import Geometry
from tilegate.imaging import SNIFF_BYTES, Coverage, display_size, limits, read_views, scaling, sniff

FORMATS = ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_photo_is_one_view(cat, format):
    data = encode(cat, format)
    seen = views(data)
    assert (seen.names, seen.coverage) == (("whole",), Coverage.COMPLETE)
    assert errors(seen, Image.open(io.BytesIO(data)))[0] < 0.5
    assert (sniff(data[:SNIFF_BYTES]), display_size(data)) == (format, cat.size)


def test_heic_and_jpeg_xl_are_read_with_their_extras(cat):
    import pillow_heif
    import pillow_jxl  # noqa: F401

    heic = io.BytesIO()
    pillow_heif.from_pillow(cat).save(heic, quality=90, enc_params={"preset": "ultrafast"})
    for format, data in {"HEIC": heic.getvalue(), "JXL": encode(cat, "JXL", effort=1)}.items():
        assert name_of(views(data), cat) == "whole"
        assert (sniff(data), display_size(data)) == (format, cat.size)


def test_a_jpeg_recompressed_as_jpeg_xl_is_read_upright(cat):
    from pillow_jxl import Encoder

    jpeg = encode(stored_as(cat, 6), "JPEG", exif=tagged(6))
    data = Encoder(mode="RGB", quality=90, use_container=True)(jpeg, 200, 300, jpeg_encode=True)
    assert name_of(views(bytes(data)), cat) == "whole"


def test_a_missing_extra_is_named(cat, monkeypatch):
    import pillow_jxl  # noqa: F401

    data = encode(cat, "JXL", effort=1)
    monkeypatch.delitem(sys.modules, "pillow_jxl.JpegXLImagePlugin")
    monkeypatch.setitem(sys.modules, "pillow_jxl", None)
    with pytest.raises(ImageError, match=r"tilegate\[jxl\]") as refusal:
        views(data)
    assert refusal.value.reason == "missing_extra"


@pytest.mark.parametrize("format", ["PPM", "TGA", "PCX", "EPS", "JPEG2000"])
def test_other_plugins_of_pillow_are_not_used(cat, format):
    with pytest.raises(ImageError) as refusal:
        views(encode(cat, format))
    assert refusal.value.reason == "not_an_image"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"BMW sells cars, and more",
        b"<html><svg></svg></html>",
        b"\0\0\0\x18ftypmp42\0\0\0\0isom",
    ],
)
def test_other_bodies_are_not_sniffed_as_images(body):
    assert sniff(body) is None


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("size", [(451, 449), (1801, 1203), (2403, 1801)])
def test_a_large_photo_stays_close_to_a_full_decode(cat, format, size):
    data = encode(cat.resize(size), format, compress_level=0)
    assert errors(views(data), Image.open(io.BytesIO(data)))[0] < 1.5


def test_a_jpeg_past_pillows_own_limit_is_read(cat, monkeypatch):
    data = encode(cat.resize((1801, 1203)), "JPEG")
    expected = views(data).pictures
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**6)
    monkeypatch.setattr(limits, "MAX_PIXELS", 10**6)
    assert np.array_equal(views(data).pictures, expected)


@pytest.mark.parametrize("has_simd", [True, False])
@pytest.mark.parametrize("resample", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("crop", "scaled", "corner"), [(None, (96, 96), (0, 0)), (0.875, (163, 109), (34, 6))]
)
def test_the_geometry_is_honoured(cat, monkeypatch, has_simd, resample, crop, scaled, corner):
    if not has_simd:
        monkeypatch.setattr(scaling, "simd", None)
    seen = read_views(encode(cat), Geometry(grid=1, side=96, resample=resample, crop=crop))
    left, top = corner
    expected = np.asarray(cat.resize(scaled, Image.Resampling[resample.upper()]), int)
    assert np.abs(seen.pictures[0] - expected[top : top + 96, left : left + 96]).max() <= 2


@pytest.mark.parametrize("format", ["JPEG", "PNG", "AVIF", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied(format, orientation):
    picture = blotches(1)
    data = encode(stored_as(picture, orientation), format, exif=tagged(orientation))
    assert name_of(views(data), picture)
    assert format == "WEBP" or display_size(data) == picture.size


@pytest.mark.filterwarnings("error")
def test_broken_metadata_is_ignored(cat):
    exif = b"Exif\0\0MM\0*\0\0\0\x08\xff\xff" + b"\xee" * 30
    assert name_of(views(encode(cat, "JPEG", exif=exif, icc_profile=b"." * 16 + b"RGB ")), cat)
    assert name_of(views(with_chunk(encode(cat), b"iCCP", b"name\0\0not packed")), cat)
    assert name_of(
        views(with_chunk(encode(cat), b"tEXt", b"a\0bcd").replace(b"\0bcd", b"\0xyz")), cat
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
def test_a_colour_profile_is_applied(cat, format):
    stored = Image.merge("RGB", cat.split()[::-1])
    seen = views(encode(stored, format, icc_profile=swapped_profile()))
    assert (name_of(seen, cat), name_of(seen, stored)) == ("whole", "without profile")


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_cmyk_is_converted(cat, format):
    assert name_of(views(encode(cat.convert("CMYK"), format)), cat)


@pytest.mark.parametrize(
    ("format", "kind", "gain"), [("PNG", "u2", 257), ("TIFF", "u2", 257), ("TIFF", "f4", 1 / 255)]
)
def test_deep_grey_is_not_clipped(cat, format, kind, gain):
    grey = np.array(cat.convert("L"))
    grey[0, :2] = 0, 255
    deep = Image.fromarray((grey.astype(float) * gain).astype(kind))
    assert name_of(views(encode(deep, format)), Image.fromarray(grey), within=1)


def test_a_picture_is_judged_with_and_without_its_gamma(cat):
    stored = cat.point(lambda level: round(255 * (level / 255) ** (2.2 * 0.1)))
    seen = views(with_chunk(encode(stored), b"gAMA", struct.pack(">I", 10_000)))
    assert (name_of(seen, cat), name_of(seen, stored)) == ("whole", "without gamma")


@pytest.mark.parametrize("format", ["PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize(
    ("colour", "name"), [("black", "light backdrop"), ("white", "dark backdrop")]
)
def test_ink_in_alpha_stands_for_the_image(cat, format, colour, name):
    seen = views(encode(ink(cat, colour), format), max_views=1)
    assert name_of(seen, cat.convert("L")) == name


def test_transparency_is_judged_over_both_backdrops(cat, coffee):
    veiled = cat.copy()
    veiled.putalpha(coffee.convert("L"))
    for data, within in ((encode(veiled), 1), (bitfield_bmp(veiled), 6)):
        seen = views(data)
        assert name_of(seen, over(veiled, "white"), within) == "light backdrop"
        assert name_of(seen, over(veiled, "black"), within) == "dark backdrop"


def test_what_is_fully_hidden_leaves_no_trace(cat, coffee):
    def under_stripes(hidden):
        pixels = np.array(coffee.convert("RGBA"))
        pixels[::2] = np.asarray(hidden.convert("RGBA"))[::2] * [1, 1, 1, 0]
        return views(encode(Image.fromarray(pixels))).pictures

    assert np.array_equal(under_stripes(cat), under_stripes(coffee))


def test_transparency_that_browsers_ignore_hides_nothing(cat):
    before_the_palette = with_chunk(encode(cat.quantize()), b"tRNS", bytes(256))
    assert name_of(views(before_the_palette), cat) == "whole"


def test_an_icon_without_its_mask_still_shows(cat):
    icon = cat.resize((64, 64))
    assert name_of(views(encode(icon, "ICO", sizes=[icon.size], bitmap_format="bmp")[:-300]), icon)


def test_opaque_alpha_is_one_view(cat):
    assert views(encode(cat.convert("RGBA"))).names == ("whole",)


@pytest.mark.parametrize("bitmap_format", ["png", "bmp"])
def test_every_size_of_an_icon_is_judged(cat, coffee, bitmap_format):
    large, small = (
        p.resize((side, side)).convert("RGBA") for p, side in ((coffee, 128), (cat, 64))
    )
    sizes = [large.size, small.size]
    data = encode(large, "ICO", sizes=sizes, append_images=[small], bitmap_format=bitmap_format)
    seen = views(data)
    assert (name_of(seen, large), name_of(seen, small)) == ("icon 1", "icon 2")
    assert (sniff(data), display_size(data)) == ("ICO", large.size)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "BMP"])
def test_a_file_cut_short_is_judged_as_far_as_it_shows(cat, format):
    whole = encode(cat, format, interlace=False)
    seen = views(whole[: len(whole) * 3 // 4])
    rows = slice(-112, None) if format == "BMP" else slice(112)
    assert np.abs(seen.pictures[0, rows] - views(whole).pictures[0, rows].astype(int)).mean() < 1
    assert seen.coverage is Coverage.COMPLETE


def test_a_progressive_file_cut_anywhere_shows_the_whole_picture(cat):
    for whole in (encode(cat, "JPEG", progressive=True), interlaced_png(cat), encode(cat, "GIF")):
        scan = whole.rfind(b"\xff\xda") if whole.startswith(b"\xff") else len(whole) // 2
        for end in (
            *range(len(whole) // 4, len(whole), len(whole) // 9),
            *range(scan - 8, scan + 12),
        ):
            assert name_of(views(whole[:end]), cat, within=8), (whole[:4], end)


def test_wrong_data_is_not_taken_for_the_end_of_the_file(cat):
    data = bytearray(encode(cat, compress_level=0))
    data[data.rindex(b"IDAT") - 20_000 : data.rindex(b"IDAT") - 18_000] = b"\xff" * 2000
    assert views(bytes(data)).coverage is Coverage.INCOMPLETE


def test_wrong_data_in_a_gif_is_not_taken_for_the_end_of_the_file(cat):
    data = bytearray(encode(cat.convert("L"), "GIF", interlace=False))
    middle = len(data) // 2
    data[middle : middle + 2000] = b"\xff" * 2000
    assert views(bytes(data)).coverage is Coverage.INCOMPLETE
    assert views(bytes(data[: middle + 1000])).coverage is Coverage.INCOMPLETE
    assert views(bytes(data[:middle])).coverage is Coverage.COMPLETE


@pytest.mark.parametrize(
    ("tag", "stored", "reason"), [(258, 8, "unsupported"), (259, 1, "damaged")]
)
def test_a_tiff_with_unknown_samples_is_told_from_a_damaged_one(cat, tag, stored, reason):
    """Tag 258 holds the bits in a sample, and 259 the compression."""
    entries = (struct.pack("<HHII", tag, 3, 1, value) for value in (stored, 23))
    with pytest.raises(ImageError) as refusal:
        views(encode(cat.convert("L"), "TIFF").replace(*entries))
    assert refusal.value.reason == reason


@pytest.mark.parametrize(
    ("size", "is_too_small"),
    [((1, 1), True), ((16, 16), True), ((900, 2), True), ((17, 17), False), ((32, 24), False)],
)
def test_specks_are_too_small(size, is_too_small):
    seen = views(encode(blotches(0, size)))
    assert len(seen.names) == 1
    assert (seen.coverage is Coverage.TOO_SMALL) == is_too_small


def test_threads_get_the_same_views(cat):
    files = [encode(cat, format, icc_profile=swapped_profile()) for format in FORMATS] * 4
    with ThreadPoolExecutor(4) as threads:
        for data, seen in zip(files, threads.map(views, files), strict=True):
            assert np.array_equal(seen.pictures, views(data).pictures)


def test_pillow_stays_strict_for_the_host_program(cat):
    program = """
import io, sys
from PIL import Image
from tilegate.geometry import Geometry
limit = Image.MAX_IMAGE_PIXELS
from tilegate.imaging import read_views
data = sys.stdin.buffer.read()
read_views(data, Geometry())
assert Image.MAX_IMAGE_PIXELS == limit
Image.open(io.BytesIO(data)).load()
"""
    data = encode(cat, "JPEG")[:-2000]
    result = subprocess.run([sys.executable, "-c", program], input=data, capture_output=True)
    assert b"OSError: image file is truncated" in result.stderr
