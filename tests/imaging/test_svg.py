import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from imaging.oversized import svg, svg_image
from imaging.pictures import GEOMETRY, animate, encode, name_of, stored_as, tagged, views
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
    assert name_of(seen, cat) == "embedded picture 1"


def test_a_far_off_shape_does_not_shrink_a_picture_away(cat):
    data = svg(svg_image(encode(cat)) + '<circle cx="90000" cy="90000" r="1"/>')
    assert name_of(views(data.replace(b' width="300" height="200">', b">", 1)), cat)


def test_the_frames_of_an_embedded_animation_are_judged(cat, coffee):
    seen = views(svg(svg_image(animate([coffee, cat], "PNG"))))
    assert name_of(seen, cat) == "embedded picture 1, frame 2"


@pytest.mark.parametrize(
    "body",
    [
        '<set attributeName="opacity" to="1"/>',
        "<style>@keyframes a { to { opacity: 1 } }</style>",
        "<foreignObject/>",
        svg_image(b"no picture"),
    ],
)
def test_what_the_renderer_leaves_out_makes_it_incomplete(body):
    assert views(svg(RED + body)).coverage is Coverage.INCOMPLETE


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
