"""Rewriting an SVG so that it refers to nothing outside itself."""

import re
from collections.abc import Callable
from html import escape
from xml.parsers import expat

from tilegate.errors import ImageError
from tilegate.imaging.frames import Size
from tilegate.imaging.limits import check_pieces, too_much_work

_DEFAULT_SIZE = (300, 150)
_PRINT_UNITS = {"pt": 4 / 3, "pc": 16, "in": 96, "cm": 96 / 2.54, "mm": 96 / 25.4}
_UNITS = {"": 1, "px": 1, "em": 16, "ex": 8, **_PRINT_UNITS}
_NUMBER = r"[-+]?(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d{1,2})?"
_UNRENDERED = {"animate", "animateMotion", "animateTransform", "set", "foreignObject", "script"}
_MOVING_STYLE = re.compile(r"@(?:-webkit-)?keyframes", re.IGNORECASE)
_MAX_ENTITY_TEXT = 16 * 2**20
_ATTRIBUTES_IN_A_PIECE = 4


class _RootFound(Exception):
    pass


class Markup:
    """`inline` turns the URL of a picture into a `data:` URL, or into None to drop it."""

    def __init__(self, data: bytes, inline: Callable[[str], str | None]) -> None:
        self.root: dict[str, str] = {}
        self.is_partly_rendered = False
        """It has animation, script or HTML, which the renderer leaves out."""
        self.has_css = False
        """It has style rules, of which the renderer knows only some."""
        self._inline = inline
        self._parts: list[str] = []
        parser = _parser(data)
        parser.StartElementHandler = self._start
        parser.EndElementHandler = lambda name: self._parts.append(f"</{name}>")
        parser.CharacterDataHandler = lambda text: self._parts.append(escape(text))
        parser.Parse(data, True)
        self.text = "".join(self._parts)
        self.is_partly_rendered |= self.has_css and bool(_MOVING_STYLE.search(self.text))
        self.has_css |= "var(" in self.text or "calc(" in self.text or b"<?xml-style" in data

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self.root = self.root if self._parts else attributes
        element = name.rpartition(":")[2]
        self.is_partly_rendered |= element in _UNRENDERED
        self.has_css |= element == "style"
        kept = []
        for key, value in attributes.items():
            if key.rpartition(":")[2] in ("href", "src") and (
                element == "image" or not value.startswith("#")
            ):
                value = self._inline(value) or ""
                if not value:
                    continue
            kept.append(f' {key}="{escape(value)}"')
        self._parts.append(f"<{name}{''.join(kept)}>")


def root_attributes(data: bytes) -> dict[str, str]:
    def stop(_name: str, attributes: dict[str, str]) -> None:
        raise _RootFound(attributes)

    parser = _parser(data)
    parser.StartElementHandler = stop
    try:
        parser.Parse(data, True)
    except _RootFound as found:
        return dict(found.args[0])
    raise ValueError("no root element")


def layout_size(root: dict[str, str]) -> Size:
    """The size that CSS derives from `width`, `height` and `viewBox`, each of which is optional."""
    width, height = _length(root.get("width", "")), _length(root.get("height", ""))
    view = [float(number) for number in re.findall(_NUMBER, root.get("viewBox", "")[:200])]
    if len(view) == 4 and min(view[2:]) > 0 and not (width and height):
        ratio = view[2] / view[3]
        height = height or (
            width / ratio if width else min(_DEFAULT_SIZE[1], _DEFAULT_SIZE[0] / ratio)
        )
        width = height * ratio
    return max(1, round(width or _DEFAULT_SIZE[0])), max(1, round(height or _DEFAULT_SIZE[1]))


def has_bounds(root: dict[str, str]) -> bool:
    """Without bounds, a browser shows what fits the page, while resvg shows all that is drawn."""
    return "viewBox" in root or all(_length(root.get(side, "")) for side in ("width", "height"))


def _length(text: str) -> float | None:
    found = re.fullmatch(rf"({_NUMBER})([a-z]*)", text.strip().lower()[:50])
    return max(0.0, float(found[1]) * _UNITS[found[2]]) if found and found[2] in _UNITS else None


def _parser(data: bytes) -> expat.XMLParserType:
    """Expat reads no external entity unless it is given a handler for them."""
    check_pieces(max(data.count(b"<"), data.count(b"=") // _ATTRIBUTES_IN_A_PIECE))
    references = data.count(b"&")
    check_pieces(references // _ATTRIBUTES_IN_A_PIECE)

    def check_entity(_name: str, _is_parameter: bool, value: str | None, *_: object) -> None:
        # Illustrator names its namespaces by entities, so plain ones must pass.
        if value and ("&" in value or "<" in value or len(value) * references > _MAX_ENTITY_TEXT):
            raise too_much_work("the SVG file's entities hold markup or expand too far")

    def refuse_defaults(*_: object) -> None:
        raise ImageError("the SVG file declares attributes of its own", "unsupported")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.EntityDeclHandler = check_entity
    parser.AttlistDeclHandler = refuse_defaults
    return parser
