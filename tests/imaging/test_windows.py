import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from imaging.pictures import GEOMETRY, blotches, encode, name_of, stored_as, strip, tagged, views
from tilegate.geometry import Geometry
from tilegate.imaging import Coverage, read_views
from tilegate.imaging.windows import whole_box, windows

seeded = settings(derandomize=True, deadline=None, database=None)
sizes = st.tuples(st.integers(8, 30_000), st.integers(8, 30_000))


@seeded
@given(grid=st.integers(1, 6), side=st.integers(1, 9), count=st.integers(1, 3))
def test_tiles_are_the_cells_of_the_grid_row_by_row(grid, side, count):
    size = grid * side
    pictures = np.arange(count * size * size * 3).reshape(count, size, size, 3)
    tiles = Geometry(grid=grid, side=side).split(pictures)
    assert tiles.shape == (count, grid * grid, side, side, 3)
    for index in range(grid * grid):
        top, left = index // grid * side, index % grid * side
        assert np.array_equal(tiles[:, index], pictures[:, top : top + side, left : left + side])


@seeded
@given(size=sizes, close=st.booleans())
def test_windows_have_unique_names_lie_inside_and_are_near_square(size, close):
    found = windows(size, GEOMETRY, close)
    assert len({window.name for window in found}) == len(found)
    for left, top, right, bottom in (window.box for window in found):
        assert 0 <= left < right <= size[0] and 0 <= top < bottom <= size[1]
        assert 1 / 2 <= (right - left) / (bottom - top) <= 2


@seeded
@given(size=sizes, x=st.floats(0, 1), y=st.floats(0, 1))
def test_no_seam_splits_a_small_subject_in_every_window(size, x, y):
    for noun in ("window", "close"):
        boxes = [
            window.box for window in windows(size, GEOMETRY, True) if window.name.startswith(noun)
        ]
        if boxes:
            side = min(boxes[0][2:]) // 4 - 1
            left, top = x * (size[0] - side), y * (size[1] - side)
            assert any(
                box[0] <= left <= box[2] - side and box[1] <= top <= box[3] - side for box in boxes
            )


@seeded
@given(size=sizes)
def test_only_strips_get_windows_unasked_and_most_fit_the_default_budget(size):
    aspect, count = max(size) / min(size), len(windows(size, GEOMETRY, False))
    assert (count > 0) == (aspect > 3)
    assert aspect > 20 or count <= 15


@seeded
@given(size=sizes, crop=st.floats(0.5, 1))
def test_a_crop_is_a_square_inside_the_picture(size, crop):
    left, top, right, bottom = whole_box(size, Geometry(crop=crop))
    assert 0 <= left < right <= size[0] and 0 <= top < bottom <= size[1]
    assert right - left == pytest.approx(bottom - top, rel=0.01)
    assert right - left == pytest.approx(crop * min(size), rel=0.01)


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize("across", [False, True])
def test_a_window_shows_the_part_that_its_name_says(across, orientation):
    picture = strip([blotches(at, (501, 501)) for at in range(5)], across)
    seen = views(encode(stored_as(picture, orientation), "JPEG", exif=tagged(orientation)))
    assert (seen.names[0], seen.coverage) == ("whole", Coverage.COMPLETE)
    for panel in range(5):
        assert name_of(seen, blotches(panel)) == f"window {2 * panel + 1} of 9"


def test_a_blank_strip_costs_only_the_windows_that_show_something(cat):
    page = Image.new("RGB", (20_000, 50), "white")
    assert views(encode(page)).names == ("whole",)
    page.paste(cat.resize((75, 50)), (13_000, 0))
    seen = views(encode(page))
    assert 2 <= len(seen.names) <= 5 and seen.coverage is Coverage.COMPLETE
    assert max((picture < 250).mean() for picture in seen.pictures) > 0.5


def test_a_strip_with_more_than_the_budget_is_incomplete():
    seen = views(encode(strip([blotches(at) for at in range(60)], across=True)))
    assert (len(seen.names), seen.coverage) == (16, Coverage.INCOMPLETE)


def test_windows_past_the_limit_are_not_passed_over_in_silence():
    assert views(encode(Image.new("L", (200_000, 8)))).coverage is Coverage.INCOMPLETE


@pytest.mark.parametrize("size", [(300, 300), (400, 300), (300, 580), (900, 310)])
def test_a_model_that_crops_also_sees_every_edge(size):
    seen = read_views(encode(blotches(0, size)), Geometry(grid=1, side=96, crop=0.875), 16)
    covered = np.zeros((100, 100), bool)
    for left, top, right, bottom in (
        np.multiply(p.box, 100).round().astype(int) for p in seen.places
    ):
        covered[top:bottom, left:right] = True
    assert covered.all() and seen.coverage is Coverage.COMPLETE


def test_a_long_comic_gets_as_many_views_as_it_needs():
    seen = views(encode(strip([blotches(at) for at in range(60)], across=False)), 256)
    assert seen.coverage is Coverage.COMPLETE
    assert all(name_of(seen, blotches(at), within=12) for at in range(60))


def test_close_windows_come_only_when_asked_for():
    screen = blotches(0, (1920, 1080))
    data = encode(screen, "JPEG")
    assert views(data).names == ("whole",)
    seen = views(data, close_windows=True)
    assert (len(seen.names), seen.coverage) == (16, Coverage.COMPLETE)
    assert name_of(seen, screen.crop((1440, 600, 1920, 1080))) == "close window 15 of 15"
