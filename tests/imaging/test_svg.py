import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from imaging.drawings import FULL, data_url
from imaging.oversized import svg, svg_image
from imaging.pictures import (
    GEOMETRY,
    animate,
    blotches,
    encode,
    errors,
    name_of,
    stored_as,
    strip,
    tagged,
    views,
)
from tilegate.imaging import SNIFF_BYTES, Coverage, display_size, sniff
from tilegate.imaging.readers.svg.renderer import Renderer
from tilegate.imaging.views import start_reading

RED = '<rect width="300" height="200" fill="red"/>'
ILLUSTRATOR = """<?xml version="1.0" encoding="{}"?>
<!-- Generator: a drawing program -->
<!DOCTYPE svg PUBLIC "-//W3C//DTD SVG 1.1//EN" "svg11.dtd" [<!ENTITY paint "red">]>
"""


def is_red(seen):
    return name_of(seen, Image.new("RGB", (1, 1), "red"), within=1) is not None


@pytest.mark.parametrize("format", ["JPEG", "GIF", "AVIF", "BMP"])
def test_an_embedded_picture_is_drawn(cat, format):
    seen = views(svg(svg_image(encode(cat, format))))
    assert (name_of(seen, cat), seen.coverage) == ("whole", Coverage.COMPLETE)


def test_an_embedded_picture_is_turned_and_may_be_nested(cat):
    inner = svg(svg_image(encode(stored_as(cat, 6), "JPEG", exif=tagged(6))))
    assert name_of(views(svg(svg_image(inner))), cat)


def test_no_pixel_of_a_large_embedded_picture_is_skipped():
    stripes = np.tile(np.array([0, 255, 255, 0], np.uint8), (896, 336))
    seen = views(svg(svg_image(encode(Image.fromarray(stripes), "PNG"))))
    assert abs(seen.pictures.mean() - 127.5) < 5


def test_a_hidden_picture_is_not_judged(cat):
    seen = views(svg(RED + svg_image(encode(cat), 'display="none"')))
    assert seen.names == ("whole",) and is_red(seen)


def test_a_picture_that_style_rules_may_reveal_is_judged(cat):
    style = "<style>@media screen { image { display: inline } }</style>"
    seen = views(svg(style + svg_image(encode(cat), 'display="none"')))
    assert name_of(seen, cat)


def test_a_colour_that_the_renderer_lacks_falls_back_to_the_one_before():
    assert is_red(views(svg(f'<rect {FULL} style="fill: red; fill: color(display-p3 1 0 0)"/>')))


def test_a_far_off_shape_does_not_shrink_a_picture_away(cat):
    data = svg(svg_image(encode(cat)) + '<circle cx="90000" cy="90000" r="1"/>')
    assert name_of(views(data.replace(b' width="300" height="200">', b">", 1)), cat)


def test_the_frames_of_an_embedded_animation_are_judged(cat, coffee):
    seen = views(svg(svg_image(animate([coffee, cat], "PNG"))))
    assert name_of(seen, cat) == "embedded picture 1, frame 2"


def sheet_around(picture):
    """3000 by 2000, with the picture at 1500, 1000 in 300 by 200."""
    sheet = Image.new("RGB", (3000, 2000), "navy")
    sheet.paste(picture.resize((300, 200)), (1500, 1000))
    return data_url(encode(sheet, "JPEG", quality=95))


ENLARGING = {
    "viewBox": f'<svg viewBox="1500 1000 300 200" {FULL}><image href="{{}}"/></svg>',
    "transform": f'<image {FULL} transform="translate(-1500 -1000) scale(10)" href="{{}}"/>',
    "CSS": f'<image {FULL} style="transform: translate(-1500px, -1000px) scale(10)" href="{{}}"/>',
    "offset": '<image x="-1500" y="-1000" width="3000" height="2000" href="{}"/>',
    "pattern": '<pattern id="p" patternContentUnits="objectBoundingBox" width="1" height="1">'
    '<use href="#i" transform="matrix(.0033333 0 0 .005 -5 -5)"/></pattern>'
    f'<rect {FULL} fill="url(#p)"/><defs><image id="i" href="{{}}"/></defs>',
}


@pytest.mark.parametrize("kind", ENLARGING)
def test_an_enlarged_part_of_a_picture_is_sharp(cat, kind):
    seen = views(svg(ENLARGING[kind].format(sheet_around(cat))))
    assert name_of(seen, cat, within=3) and seen.coverage is Coverage.COMPLETE


def test_a_sliced_picture_is_sharp(cat):
    wide = Image.new("RGB", (9000, 200), "navy")
    wide.paste(cat.resize((300, 200)), (4350, 0))
    image = svg_image(encode(wide, "JPEG", quality=95), 'preserveAspectRatio="xMidYMid slice"')
    assert name_of(views(svg(image)), cat, within=3) == "whole"


