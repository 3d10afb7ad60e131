"""AVIF and BMP files that Pillow alone would refuse or misread."""

import io
import struct

import pytest
from PIL import Image

from imaging.pictures import bmp_32, encode, ink, name_of, swapped_profile, tagged, views
from tilegate.errors import ImageError
from tilegate.imaging.readers.boxes import boxes

ARGB = (0xFF0000, 0xFF00, 0xFF, 0xFF000000)


def box(kind, body):
    return struct.pack(">I4s", 8 + len(body), kind) + body


def find(data, *path):
    return next(found for found in boxes(data, *path[:-1]) if found.kind == path[-1])


def with_box_replaced(avif, path, replacement):
    """The old `meta` box becomes padding and a new one follows the pixels, so no offset moves."""
    meta, old = find(avif, b"meta"), find(avif, *path)
    edited = bytearray(avif)
    for depth in range(1, len(path)):
        parent = find(avif, *path[:depth])
        length = parent.end - parent.start + len(replacement) - (old.end - old.start)
        struct.pack_into(">I", edited, parent.start, length)
    moved = edited[meta.start : old.start] + replacement + edited[old.end : meta.end]
    return avif.replace(b"meta", b"free", 1) + moved


def test_an_avif_with_an_ipma_box_for_each_item_is_read(cat):
    avif = encode(ink(cat, "black"), "AVIF", speed=10)
    path = (b"meta", b"iprp", b"ipma")
    ipma = find(avif, *path)
    entries = avif[ipma.body + 8 : ipma.end]  # an item's number, a count, and that many properties
    parts = entries[: 3 + entries[2]], entries[3 + entries[2] :]
    split = b"".join(box(b"ipma", struct.pack(">II", 0, 1) + part) for part in parts)
    data = with_box_replaced(avif, path, split)
    with pytest.raises((OSError, SyntaxError, RuntimeError, ValueError)):
        Image.open(io.BytesIO(data)).load()
    assert name_of(views(data), cat.convert("L")) == "light backdrop"


def test_an_avif_is_judged_with_and_without_its_crop(cat):
    avif = encode(cat, "AVIF", speed=10, exif=tagged(3))  # so that it has a box to replace
    clap = box(b"clap", struct.pack(">8i", 100, 1, 80, 1, 50, 1, -20, 1))
    seen = views(with_box_replaced(avif, (b"meta", b"iprp", b"ipco", b"irot"), clap))
    assert (name_of(seen, cat), name_of(seen, cat.crop((150, 40, 250, 120)))) == (
        "whole",
        "cropped",
    )


def test_a_truncated_avif_is_an_error(cat):
    """Chromium draws nothing for it."""
    data = encode(cat, "AVIF", speed=10)
    with pytest.raises(ImageError) as refusal:
        views(data[: len(data) * 3 // 4])
    assert refusal.value.reason == "damaged"


def test_a_bmp_may_have_its_channels_in_any_order(cat):
    data = bmp_32(cat, (0xFF00, 0xFF000000, 0xFF, 0xFF0000))
    assert name_of(views(data), cat, within=1) == "whole"


def test_the_alpha_mask_of_an_uncompressed_bmp_is_applied(cat):
    data = bmp_32(ink(cat, "black"), ARGB, compression=0)
    assert name_of(views(data), cat.convert("L"), within=1) == "light backdrop"


def test_a_bitmap_whose_alpha_is_absent_or_all_zero_is_opaque(cat):
    icon = cat.resize((64, 64))
    unset = icon.copy()
    unset.putalpha(0)
    as_icon = encode(unset, "ICO", sizes=[icon.size], bitmap_format="bmp")
    for data in (bmp_32(icon, (*ARGB[:3], 0)), bmp_32(unset, ARGB), as_icon):
        assert name_of(views(data), icon, within=1) == "whole"


def test_the_colour_profile_of_a_bmp_is_applied(cat):
    stored = Image.merge("RGB", cat.split()[::-1])
    assert name_of(views(bmp_32(stored, ARGB, profile=swapped_profile())), cat) == "whole"
