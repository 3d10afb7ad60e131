"""Flat shapes cost few views and are complete, while drawn pictures among them are judged."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from imaging.pictures import animate, encode, ink, name_of, over, strip, views
from tilegate.imaging import Coverage


def lettering(text, size, paper=0, points=48):
    picture = Image.new("RGBA", size, paper)
    centre = (size[0] / 2, size[1] / 2)
    ImageDraw.Draw(picture).text(centre, text, "#26a", ImageFont.load_default(points), "mm")
    return picture


def spinner(count, side=96):
    frames = [Image.new("RGB", (side, side), "white") for _ in range(count)]
    for index, frame in enumerate(frames):
        start = 360 * index / count
        ImageDraw.Draw(frame).arc((9, 9, side - 9, side - 9), start, start + 80, "#d41", side // 9)
    return frames


def icons(count):
    drawn = [Image.new("RGBA", (40, 40)) for _ in range(count)]
    for index, icon in enumerate(drawn):
        colour = tuple(np.random.default_rng(index).integers(256, size=3))
        ImageDraw.Draw(icon).regular_polygon((20, 20, 17), 3 + index % 5, 7 * index, colour)
    return drawn


GRAPHICS = {
    "wordmark": lambda: encode(lettering("Northgate Garden Supplies", (620, 60))),
    "formula": lambda: encode(lettering("a + b = (x - 7) / 2y + 41 " * 4, (2200, 56))),
    "spinner": lambda: animate(spinner(48), "GIF"),
    "countdown": lambda: animate(
        [over(lettering(str(n), (110, 110)), "white") for n in range(25)], "GIF", 1000
    ),
    "sprite strip": lambda: encode(strip(icons(70), across=False)),
}


@pytest.mark.parametrize("kind", GRAPHICS)
def test_flat_shapes_are_complete_in_a_few_views(kind):
    seen = views(GRAPHICS[kind](), 256)
    assert len(seen.names) <= 4 and seen.coverage is Coverage.COMPLETE


@pytest.fixture(params=["line drawing", "poster", "stencil", "photo"])
def drawing(request, cat):
    cat = cat.resize((96, 96))
    soft = cat.filter(ImageFilter.GaussianBlur(1))
    return {
        "line drawing": soft.convert("L")
        .filter(ImageFilter.FIND_EDGES)
        .point(lambda v: 255 * (v < 12)),
        "poster": soft.quantize(4),
        "stencil": soft.convert("L").point(lambda level: 255 * (level > 110)),
        "photo": cat,
    }[request.param].convert("RGB")


def test_a_drawing_in_one_frame_of_a_spinner_is_judged(drawing):
    frames = spinner(48)
    frames[31] = drawing
    assert name_of(views(animate(frames, "PNG"), 256), drawing) == "frame 32"


def test_a_drawing_at_the_end_of_a_wordmark_is_judged(drawing):
    banner = lettering("Northgate Supplies", (672, 96), "white", 64).convert("RGB")
    banner.paste(drawing, (576, 0))
    assert name_of(views(encode(banner), 256), drawing, within=20)


def test_many_line_drawings_all_get_a_view(cat):
    lines = cat.convert("L").filter(ImageFilter.FIND_EDGES).point(lambda level: 255 * (level < 25))
    frames = [lines.rotate(30 * turn, fillcolor=255).convert("RGB") for turn in range(12)]
    assert len(views(animate(frames, "PNG", 1000), 256).names) == 12


def test_a_cut_out_costs_one_view_and_a_picture_on_each_backdrop_two(cat, coffee):
    cut_out, mask = cat.convert("RGBA"), Image.new("L", cat.size)
    ImageDraw.Draw(mask).ellipse((10, 10, 290, 190), 255)
    cut_out.putalpha(mask)
    assert views(encode(cut_out)).names == ("light backdrop",)
    both = Image.alpha_composite(ink(cat, "white"), ink(coffee, "black"))
    assert set(views(encode(both)).names) == {"light backdrop", "dark backdrop"}


def test_white_lines_beside_a_dark_logo_are_seen_on_the_dark_backdrop(cat):
    logo = lettering("Logo", (300, 200))
    lines = cat.convert("L").filter(ImageFilter.FIND_EDGES).point(lambda level: 255 * (level > 25))
    logo.paste("white", mask=lines)
    assert "dark backdrop" in views(encode(logo)).names
