import random

import numpy as np
import pytest
from PIL import Image, ImageDraw

from imaging.pictures import animate, blotches, encode, name_of, stored_as, strip, tagged, views
from tilegate.imaging import Coverage, display_size
from tilegate_benchmarks.collages import LAYOUTS, draw_collage


def sheet(pictures, columns):
    rows = [strip(pictures[at : at + columns], True) for at in range(0, len(pictures), columns)]
    return strip(rows, across=False)


def overlap(one, other):
    """The intersection of two boxes over their union."""
    sides = np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])
    areas = [(right - left) * (bottom - top) for left, top, right, bottom in (one, other)]
    return sides.clip(0).prod() / (sum(areas) - sides.clip(0).prod())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", LAYOUTS)
def test_each_kind_of_collage_has_a_view_of_one_picture(cat, kind, seed):
    collage = draw_collage(kind, cat, [blotches(at) for at in range(30)], random.Random(seed))
    seen = views(collage.data, 256)
    boxes = [np.multiply(place.box, display_size(collage.data) * 2) for place in seen.places]
    assert max(overlap(box, collage.subject) for box in boxes) > 0.8
    assert len(boxes) <= len(collage.thumbnails) + 3 and seen.coverage is Coverage.COMPLETE


def test_a_photo_in_dense_text_is_found_with_no_bar_or_gutter_to_show_it(cat):
    page = Image.new("RGB", (1920, 1080), "white")
    for top in range(0, 1080, 20):
        ImageDraw.Draw(page).text(
            (-top % 97 - 97, top), "a ferry at noon, " * 30, "black", font_size=14
        )
    page.paste(cat, (1300, 500))
    boxes = [np.multiply(p.box, page.size * 2) for p in views(encode(page, "JPEG"), 256).places]
    assert max(overlap(box, (1300, 500, 1600, 700)) for box in boxes) > 0.7


def test_a_plain_photo_stays_one_view(samples):
    for path in samples.values():
        assert views(path.read_bytes(), 256).names == ("whole",)


@pytest.mark.parametrize("orientation", [1, 6])
def test_the_panel_of_a_large_jpeg_is_decoded_sharp(cat, orientation):
    pictures = [blotches(at, cat.size) for at in range(63)]
    stored = stored_as(sheet([*pictures, cat], 8), orientation)
    seen = views(encode(stored, "JPEG", quality=95, exif=tagged(orientation)), 256)
    assert overlap(np.array(seen.places[-1].box), (7 / 8, 7 / 8, 1, 1)) > 0.8
    as_first_decoded = cat.reduce(4).resize((224, 224), Image.Resampling.BILINEAR)
    ours, blurred = (
        np.abs(np.diff(np.asarray(each, int), axis=0)).mean()
        for each in (seen.pictures[-1], as_first_decoded)
    )
    assert ours > 1.4 * blurred


def test_a_sheet_that_appears_late_in_an_animation_is_split(cat, coffee):
    collage = sheet([*(blotches(at, cat.size) for at in range(8)), cat], 3)
    seen = views(animate([coffee.resize(collage.size), collage], "WEBP"), 256)
    assert name_of(seen, cat, within=12).startswith("frame 2, panel")


def test_pictures_on_a_transparent_sprite_sheet_are_found(cat, coffee):
    sprites = Image.new("RGBA", (900, 700))
    sprites.paste(cat.reduce(2), (700, 30))
    sprites.paste(coffee, (20, 400))
    assert name_of(views(encode(sprites)), cat, within=10) == "panel 1 of 2, light backdrop"


def test_the_frames_of_a_line_drawn_comic_are_found(cat):
    lines = cat.convert("L").point(lambda level: 255 * (level % 40 > 8)).convert("RGB")
    page = Image.new("RGB", (1000, 720), "white")
    for index in range(9):
        left, top = 20 + index % 3 * 330, 20 + index // 3 * 235
        page.paste(lines.rotate(40 * index, fillcolor="white"), (left, top))
        ImageDraw.Draw(page).rectangle((left, top, left + 299, top + 199), outline="black", width=2)
    boxes = [np.multiply(place.box, page.size * 2) for place in views(encode(page), 256).places]
    assert max(overlap(box, (680, 490, 980, 690)) for box in boxes) > 0.8


def test_panels_past_the_budget_make_it_incomplete():
    data = encode(sheet([blotches(at) for at in range(25)], 5))
    assert views(data, 16).coverage is Coverage.INCOMPLETE
    assert views(data, 26).coverage is Coverage.COMPLETE
