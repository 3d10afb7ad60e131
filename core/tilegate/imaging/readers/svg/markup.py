"""Reading an SVG file into a tree, and writing the markup that the renderer gets."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from html import escape
from xml.etree.ElementTree import Element, SubElement, TreeBuilder
from xml.parsers import expat

from tilegate.errors import ImageError
from tilegate.imaging.frames import Size
from tilegate.imaging.limits import check_pieces, too_much_work

SVG = "http://www.w3.org/2000/svg"
XHTML = "http://www.w3.org/1999/xhtml"
PICTURE_TAGS = ("image", "feImage")

Edits = Mapping[Element, Mapping[str, str | None]]
"""Attributes to replace, or to remove if the value is None."""

_XLINK_HREF = "http://www.w3.org/1999/xlink}href"
_DEFAULT_SIZE = (300, 150)
_PRINT_UNITS = {"pt": 4 / 3, "pc": 16, "in": 96, "cm": 96 / 2.54, "mm": 96 / 25.4}
_UNITS = {"": 1, "px": 1, "em": 16, "ex": 8, **_PRINT_UNITS}
_NUMBER = r"[-+]?(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d{1,2})?"
_MAX_ENTITY_TEXT = 16 * 2**20
_MAX_DEPTH = 256
_ATTRIBUTES_IN_A_PIECE = 4
_NOT_WRITTEN = {"style", "script", "foreignObject", "text", "metadata", "title", "desc"}
_ONLY_IN_STYLE = ("mix-blend-mode", "isolation")
"""The renderer does not take these properties as attributes."""
_IGNORED_ATTRIBUTES = {"style", "requiredFeatures", "requiredExtensions", "systemLanguage"}


class _RootFound(Exception):
    pass


@dataclass(frozen=True)
class Scene:
    """One state of a drawing, given as its difference from the file."""

    name: str = ""
    edits: Edits = field(default_factory=dict)
    set_aside: Collection[Element] = ()
    """These are not drawn, but other elements can still refer to them."""
    opened: Collection[Element] = ()
    """Definitions, such as a `symbol`, that are drawn in place as if they were groups."""
    used_id: str | None = None
    """An element to draw as a page's `<use>` would."""
    is_adrift: bool = False
    """What it shows may lie anywhere, so the viewport has to be fitted to it."""
    is_needed: bool = False
    """It could show a picture, so a verdict without it is incomplete."""
    percent_of: tuple[float, float] | None = None
    """The width and height that percentages refer to, if not those of the root's `viewBox`."""

    def edited(self, edits: Edits) -> "Scene":
        merged = {each: {**self.edits.get(each, {}), **edits[each]} for each in edits}
        return replace(self, edits={**self.edits, **merged})

    def attributes(self, element: Element) -> dict[str, str]:
        edited = {**element.attrib, **self.edits.get(element, {})}
        return {name: value for name, value in edited.items() if value is not None}


def parse(data: bytes) -> Element:
    """SVG's own elements get plain tags and others `{namespace}tag`. `xlink:href` is `href`."""
    builder, parser, depth = TreeBuilder(), _parser(data), 0
    linked_sheets = []

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > _MAX_DEPTH:
            raise too_much_work(f"the SVG file's elements are nested more than {_MAX_DEPTH} deep")
        if _XLINK_HREF in attributes:
            attributes.setdefault("href", attributes.pop(_XLINK_HREF))
        builder.start(_tag(name), attributes)

    def end(name: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(_tag(name))

    def instruction(target: str, text: str) -> None:
        if target == "xml-stylesheet" and (link := re.search(r"href\s*=\s*(.)(.*?)\1", text, re.S)):
            linked_sheets.append(link[2])

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.ProcessingInstructionHandler = builder.data, instruction
    parser.Parse(data, True)
    root = builder.close()
    for address in linked_sheets:
        SubElement(root, f"{{{XHTML}}}link", rel="stylesheet", href=address)
    return root


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def write(root: Element, scene: Scene, inline: Callable[[dict[str, str]], None]) -> str:
    """Markup that refers to nothing outside itself. `inline` sets a picture element's `href`."""
    parts = []

    def add(element: Element) -> None:
        if element.tag in _NOT_WRITTEN or element.tag[0] == "{":
            return
        tag = "g" if element in scene.opened else element.tag
        attributes = scene.attributes(element)
        is_local = attributes.get("href", "#").startswith("#")
        if tag == "image" or (tag in PICTURE_TAGS and not is_local):
            inline(attributes)
        elif not is_local:
            del attributes["href"]
        is_set_aside = element in scene.set_aside
        parts.append(f"{'<defs>' * is_set_aside}<{tag}{_written(attributes)}>")
        for child in element:
            add(child)
        parts.append(f"</{tag}>{'</defs>' * is_set_aside}")

    for child in root:
        add(child)
    if scene.used_id:
        parts.append(f'<use href="#{escape(scene.used_id)}"/>')
    body = "".join(parts)
    if scene.percent_of:
        width, height = scene.percent_of
        body = f'<svg width="{width}" height="{height}" overflow="visible">{body}</svg>'
    return f'<svg xmlns="{SVG}"{_written(scene.attributes(root))}>{body}</svg>'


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


def layout_size(root: Mapping[str, str]) -> Size:
    """The size that CSS derives from `width`, `height` and `viewBox`, each of which is optional."""
    width, height = length(root.get("width", "")), length(root.get("height", ""))
    if (view := view_box(root)) and not (width and height):
        ratio = view[2] / view[3]
        height = height or (
            width / ratio if width else min(_DEFAULT_SIZE[1], _DEFAULT_SIZE[0] / ratio)
        )
        width = height * ratio
    return max(1, round(width or _DEFAULT_SIZE[0])), max(1, round(height or _DEFAULT_SIZE[1]))


def view_box(attributes: Mapping[str, str]) -> list[float] | None:
    """Left, top, width and height, if the element has a `viewBox` with an area."""
    view = [float(number) for number in re.findall(_NUMBER, attributes.get("viewBox", "")[:200])]
    return view if len(view) == 4 and min(view[2:]) > 0 else None


def viewport(root: Mapping[str, str]) -> list[float] | None:
    """The left, top, width and height of what is shown, in the drawing's own units.

    With None, a browser shows what fits the page, while resvg shows all that is drawn.
    """
    width, height = length(root.get("width", "")), length(root.get("height", ""))
    return view_box(root) or ([0, 0, width, height] if width and height else None)


def length(text: str) -> float | None:
    """In pixels, or None for a percentage or anything else that is not a plain length."""
    found = re.fullmatch(rf"({_NUMBER})([a-z]*)", text.strip().lower()[:50])
    return max(0.0, float(found[1]) * _UNITS[found[2]]) if found and found[2] in _UNITS else None


def _written(attributes: dict[str, str]) -> str:
    style = "".join(f"{name}:{attributes[name]};" for name in _ONLY_IN_STYLE if name in attributes)
    return "".join(
        f' {name}="{escape(value)}"'
        for name, value in attributes.items()
        if name not in _IGNORED_ATTRIBUTES and "}" not in name
    ) + (style and f' style="{escape(style)}"')


def _tag(name: str) -> str:
    namespace, _, local = name.rpartition("}")
    return local if namespace in ("", SVG) else "{" + name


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

    parser = expat.ParserCreate(namespace_separator="}")
    parser.buffer_text = True
    parser.EntityDeclHandler = check_entity
    parser.AttlistDeclHandler = refuse_defaults
    return parser
