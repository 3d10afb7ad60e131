import struct

import pytest
from PIL import Image
from PIL.GifImagePlugin import getdata

from imaging.pictures import animate, blotches, encode, name_of, over, views
from tilegate.imaging import Coverage

FORMATS = ["GIF", "PNG", "WEBP", "AVIF", "TIFF"]


def pan(picture, count):
    """Frames that glide over half of the picture."""
    boxes = [(at * 150 / count, 40, at * 150 / count + 150, 140) for at in range(count)]
    return [picture.resize((96, 64), box=box) for box in boxes]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("count", "position"), [(2, 1), (41, 0), (41, 23), (97, 96)])
def test_one_frame_anywhere_is_found(cat, coffee, format, count, position):
    frames = pan(coffee, count)
    frames[position] = cat.resize((96, 64))
    noun = "page" if format == "TIFF" else "frame"
    seen = views(animate(frames, format), max_views=4)
    assert name_of(seen, frames[position], within=10) == f"{noun} {position + 1}"


def test_a_slow_pan_is_covered(coffee):
    assert views(animate(pan(coffee, 90), "WEBP")).coverage is Coverage.COMPLETE


def test_frames_that_repeat_cost_one_view():
    seen = views(animate([blotches(at % 3) for at in range(60)], "GIF"))
    assert (seen.names, seen.coverage) == (("frame 1", "frame 2", "frame 3"), Coverage.COMPLETE)


def test_a_small_inset_is_found(cat, coffee):
    frames = [coffee.point(lambda level, at=at: level + at % 2) for at in range(12)]
    frames[7].paste(cat.resize((60, 40)), (170, 80))
    assert views(animate(frames, "PNG")).names == ("frame 1", "frame 8")


@pytest.mark.parametrize("contrast", [1, 0.15])
def test_distinct_frames_past_the_budget_make_it_incomplete(contrast):
    frames = [blotches(at).point(lambda level: round(level * contrast)) for at in range(20)]
    data = animate(frames, "PNG")
    assert views(data, max_views=19).coverage is Coverage.INCOMPLETE
    assert views(data, max_views=20).coverage is Coverage.COMPLETE


def test_every_slide_of_a_show_gets_a_view_but_not_every_frame_of_a_pan(coffee):
    slides = views(animate([blotches(at, (48, 32)) for at in range(230)], "PNG", 2000), 256)
    assert (len(slides.names), slides.coverage) == (230, Coverage.COMPLETE)
    movement = views(animate(pan(coffee, 400), "WEBP"), 256)
    assert len(movement.names) <= 16 and movement.coverage is Coverage.COMPLETE


def test_a_show_past_the_limit_still_gets_all_the_views_that_it_may():
    seen = views(animate([blotches(at, (24, 24)) for at in range(200)], "PNG"), 70)
    assert (len(seen.names), seen.coverage) == (70, Coverage.INCOMPLETE)


def test_a_frame_that_shows_long_is_preferred():
    frames = [blotches(at) for at in range(30)]
    for held in (5, 18):
        durations = [3000 if at == held else 20 for at in range(30)]
        assert views(animate(frames, "PNG", durations), 2).names == ("frame 1", f"frame {held + 1}")


def test_a_larger_budget_keeps_every_view_under_its_name():
    frames = [blotches(at, (48, 32)) for at in range(300)]
    data = animate(frames, "PNG")
    few, many = views(data, 5), views(data, 32)
    assert set(few.names) < set(many.names)
    for name in many.names:
        assert name_of(many, frames[int(name.split()[1]) - 1], within=1) == name


@pytest.mark.parametrize("disposal", [1, 2, 3], ids=["keep", "clear", "restore"])
def test_a_gif_patch_is_disposed_of_as_it_says(disposal):
    patches = [
        blotches(at, size).quantize() for at, size in enumerate([(96, 64), (40, 64), (40, 64)])
    ]
    data = b"GIF89a" + struct.pack("<HH3x", 96, 64)
    for patch, left, after in zip(patches, (0, 0, 56), (1, disposal, 1), strict=True):
        data += b"".join(getdata(patch, (left, 0), disposal=after, include_color_table=True))
    expected = patches[0].convert("RGBA")
    if disposal < 3:
        expected.paste(patches[1].convert("RGBA") if disposal == 1 else 0, (0, 0, 40, 64))
    expected.paste(patches[2].convert("RGBA"), (56, 0))
    assert name_of(views(data + b";"), over(expected, "white"), within=1).startswith("frame 3")


def test_the_still_of_an_apng_is_judged_too(cat, coffee):
    data = encode(
        cat, save_all=True, default_image=True, append_images=[coffee, blotches(0, cat.size)]
    )
    seen = views(data)
    assert (name_of(seen, coffee), name_of(seen, cat)) == ("frame 1", "still picture")


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_an_animation_cut_short_keeps_the_frames_that_came(format):
    frames = [blotches(at) for at in range(8)]
    data = animate(frames, format)
    assert name_of(views(data[: len(data) * 7 // 10]), frames[3], 10) == "frame 4"


def test_a_tiny_first_page_does_not_excuse_the_rest(cat):
    seen = views(animate([Image.new("RGB", (1, 1)), cat], "TIFF"))
    assert (name_of(seen, cat), seen.coverage) == ("page 2", Coverage.COMPLETE)
