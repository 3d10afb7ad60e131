"""Drawing contact sheets and screenshots around one picture, whose box is then known."""

import io
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont, ImageOps

Box = tuple[int, int, int, int]
Layout = tuple[Image.Image, list[Box]]
"""An empty page, and the place of each picture."""

_GRIDS = ((2, 2), (3, 2), (3, 3), (4, 3), (4, 4), (5, 4), (6, 4), (5, 5))
_PAPERS = ("white", "white", "black", "#eeeeee", "#202124")
_SENTENCE = "The ferry timetable changes on Monday, and the harbour office opens an hour later. "


@dataclass(frozen=True)
class Collage:
    data: bytes
    subject: Box
    thumbnails: list[Image.Image]
    """Each picture as it was pasted in."""


def draw_collage(
    kind: str, subject: Image.Image, others: Sequence[Image.Image], chance: random.Random
) -> Collage:
    page, boxes = LAYOUTS[kind](chance)
    chance.shuffle(boxes)
    fit = ImageOps.contain if kind == "letterboxed" else ImageOps.fit
    thumbnails, placed = [], []
    for picture, (left, top, right, bottom) in zip(
        [subject, *chance.sample(others, len(boxes) - 1)], boxes, strict=True
    ):
        thumbnail = fit(picture, (right - left, bottom - top))
        x, y = (left + right - thumbnail.width) // 2, (top + bottom - thumbnail.height) // 2
        page.paste(thumbnail, (x, y))
        thumbnails.append(thumbnail)
        placed.append((x, y, x + thumbnail.width, y + thumbnail.height))
    file = io.BytesIO()
    page.save(file, chance.choice(("JPEG", "JPEG", "PNG", "WEBP")), quality=chance.randint(70, 92))
    return Collage(file.getvalue(), placed[0], thumbnails)


def _grid(chance: random.Random, gutter: int) -> Layout:
    (columns, rows), width = chance.choice(_GRIDS), chance.randint(90, 320)
    height = round(width * chance.choice((1, 1, 0.75, 0.67)))
    size = (columns * (width + gutter) + gutter, rows * (height + gutter) + gutter)
    corners = [
        (x, y)
        for x in range(gutter, size[0], width + gutter)
        for y in range(gutter, size[1], height + gutter)
    ]
    page = Image.new("RGB", size, chance.choice(_PAPERS))
    return page, [(x, y, x + width, y + height) for x, y in corners]


def _justified_rows(chance: random.Random) -> Layout:
    """As image search lays out its results."""
    height, gutter = chance.randint(110, 220), chance.choice((0, 0, 4, 12))
    page = Image.new("RGB", (6 * height, 4 * (height + gutter)), chance.choice(_PAPERS))
    boxes = []
    for top in range(0, page.height, height + gutter):
        shares, left = [chance.uniform(0.7, 1.6) for _ in range(5)], 0
        for share in shares:
            right = min(page.width, left + round(page.width * share / sum(shares)))
            boxes.append((left, top, right - gutter, top + height))
            left = right
    return page, boxes


def _screenshot(chance: random.Random) -> Layout:
    """A page of text with a title bar, and a few pictures that the text runs into."""
    width, height = size = chance.choice(((960, 600), (1366, 768), (1920, 1080), (1080, 2200)))
    paper, ink = chance.choice((("white", "#222"), ("#f6f7f8", "#333"), ("#18191a", "#ddd")))
    page, points = Image.new("RGB", size, paper), chance.randint(13, 20)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(points)
    draw.rectangle((0, 0, width, 50), "#243447")
    for top in range(70, height - 30, round(1.5 * points)):
        line = (_SENTENCE * 6)[chance.randrange(80) :][: round(1.9 * width / points)]
        draw.text((20, top), line, ink, font)
    side = round((chance.uniform(0.015, 0.05) * width * height) ** 0.5)
    boxes = []
    for column in chance.sample(range(3), chance.randint(1, 3)):
        x = column * width // 3 + chance.randint(0, max(0, width // 3 - side))
        y = chance.randint(60, height - side)
        boxes.append((x, y, x + side, y + side))
    return page, boxes


LAYOUTS: dict[str, Callable[[random.Random], Layout]] = {
    "with gutters": lambda chance: _grid(chance, chance.choice((1, 2, 4, 6, 10, 20))),
    "without gutters": lambda chance: _grid(chance, 0),
    "letterboxed": lambda chance: _grid(chance, chance.choice((0, 4, 12))),
    "justified rows": _justified_rows,
    "screenshot": _screenshot,
}
