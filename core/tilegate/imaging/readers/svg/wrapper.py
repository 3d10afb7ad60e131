"""Recognising an SVG file that only wraps a picture, which can be read with no rendering."""

from xml.etree.ElementTree import Element

from tilegate.imaging.readers.svg.document import DRAWN
from tilegate.imaging.readers.svg.markup import layout_size, length, viewport
from tilegate.imaging.readers.svg.pictures import Picture, Pictures

_EFFECTS = {
    *("transform", "filter", "mask", "clip-path"),
    *("opacity", "display", "visibility", "background-color"),
}
_ASPECT_TOLERANCE = 1.1
_THINNEST = 32
"""A drawing enlarges a smaller picture, which on its own might count as too small to judge."""


def wrapped(root: Element, pictures: Pictures) -> Picture | None:
    """The picture, if the file does no more than fill its viewport with one."""
    image, box = _only_image(root), viewport(root.attrib)
    if image is None or box is None or _place(image, box) != box:
        return None
    picture = pictures.find(image.get("href", ""))
    if not picture or min(picture.size) < _THINNEST:
        return None
    if not any("preserveAspectRatio" in each.attrib for each in (root, image)):
        return picture  # by default, all of it is shown and its shape is kept
    shapes = picture.size, box[2:], layout_size(root.attrib)
    aspects = [width / height for width, height in shapes]
    return picture if max(aspects) <= _ASPECT_TOLERANCE * min(aspects) else None


def _only_image(root: Element) -> Element | None:
    """The image, if it is alone in plain groups and there is nothing else to draw or name."""
    drawn = [each for each in root.iter() if each.tag in DRAWN or each.tag in ("symbol", "view")]
    *groups, image = drawn
    is_alone = (
        image.tag == "image"
        and all(group.tag == "g" for group in groups[1:])
        and all(child in group[:] for group, child in zip(groups, drawn[1:], strict=True))
    )
    return image if is_alone and not any(_EFFECTS & each.attrib.keys() for each in drawn) else None


def _place(image: Element, box: list[float]) -> list[float | None]:
    """Its left, top, width and height. One that is negative or a part of the viewport is None."""
    sides = [image.get(name, "0") for name in ("x", "y", "width", "height")]
    return [
        whole if side == "100%" else None if "-" in side else length(side)
        for side, whole in zip(sides, box[2:] * 2, strict=True)
    ]
