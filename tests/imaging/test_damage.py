import random
import re
from contextlib import suppress

import pytest

from imaging.oversized import svg, svg_image
from imaging.pictures import (
    animate,
    bitfield_bmp,
    blotches,
    encode,
    ink,
    interlaced_png,
    swapped_profile,
    tagged,
)
from tilegate.errors import ImageError
from tilegate.geometry import Geometry
from tilegate.imaging import display_size, read_views

PICTURE = blotches(0, (48, 32))
FRAMES = [blotches(at, (48, 32)) for at in range(3)]
METADATA = {"exif": tagged(6), "icc_profile": swapped_profile()}
FILES = {
    "JPEG": lambda: encode(PICTURE, "JPEG", **METADATA),
    "progressive JPEG": lambda: encode(PICTURE.convert("CMYK"), "JPEG", progressive=True),
    "PNG": lambda: encode(ink(PICTURE, "black").quantize(16), **METADATA),
    "interlaced PNG": lambda: interlaced_png(PICTURE),
    "APNG": lambda: animate(FRAMES, "PNG", disposal=2, blend=1),
    "GIF": lambda: animate(FRAMES, "GIF", disposal=3, transparency=0),
    "WebP": lambda: encode(ink(PICTURE, "white"), "WEBP", **METADATA),
    "animated WebP": lambda: animate(FRAMES, "WEBP"),
    "AVIF": lambda: encode(ink(PICTURE, "white"), "AVIF", **METADATA),
    "animated AVIF": lambda: animate(FRAMES, "AVIF"),
    "BMP": lambda: encode(PICTURE.quantize(), "BMP"),
    "BMP with bit fields": lambda: bitfield_bmp(PICTURE),
    "ICO": lambda: encode(PICTURE, "ICO", bitmap_format="bmp"),
    "TIFF": lambda: animate(FRAMES, "TIFF", compression="tiff_lzw"),
    "SVG": lambda: svg(svg_image(encode(PICTURE.resize((4, 4))))),
}


def damage(data, chance):
    at = chance.randrange(min(len(data), chance.choice([40, 400, len(data)])))
    length = chance.choice([1, 1, 2, 4, 50])
    return chance.choice(
        [
            data[:at],
            data[:at] + data[at + length :],
            data[:at] + chance.randbytes(length) + data[at:],
            data[:at] + chance.randbytes(length) + data[at + length :],
            data[:at] + chance.choice([b"\0", b"\xff"]) * length + data[at + length :],
        ]
    )


@pytest.mark.filterwarnings("ignore::UserWarning:PIL.TiffImagePlugin")
@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_copy_gives_views_or_a_typed_error(kind):
    chance, whole, geometry = random.Random(kind), FILES[kind](), Geometry(grid=2, side=16)
    outcomes = set()
    for _ in range(30 if kind == "SVG" else 150):
        data = damage(whole, chance)
        with suppress(ImageError):
            assert min(display_size(data)) > 0
        try:
            seen = read_views(data, geometry, 4)
        except ImageError as error:
            assert error.reason != "out_of_memory"
            assert not re.search(r"0x|Traceback|Error|\n", error.message)
            outcomes.add("refused")
        else:
            assert seen.pictures.shape == (len(set(seen.names)), 32, 32, 3)
            assert 1 <= len(seen.names) <= 4
            outcomes.add("judged")
    assert outcomes == {"judged", "refused"}
