"""Rendering a scene, with its viewport fitted and each embedded picture as sharp as it is shown."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from math import sqrt
from xml.etree.ElementTree import Element

from PIL import Image

from tilegate.imaging.frames import Reading, Size
from tilegate.imaging.readers.svg import exposure
from tilegate.imaging.readers.svg.document import SHAPES
from tilegate.imaging.readers.svg.markup import PICTURE_TAGS, Scene, layout_size, viewport, write
from tilegate.imaging.readers.svg.outline import Outline
from tilegate.imaging.readers.svg.pictures import Picture, Pictures, as_data_url
from tilegate.imaging.readers.svg.renderer import WORK_A_CHARACTER, Renderer

_SHORT_SIDE = 448
"""A page can show a drawing at any size, so the size that it declares gives only its shape."""
_THINNEST, _LONGEST_SIDE = 32, 16_384
_MOST_PIXELS = 2**23
_MOST_REDUCTION = 2
_GRAPHIC_CURVES, _GRAPHIC_ASPECT = 1000, 1.5
"""A long drawing of fewer curves gets the pixels of one this wide, but half its short side at
least. Rendering takes time for each pixel, and most long drawings are wordmarks."""
_UNMEASURED_PIXELS = 2**20
"""Shared by the pictures whose charts do not show, such as those in a mask."""
_WORK_AN_ELEMENT = 100
_SEARCH_ZOOMS, _SEARCH_SIDE = (64, 4), 256

_UNBLENDED = dict.fromkeys(
    ("opacity", "fill-opacity", "filter", "mask", "mix-blend-mode", "background-color")
)
_UNSMOOTHED = {"image-rendering": "optimizeSpeed", "shape-rendering": "crispEdges"}
_UNPAINTED = {"fill": "none", "stroke": "none"}


class Painter:
    def __init__(
        self, outline: Outline, pictures: Pictures, renderer: Renderer, reading: Reading
    ) -> None:
        self._outline, self._root, self._pictures = outline, outline.root, pictures
        self._renderer, self._reading = renderer, reading
        self._has_pictures = any(each.tag in PICTURE_TAGS for each in self._root.iter())
        self._elements = sum(1 for _ in self._root.iter())
        self._written: set[bytes] = set()

    def prepared(self, scene: Scene) -> Scene | None:
        """The scene, fitted if it is adrift. None if nothing is found, or it is a repeat."""
        if scene.is_adrift:
            if not (fitted := self._fitted(scene)):
                self._reading.has_gaps |= scene.is_needed
                return None
            return fitted
        self._written = self._written or {self._identity(Scene())}
        if (identity := self._identity(scene)) in self._written:
            return None
        self._written.add(identity)
        return scene

    def paint(self, scene: Scene) -> Image.Image:
        """At the size that the views need. The scene without a name sets each `exposure`."""
        size = self._size(scene)
        scene, scales = self._sized(scene, size), {}
        if self._has_pictures:
            scales = self._scales(scene, size)
        markup = self._write(scene, lambda picture: self._pictures.copy(picture, scales[picture]))
        image = self._renderer.render(markup, size)
        # The renderer keeps the shape of a drawing with no bounds, however thin.
        return image.resize(size) if min(image.size) < _THINNEST else image

    def _identity(self, scene: Scene) -> bytes:
        return sha256(self._write(scene, lambda picture: str(picture.number)).encode()).digest()

    def _size(self, scene: Scene) -> Size:
        shape = layout_size(scene.attributes(self._root))
        full = _scaled(shape, _SHORT_SIDE / min(shape))
        zoom = 1 / min(self._reading.reduction(full), _MOST_REDUCTION)
        if not self._has_pictures and self._outline.detail(self._root).curves < _GRAPHIC_CURVES:
            zoom *= min(max(sqrt(_GRAPHIC_ASPECT * min(full) / max(full)), 1 / 2), 1)
        return _scaled(full, zoom)

    def _sized(self, scene: Scene, size: Size) -> Scene:
        root: dict[str, str | None] = {"width": None, "height": None}
        if box := viewport(scene.attributes(self._root)):
            root = {"viewBox": _listed(box), "width": str(size[0]), "height": str(size[1])}
        return scene.edited({self._root: root})

    def _write(self, scene: Scene, url_of: Callable[[Picture], str]) -> str:
        def inline(attributes: dict[str, str]) -> None:
            picture = self._pictures.find(attributes.pop("href", ""))
            if picture and (url := url_of(picture)):
                self._reading.spend(len(url) * WORK_A_CHARACTER)
                attributes["href"] = url
                if {attributes.get(side, "auto") for side in ("width", "height")} == {"auto"}:
                    attributes["width"], attributes["height"] = map(str, picture.size)

        self._reading.spend(self._elements * _WORK_AN_ELEMENT)
        return write(self._root, scene, inline)

    def _scales(self, scene: Scene, size: Size) -> dict[Picture, float]:
        """How large the scene shows each picture."""
        pictures: set[Picture] = set()

        def chart(picture: Picture) -> str:
            pictures.add(picture)
            return _chart_url(picture)

        edits = {element: self._for_charts(element) for element in self._root.iter()}
        markup = self._write(scene.edited(edits), chart)
        sizes = {each.number: each.size for each in pictures if each.number <= exposure.MOST_CHARTS}
        shown = exposure.measure(self._renderer.render(markup, size), sizes) if sizes else {}
        scales = {}
        for picture in pictures:
            if not scene.name:
                picture.exposure = shown.get(picture.number)
            width, height = picture.size
            unmeasured = sqrt(_UNMEASURED_PIXELS / len(pictures) / (width * height))
            scales[picture] = shown[picture.number].scale if picture.number in shown else unmeasured
        return scales

    def _for_charts(self, element: Element) -> dict[str, str | None]:
        """The edits with which an element neither changes a chart's colours nor adds its own."""
        is_plain_shape = element.tag in SHAPES and not self._outline.detail(element).has_picture
        return {**_UNBLENDED, **_UNSMOOTHED, **(_UNPAINTED if is_plain_shape else {})}

    def _fitted(self, scene: Scene) -> Scene | None:
        """The scene with a viewport around all that it draws, found by zooming in on it."""
        root = scene.attributes(self._root)
        left, top, width, height = viewport(root) or (0, 0, *layout_size(root))
        scene = replace(scene, percent_of=(width, height))
        scene = scene.edited({self._root: {"background-color": None, "preserveAspectRatio": None}})
        for zoom in _SEARCH_ZOOMS:
            side = zoom * max(width, height)
            wide = [left + (width - side) / 2, top + (height - side) / 2, side, side]
            if rough := self._bounds(scene, wide):
                if max(rough[2:]) > side:
                    return None  # it may go on beyond what was searched
                return self._framed(scene, self._bounds(scene, rough) or rough)
        return None

    def _bounds(self, scene: Scene, box: list[float]) -> list[float] | None:
        """The left, top, width and height of what is drawn in `box`, with a pixel to spare."""
        left, top, step = box[0], box[1], max(box[2:]) / _SEARCH_SIDE
        square = self._framed(scene, [left, top, *[step * _SEARCH_SIDE] * 2])
        image = self._renderer.render(self._write(square, _chart_url), (_SEARCH_SIDE,) * 2)
        if not (found := image.getbbox()):
            return None
        x, y, right, bottom = found
        spans = (right - x + 2) * step, (bottom - y + 2) * step
        return [left + (x - 1) * step, top + (y - 1) * step, *spans]

    def _framed(self, scene: Scene, box: list[float]) -> Scene:
        return scene.edited({self._root: {"viewBox": _listed(box), "width": None, "height": None}})


def _chart_url(picture: Picture) -> str:
    is_charted = picture.number <= exposure.MOST_CHARTS
    return _encoded_chart(picture.number, picture.size) if is_charted else ""


@lru_cache(exposure.MOST_CHARTS)
def _encoded_chart(number: int, size: Size) -> str:
    return as_data_url(exposure.chart(number, size), is_exact=True)


def _scaled(size: Size, zoom: float) -> Size:
    zoom = min(zoom, _LONGEST_SIDE / max(size), sqrt(_MOST_PIXELS / (size[0] * size[1])))
    width, height = (max(_THINNEST, round(side * zoom)) for side in size)
    return width, height


def _listed(box: list[float]) -> str:
    return " ".join(map(str, box))
