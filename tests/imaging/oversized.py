"""Small files that ask for more than the limits allow, each with the reason it must get.

Run as a script, this prints the time and memory that each refusal takes.
"""

import base64
import io
import struct
import zlib
from collections.abc import Callable
from typing import Any

from PIL import Image

from tilegate.contract import MAX_IMAGE_BYTES
from tilegate.imaging import limits
from tilegate_benchmarks.decoding import capped, cost, print_cost

_HUGE = 16_000
_GIF_FRAME = b",\0\0\0\0\1\0\1\0\0\2\2D\1\0"


def saved(format: str, frames: int = 1, **options: Any) -> bytes:
    """A plain 32 by 32 file."""
    first, *rest = (Image.new("RGB", (32, 32), (90 + at % 2 * 90, 0, 0)) for at in range(frames))
    file = io.BytesIO()
    first.save(
        file, format, **options, **({"save_all": True, "append_images": rest} if rest else {})
    )
    return file.getvalue()


def png_chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def svg(body: str, prolog: str = "") -> bytes:
    root = '<svg xmlns="http://www.w3.org/2000/svg" width="300" height="200">'
    return f"{prolog}{root}{body}</svg>".encode()


def svg_image(data: bytes, attributes: str = "") -> str:
    address = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    return f'<image width="300" height="200" {attributes} href="{address}"/>'


def _patched(data: bytes, after: bytes, skip: int, new: bytes) -> bytes:
    at = data.index(after) + skip
    return data[:at] + new + data[at + len(new) :]