def test_an_enlarged_part_of_a_nested_drawing_is_sharp(cat):
    inner = svg(f'<g transform="translate(150 100) scale(.25)">{svg_image(encode(cat))}</g>')
    outer = svg_image(inner, 'transform="scale(4) translate(-150 -100)"')
    assert name_of(views(svg(outer)), cat, within=4)


def test_a_picture_that_is_shown_small_is_judged_on_its_own(cat):
    files = [encode(cat if at == 7 else blotches(at), "JPEG") for at in range(12)]
    places = [
        f'transform="scale(.25) translate({at % 4 * 300} {at // 4 * 200})"' for at in range(12)
    ]
    seen = views(svg("".join(map(svg_image, files, places))), 32)
    assert name_of(seen, cat, within=3) == "embedded picture 8"


def test_the_panels_of_a_collage_in_a_drawing_are_sharp(cat):
    cells = [(cat if at == 7 else blotches(at)).resize((300, 200)) for at in range(16)]
    collage = strip([strip(cells[at : at + 4], True) for at in range(0, 16, 4)], False)
    file = encode(collage, "JPEG")
    seen = views(svg(svg_image(file) + '<circle r="9"/>'), 64)
    assert errors(seen, cat).min() == errors(views(file, 64), cat).min() < 10


def test_a_picture_that_a_pattern_repeats_is_judged_on_its_own(cat):
    tile = svg_image(encode(cat), 'transform="scale(.2)"')
    pattern = (
        f'<pattern id="p" width=".2" height=".2">{tile}</pattern><rect {FULL} fill="url(#p)"/>'
    )
    assert name_of(views(svg(pattern)), cat, within=3) == "embedded picture 1"


def test_only_the_part_of_a_picture_that_is_shown_is_judged_on_its_own(cat, coffee):
    both = data_url(encode(strip([coffee.resize((300, 200)), cat.resize((300, 200))], True)))
    seen = views(
        svg(f'{RED}<svg viewBox="0 0 300 200" width="90" height="60"><image href="{both}"/></svg>')
    )
    assert name_of(seen, coffee) == "embedded picture 1" and not name_of(seen, cat, within=20)


@pytest.mark.parametrize("more", ["", '<circle r="9"/>'], ids=["wrapper", "marked"])
def test_a_picture_that_fills_the_drawing_is_one_view(cat, more):
    assert views(svg(svg_image(encode(cat, "JPEG")) + more)).names == ("whole",)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "iso-8859-1"])
def test_files_as_editors_save_them_are_read(encoding):
    prolog = ILLUSTRATOR.format(encoding.removesuffix("-sig"))
    text = svg("<title>café &amp; thé</title>" + RED.replace("red", "&paint;"), prolog).decode()
    data = text.encode(encoding)
    assert sniff(data[:SNIFF_BYTES]) == "SVG" and is_red(views(data))


@pytest.mark.parametrize(
    ("attributes", "size"),
    [
        ('width="1" height="1" viewBox="0 0 200 200"', (1, 1)),
        ('width="2in" height="25.4mm"', (192, 96)),
        ('width="90" viewBox="0 0 30 20"', (90, 60)),
        ('width="100%" viewBox="0,0,24,24"', (150, 150)),
        ('width="1000000" height="1000000"', (10**6, 10**6)),
        ("", (300, 150)),
    ],
)
def test_a_drawing_is_judged_whatever_size_it_declares(attributes, size):
    fill = '<rect width="100%" height="100%" fill="red"/>'
    data = f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>{fill}</svg>'.encode()
    seen = views(data)
    assert is_red(seen) and seen.coverage is Coverage.COMPLETE
    assert display_size(data) == size


@pytest.fixture
def red_file(tmp_path):
    Image.new("RGB", (300, 200), "red").save(tmp_path / "red.png")
    return tmp_path / "red.png"


def test_no_file_or_address_is_read(red_file):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a"
        drawing = red_file.with_suffix(".xml")
        drawing.write_text(RED)
        prolog = f'<!DOCTYPE svg SYSTEM "{address}" [<!ENTITY x SYSTEM "{drawing.as_uri()}">]>'
        links = (red_file, red_file.as_uri(), address)
        images = "".join(f'<image width="300" height="200" href="{link}"/>' for link in links)
        assert (views(svg("&x;" + images, prolog)).pictures == 255).all()
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_renderer_cannot_open_a_file_even_if_told_to(red_file):
    markup = svg(f'<image width="300" height="200" href="{red_file}"/>').decode()
    program = "import resvg_py as r, sys; sys.stdout.buffer.write(r.svg_to_bytes(sys.argv[1]))"
    unconfined = subprocess.check_output([sys.executable, "-c", program, markup])
    assert is_red(views(unconfined))
    renderer = Renderer(start_reading(b"", GEOMETRY, False, 5000))
    assert renderer.render(markup, (300, 200)).getbbox() is None
