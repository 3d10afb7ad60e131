"""The public conformance files, against their expected renderings and against Chromium."""

import base64
import configparser
import io
import json
import os
import re
import shutil
import subprocess

import pytest
from PIL import Image

from imaging.pictures import errors, over
from tilegate.errors import ImageError
from tilegate.geometry import Geometry
from tilegate.imaging import display_size, read_views
from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Reading
from tilegate.imaging.readers import read_frames

GEOMETRY = Geometry(grid=1, side=64)
IMAGES = re.compile(r"\.(png|gif|jpg|mpo|webp|avifs?|bmp|ico|tiff?|hei[cf]|jxl)$", re.IGNORECASE)
PAGE = """<body><script>
const draw = path => new Promise(done => {
  const image = new Image(), canvas = document.createElement("canvas");
  image.onerror = () => done(null);
  image.onload = () => {
    const size = [image.naturalWidth, image.naturalHeight];
    [canvas.width, canvas.height] = size.map(side => Math.min(side, 256));
    const pen = canvas.getContext("2d", {willReadFrequently: true});
    pen.imageSmoothingQuality = "high";
    pen.drawImage(image, 0, 0, canvas.width, canvas.height);
    done([size, canvas.toDataURL().split(",")[1]]);
  };
  image.src = path;
});
Promise.all(%s.map(draw)).then(all => document.body.textContent = JSON.stringify(all));
</script>"""
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --allow-file-access-from-files
--virtual-time-budget=600000 --dump-dom"""
# Same shapes, other tones: the manual's "Known differences".
OTHER_TONES = re.compile(r"star-\d+bpc.avifs|(alpha_premultiplied|blendmodes|hdr_.*|patches).jxl")


@pytest.fixture(scope="module")
def formats(test_data):
    return test_data / "formats"


def read(path):
    return read_views(path.read_bytes(), GEOMETRY, 32)


def distance(seen, expected):
    """From the expected picture to the nearest view, over the backdrop that suits it."""
    return min(errors(seen, over(expected, backdrop)).min() for backdrop in ("white", "black"))


def in_chromium(paths, folder):
    """For each file, its size and first frame as Chromium draws them, or None."""
    browser = shutil.which("chromium") or pytest.skip("needs chromium")
    page = folder / "page.html"
    page.write_text(PAGE % json.dumps([path.as_uri() for path in paths]))
    flags = [*FLAGS.split(), f"--user-data-dir={folder}", *["--no-sandbox"] * (os.geteuid() == 0)]
    text = subprocess.run([browser, *flags, page.as_uri()], capture_output=True, text=True).stdout
    return json.loads(re.search(r"<body>(.*)</body>", text, re.DOTALL)[1])


def test_all_that_chromium_shows_is_read_as_it_shows_it(formats, tmp_path):
    paths = sorted(path for path in formats.resolve().rglob("*") if IMAGES.search(path.name))
    wrong, compared = {}, 0
    for path, shown in zip(paths, in_chromium(paths, tmp_path), strict=True):
        try:
            seen = read(path)
        except ImageError as error:
            if shown:
                wrong[path.name] = error.reason
            continue
        drawn = shown and Image.open(io.BytesIO(base64.b64decode(shown[1])))
        if drawn and drawn.getbbox():
            compared += 1
            apart = errors(seen, over(drawn, "black" if "dark" in seen.names[0] else "white"))[0]
            if apart > (30 if OTHER_TONES.match(path.name) else 3):
                wrong[path.name] = apart
            if list(display_size(path.read_bytes())) != shown[0]:
                wrong[path.name] = shown[0]
    assert not wrong and compared > 500


def test_every_expected_gif_frame_is_built(formats):
    wrong, compared = [], 0
    for path in (formats / "gif").glob("*.conf"):
        notes = configparser.ConfigParser(interpolation=None)
        notes.read(path, "utf-8")
        config = notes["config"]
        size = config.getint("width"), config.getint("height")
        data = path.with_name(config["input"]).read_bytes()
        for name in filter(None, config["frames"].split(",")):
            if display_size(data) != size:
                continue  # browsers enlarge the screen, which the test above covers
            pixels = path.with_name(notes[name]["pixels"]).read_bytes()
            frames = read_frames(data, Reading(lambda _: 1, read_frames))
            built = [over(frame.image, "teal") for frame in frames]
            compared += 1
            if over(Image.frombytes("RGBA", size, pixels), "teal") not in built:
                wrong.append((path.name, name))
    assert not wrong and compared > 80


def test_every_apng_of_the_suite_ends_as_pillow_seeks_it(formats):
    paths = sorted((formats / "apng").glob("dispose_op_*.png"))
    for path in paths:
        expected = Image.open(path)
        expected.seek(expected.n_frames - 1)
        frames = read_frames(path.read_bytes(), Reading(lambda _: 1, read_frames))
        built = [over(frame.image, "teal") for frame in frames if frame.name != "still picture"]
        assert built[-1] == over(eight_bit(expected), "teal"), path.name
    assert len(paths) > 10


def test_formats_that_chromium_lacks_match_their_sources(formats):
    pairs = [(formats / "avif/kimono.crop.avif", Image.open(formats / "avif/kimono.crop.png"))]
    for path in (formats / "heic").glob("*__128x128.heif"):
        depth = "_16__" if re.match(r"RGBA?_1", path.name) else "_8__"
        source = path.with_name(re.sub(r"_\d+__", depth, path.stem) + ".png")
        pairs.append((path, Image.open(source)))
    grey = Image.open(formats / "jpegsuite/baseline/32x32x8_grayscale.jpg")
    pairs += [(path, grey) for path in formats.glob("jpegsuite/lossless_huffman/32x32x8_gray*")]
    pairs += [(path, Image.open(path)) for path in formats.glob("tiff/hopper*")]
    apart = {path.name: distance(read(path), source) for path, source in pairs}
    assert not {name: levels for name, levels in apart.items() if levels > 6} and len(pairs) > 15