def _png(side: int, before: bytes = b"", after: bytes = b"") -> bytes:
    header = png_chunk(b"IHDR", struct.pack(">II5B", side, side, 1, 0, 0, 0, 0))
    pixels = png_chunk(b"IDAT", zlib.compress(bytes(side * (side // 8 + 1)), 1))
    return b"\x89PNG\r\n\x1a\n" + header + before + pixels + after + png_chunk(b"IEND", b"")


def _apng(side: int, frames: int) -> bytes:
    control = png_chunk(b"fcTL", struct.pack(">5I2H2B", 0, 1, 1, 0, 0, 1, 10, 0, 0))
    frame = control + png_chunk(b"fdAT", bytes(4) + zlib.compress(bytes(2)))
    return _png(side, png_chunk(b"acTL", struct.pack(">II", frames, 0)), frame * frames)


def _gif(side: int, blocks: bytes) -> bytes:
    return b"GIF89a" + struct.pack("<HH", side, side) + b"\x80\0\0" + bytes(6) + blocks + b";"


def _jpeg(side: int, progressive: bool) -> bytes:
    marker = b"\xff\xc2" if progressive else b"\xff\xc0"
    return _patched(
        saved("JPEG", progressive=progressive), marker, 5, struct.pack(">HH", side, side)
    )


def _jpeg_scans() -> bytes:
    data = _jpeg(2000, progressive=True)[:-2]
    return data + data[data.rindex(b"\xff\xda") :] * limits.MAX_SCANS


def _webp(side: int, frames: int) -> bytes:
    data = _patched(saved("WEBP", 2), b"VP8X", 12, (side - 1).to_bytes(3, "little") * 2)
    data += data[data.rindex(b"ANMF") :] * frames
    return _patched(data, b"RIFF", 4, struct.pack("<I", len(data) - 8))


def _tiff_tag(data: bytes, tag: int, values: int, value: int) -> bytes:
    at = data.rindex(struct.pack("<HHI", tag, 4, 1))
    return data[:at] + struct.pack("<HHII", tag, 4, values, value) + data[at + 12 :]


def _svg_copies() -> bytes:
    levels = "".join(
        f'<g id="n{at + 1}">' + f'<use href="#n{at}"/>' * 10 + "</g>" for at in range(5)
    )
    return svg(f'<defs><circle id="n0" r="300" opacity=".5"/>{levels}</defs><use href="#n5"/>')


def _svg_entities() -> bytes:
    levels = "".join(f'<!ENTITY e{at + 1} "{f"&e{at};" * 10}">' for at in range(9))
    return svg("<desc>&e9;</desc>", f'<!DOCTYPE svg [<!ENTITY e0 "ha">{levels}]>')


_NOISE = '<filter id="f"><feTurbulence baseFrequency=".1" numOctaves="1000000"/></filter>'
COSTLY_SVG = svg(_NOISE + '<rect width="300" height="200" filter="url(#f)"/>')
_MANY = limits.MAX_PIECES + 1

OVERSIZED: dict[str, dict[str, Callable[[], bytes]]] = {
    "too_many_bytes": {"JPEG": lambda: saved("JPEG").ljust(MAX_IMAGE_BYTES + 1)},
    "too_many_pixels": {
        "JPEG": lambda: _jpeg(_HUGE, progressive=False),
        "progressive JPEG": lambda: _jpeg(10_000, progressive=True),
        "PNG": lambda: _png(_HUGE),
        "GIF screen": lambda: _gif(_HUGE, _GIF_FRAME),
        "later GIF frame": lambda: _gif(
            32, _GIF_FRAME + _GIF_FRAME.replace(b"\1\0\1\0", b"\xff" * 4)
        ),
        "WebP": lambda: _webp(_HUGE, 0),
        "AVIF": lambda: _patched(saved("AVIF"), b"ispe", 8, struct.pack(">II", _HUGE, _HUGE)),
        "JPEG XL": lambda: b"\xff\x0a" + (0b100 | _HUGE << 3 | 1 << 21).to_bytes(8, "little"),
        "BMP": lambda: _patched(saved("BMP"), b"BM", 18, struct.pack("<II", _HUGE, _HUGE)),
        "PNG in ICO": lambda: saved("ICO", sizes=[(32, 32)])[:22] + _png(_HUGE),
        "later TIFF page": lambda: _tiff_tag(
            _tiff_tag(saved("TIFF", 2), 256, 1, _HUGE), 257, 1, _HUGE
        ),
        "PNG in SVG": lambda: svg(svg_image(_png(_HUGE))),
    },
    "too_many_frames": {
        "GIF": lambda: _gif(32, _GIF_FRAME * 1_000_000),
        "APNG": lambda: _apng(32, limits.MAX_FRAMES + 1),
        "WebP": lambda: _webp(32, limits.MAX_FRAMES),
        "TIFF": lambda: saved("TIFF", limits.MAX_PAGES + 1),
    },
    "too_much_work": {
        "GIF frames": lambda: _gif(4000, _GIF_FRAME * 100),
        "APNG frames": lambda: _apng(4000, 100),
        "WebP frames": lambda: _webp(4000, 100),
        "JPEG scans": _jpeg_scans,
        "JPEG segments": lambda: b"\xff\xd8" + b"\xff\xfe\0\2" * _MANY + saved("JPEG")[2:],
        "PNG chunks": lambda: _png(32, png_chunk(b"IDAT", b"") * _MANY),
        "GIF blocks": lambda: _gif(32, b"!\xfe" + b"\1x" * _MANY + b"\0" + _GIF_FRAME),
        "TIFF strips": lambda: _tiff_tag(saved("TIFF"), 273, 10**7, 8) + bytes(4 * 10**7),
        "BMP runs": lambda: _patched(
            saved("BMP"), b"BM", 18, struct.pack("<IIHHI", 8000, 8000, 1, 8, 1)
        ),
        "SVG elements": lambda: svg("<g/>" * _MANY),
        "SVG nesting": lambda: svg("<g>" * 5000 + "</g>" * 5000),
        "SVG entities": _svg_entities,
        "SVG copies": _svg_copies,
        "SVG filter": lambda: COSTLY_SVG,
    },
}


if __name__ == "__main__":
    with capped() as process:
        for files in OVERSIZED.values():
            for name, make in files.items():
                print_cost(name, process.submit(cost, make()).result())
