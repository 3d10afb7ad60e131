"""Each view's `Place` must lead back to the pixels that the view shows."""

import numpy as np
import pytest
from PIL import Image

from imaging.pictures import animate, blotches, encode, errors, stored_as, strip, tagged, views
from tilegate.coverage import Place
from tilegate.geometry import Geometry
from tilegate.imaging import read_views

FRAMES = [blotches(at) for at in range(4)]


def assert_boxes_match(seen, picture, within=2):
    for index, place in enumerate(seen.places):
        box = tuple(np.multiply(place.box, picture.size * 2).clip(0, picture.size * 2))
        part = picture.resize(seen.pictures.shape[1:3], Image.Resampling.BILINEAR, box)
        assert errors(seen, part)[index] < within, seen.names[index]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF"])
def test_a_photo_has_no_frame_time_or_page(cat, format):
    assert views(encode(cat, format)).places == (Place(),)


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF"])
def test_a_frame_has_its_number_and_start_time(format):
    seen = views(animate(FRAMES, format, [50, 1200, 30, 500]))
    starts = (0, 0.05, 1.25, 1.28)
    assert seen.places == tuple(Place(frame, start) for frame, start in enumerate(starts, 1))


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_frames_that_get_no_view_still_take_time(format):
    seen = views(animate([*FRAMES[:2], *FRAMES], format, 200))
    assert [(place.frame, place.time_s) for place in seen.places[2:]] == [(5, 0.8), (6, 1.0)]


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_a_frame_of_ten_milliseconds_or_less_lasts_a_tenth_of_a_second(format):
    seen = views(animate(FRAMES, format, [0, 10, 20, 20]))
    assert [place.time_s for place in seen.places] == [0, 0.1, 0.2, 0.22]


def test_the_still_of_an_apng_is_not_a_frame():
    seen = views(animate(FRAMES[:3], "PNG", default_image=True))
    assert seen.places == (Place(1, 0), Place(2, 0.04), Place())


def test_a_tiff_page_has_its_number_and_no_time():
    assert views(animate(FRAMES, "TIFF")).places == tuple(Place(page=at) for at in range(1, 5))


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_strips_boxes_are_in_the_upright_picture(format, orientation):
    picture = strip([blotches(at, (451, 451)) for at in range(4)], across=True)
    stored = stored_as(picture, orientation)
    seen = views(encode(stored, format, exif=tagged(orientation), compress_level=0))
    lefts = [place.box[0] for place in seen.places]
    assert lefts == pytest.approx([0, *np.arange(7) / 8], abs=1e-3)
    assert_boxes_match(seen, picture)


def test_a_window_of_a_frame_has_both_the_frame_and_the_box():
    frames = [strip([blotches(at + 4 * n, (64, 64)) for at in range(4)], False) for n in range(2)]
    seen = views(animate(frames, "PNG", 500))
    places = dict(zip(seen.names, seen.places, strict=True))
    assert places["frame 2, window 7 of 7"] == Place(2, 0.5, box=(0, 0.75, 1, 1))


def test_close_windows_have_their_boxes():
    screen = blotches(0, (1920, 1080))
    seen = views(encode(screen, "JPEG"), close_windows=True)
    assert len({place.box for place in seen.places}) == 16
    assert_boxes_match(seen, screen)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_model_that_crops_gets_the_box_of_the_crop(cat, orientation):
    data = encode(stored_as(cat, orientation), exif=tagged(orientation))
    seen = read_views(data, Geometry(grid=1, side=96, crop=0.875))
    assert seen.places[0].box == pytest.approx((0.208, 0.0625, 0.792, 0.9375), abs=0.01)
    assert_boxes_match(seen, cat, within=1)
