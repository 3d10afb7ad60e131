"""What is sent in the place of something withheld."""

import asyncio
import html
import io
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache
from PIL import Image, ImageDraw

from tilegate.decision.verdict import Action
from tilegate.errors import ImageError, TilegateError
from tilegate.geometry import Geometry
from tilegate.imaging import display_size, first_view, sniff
from tilegate_gateway.content import SVG_TYPE
from tilegate_gateway.icap.exchange import HttpResponse
from tilegate_gateway.icap.heads import Fields, Head, write_head
from tilegate_gateway.records import Decision

_CACHE_BYTES = 32 * 2**20
_MAX_DRAWN_PIXELS = 2**24
_MAX_DRAWN_SIDE = 2**14
_BLUR = Geometry(grid=1, side=6)
_PAPER, _INK = (0xD9, 0xDC, 0xE1), (0x8A, 0x90, 0x99)
# The rest of the original's fields describe its bytes, or would let a cache keep ours as those.
_KEPT_FIELDS = (
    "access-control-",
    "cross-origin-resource-policy",
    "date",
    "location",
    "set-cookie",
    "strict-transport-security",
    "timing-allow-origin",
    "vary",
    "www-authenticate",
)
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{title}</title>
<body style="font-family: system-ui, sans-serif; max-width: 36em; margin: 4em auto">
<h1>{title}</h1><p>{cause} (<code>{reason}</code>).</p>
<p>If this is a mistake, tell the administrator of your network.</p>
"""


class Picture(NamedTuple):
    media_type: str
    data: bytes


class Replacements:
    def __init__(self, *, blur: bool) -> None:
        self._blur = blur
        self._made = LRUCache[bytes, Picture](_CACHE_BYTES, lambda made: len(made.data) + 512)

    async def response(self, image: bytes, original: Head, decision: Decision) -> HttpResponse:
        picture = await self.picture(image, decision)
        has_own_status = original.subject not in ("", "206")
        status = " ".join(original.words[1:]) if has_own_status else "200 OK"
        kept = [field for field in original.fields if field[0].startswith(_KEPT_FIELDS)]
        return _response(status, kept, picture.media_type, picture.data, decision)

    async def picture(self, image: bytes, decision: Decision) -> Picture:
        """A replacement of the same size as `image`, which may be only the start of its file."""
        blur = self._blur and not isinstance(decision.outcome, TilegateError)
        key = decision.digest and decision.digest + bytes([blur])
        picture = self._made.get(key) if key else None
        if picture is None:
            picture = await asyncio.to_thread(_draw, image, blur)
            if key:
                self._made[key] = picture
        return picture

    async def embedded(self, image: bytes, decision: Decision) -> bytes:
        """For a `data:` URL, whose type stays. Browsers sniff every format there but SVG."""
        if decision.medium != "image":
            return b""
        if sniff(image) == "SVG":
            return _svg_placeholder(await asyncio.to_thread(_size, image)).data
        return (await self.picture(image, decision)).data


def own_fields(body: bytes, decision: Decision) -> Fields:
    """The fields of a body that is not the origin's."""
    return [
        ("Content-Length", str(len(body))),
        ("Cache-Control", "no-store"),
        ("X-Tilegate", f"{decision.outcome.action}; reason={decision.outcome.reason}"),
    ]


def refusal(title: str, decision: Decision) -> HttpResponse:
    """An error's message stays in the log, because it may name the servers."""
    outcome = decision.outcome
    if outcome.reason == "too_many_bytes":
        cause = "It is too large for this network's filter to check for adult images"
    elif isinstance(outcome, TilegateError):
        cause = "This network's filter could not check it for adult images"
    elif outcome.complete or outcome.action is Action.BLOCK:
        cause = "This network's filter found an image that may show adult content"
    else:
        cause = "This network's filter could not check all of it for adult images"
    page = _PAGE.format(title=title, cause=cause, reason=html.escape(outcome.reason))
    return _response("403 Forbidden", [], "text/html; charset=utf-8", page.encode(), decision)


def _response(
    status: str, kept: Fields, content_type: str, body: bytes, decision: Decision
) -> HttpResponse:
    fields = [("Content-Type", content_type), *own_fields(body, decision), *kept]
    return HttpResponse(write_head(f"HTTP/1.1 {status}", fields), body)


def _size(image: bytes) -> tuple[int, int]:
    try:
        return display_size(image)
    except ImageError:
        return 1, 1


def _draw(image: bytes, blur: bool) -> Picture:
    width, height = size = _size(image)
    # A file of a few bytes can claim any size, and SVG costs nothing at any size.
    if width * height > _MAX_DRAWN_PIXELS or max(size) > _MAX_DRAWN_SIDE:
        return _svg_placeholder(size)
    if blur:
        with suppress(ImageError):  # Triton's machine may have a decoder that this one lacks
            return _blurred(image, size)
    return _placeholder(size)


def _placeholder(size: tuple[int, int]) -> Picture:
    picture = Image.new("P", size)
    picture.putpalette([*_PAPER, *_INK])
    x, y, radius = size[0] / 2, size[1] / 2, min(size) / 6
    draw, pen, reach = ImageDraw.Draw(picture), round(radius / 5), 0.65 * radius
    if pen:
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), outline=1, width=pen)
        draw.line((x - reach, y - reach, x + reach, y + reach), fill=1, width=pen)
    return _saved(picture, "PNG")


def _svg_placeholder(size: tuple[int, int]) -> Picture:
    """Its only `>` is its last byte but one, so that its base64 has no `+` to be escaped."""
    markup = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{size[0]}" height="{size[1]}" '
        f'style="background:rgb{_PAPER}" id="withheld"/>\n'
    )
    return Picture(SVG_TYPE, markup.encode())


def _blurred(image: bytes, size: tuple[int, int]) -> Picture:
    """Made from 36 colours, so there is no detail for a sharpening filter to bring back."""
    colours = Image.fromarray(first_view(image, _BLUR))
    return _saved(colours.resize(size, Image.Resampling.BICUBIC), "JPEG")


def _saved(picture: Image.Image, kind: str) -> Picture:
    file = io.BytesIO()
    picture.save(file, kind)
    return Picture(f"image/{kind.lower()}", file.getvalue())
