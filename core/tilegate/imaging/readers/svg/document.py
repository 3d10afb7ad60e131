"""An SVG file as a browser understands it: a styled tree, and what in it can change."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from tilegate.imaging.readers.svg import smil
from tilegate.imaging.readers.svg.markup import XHTML, layout_size, local_name, parse, viewport
from tilegate.imaging.readers.svg.renderer import Renderer
from tilegate.imaging.readers.svg.smil import Change

SHAPES = {"path", "rect", "circle", "ellipse", "line", "polyline", "polygon"}
DRAWN = SHAPES | {"g", "a", "svg", "switch", "use", "image", "text", "foreignObject"}

_MATHML = "http://www.w3.org/1998/Math/MathML"
_HTML_PICTURES = {"img", "canvas", "iframe", "frame", "video", "object", "embed", "meta"}
_HTML_SOURCES = ("src", "srcset", "srcdoc", "poster", "data", "background")
_MOST_HTML_PAINTS = 64
_MOST_EMPTY_HTML_BOXES = 128
"""With more colours or more boxes than these, HTML could be a mosaic and not a label."""
_LONGEST_MATCHED_VALUE = 200
_DATA_URL = re.compile(r"data:[^\s\"'<>]+", re.IGNORECASE)
_SCRIPT_COMMENTS = re.compile(r"(?:\s|;|//[^\n\r\u2028\u2029]*+|/\*.*?\*/)*+", re.DOTALL)
_INERT_SCRIPT = re.compile(r"[\w/+.-]*(?:json|xml|plain|template)", re.IGNORECASE)


@dataclass
class Document:
    root: Element
    """Styles have been turned into attributes, and each `switch` into a group."""
    changes: list[Change]
    loose_urls: list[str]
    """The `data:` URLs in CSS and HTML, which the renderer does not draw."""
    has_gaps: bool = False
    """A script or HTML may show something that no rendering of ours does."""
    has_unread_rules: bool = False
    """Some of its CSS is beyond us."""
    links_to_rules: bool = False
    """It names style sheets, which a browser fetches if the file is opened on its own."""


def read_document(data: bytes, renderer: Renderer) -> Document:
    root = parse(data)
    document = Document(root, [], [])
    _apply_css(document, renderer)
    document.changes += smil.changes(root)
    document.has_gaps |= any(map(_runs_script, root.iter()))
    for parent in list(root.iter()):
        _apply_conditions(document, parent)
    for element in reversed(list(root.iter("foreignObject"))):  # inner ones first
        _inspect_html(document, element)
    return document


def _apply_css(document: Document, renderer: Renderer) -> None:
    elements = list(document.root.iter())
    sheets = [_sheet(element) for element in elements if local_name(element) == "style"]
    links = [each.get("href", "") for each in elements if each.tag == f"{{{XHTML}}}link"]
    if sheets or any(map(_needs_css, elements)):
        parents = {child: index for index, parent in enumerate(elements) for child in parent}
        tree = [(each.tag, _matched_attributes(each), parents.get(each, -1)) for each in elements]
        root = document.root.attrib
        width, height = (viewport(root) or layout_size(root))[-2:]
        css = renderer.cascade(tree, sheets, (width, height))
        for name in ("width", "height"):
            css.styles[0].pop(name, None)  # the page decides how large the drawing is
        for index, name, values, cue in css.changes:
            element = elements[index]
            values = [element.get(name) if value is None else value for value in values]
            document.changes.append(Change(element, name, tuple(values), cue))
        for element, style in zip(elements, css.styles, strict=True):
            element.attrib |= style
        links += css.imports
        document.loose_urls += css.urls
        document.has_gaps |= bool(css.urls) or css.paints > _MOST_HTML_PAINTS
        document.has_unread_rules = css.is_partly_read
    document.links_to_rules = bool(links)
    document.has_gaps |= any(link.startswith("#") or _DATA_URL.search(link) for link in links)


def _sheet(style: Element) -> str:
    text = "".join(style.itertext())
    return f"@media {style.get('media')} {{{text}}}" if style.get("media") else text


def _needs_css(element: Element) -> bool:
    return element.tag.startswith(f"{{{XHTML}") or any(
        name == "style" or "var(" in value or "light-dark(" in value
        for name, value in _matched_attributes(element).items()
    )


def _matched_attributes(element: Element) -> dict[str, str]:
    """Path data and embedded files are of no use to selectors, and large."""
    return {
        name: value
        for name, value in element.items()
        if len(value) <= _LONGEST_MATCHED_VALUE or name in ("style", "class", "id")
    }


def _runs_script(element: Element) -> bool:
    if local_name(element) == "script" and not _INERT_SCRIPT.fullmatch(element.get("type", "")):
        has_code = not _SCRIPT_COMMENTS.fullmatch("".join(element.itertext()))
        if has_code or element.get("href") or element.get("src"):
            return True
    return any(
        value.strip() if name.startswith("on") else "javascript:" in "".join(value.lower().split())
        for name, value in element.items()
        if name.startswith("on")
        or (name in ("href", "to", "from", "values", "action") and element.tag != "image")
    )


def _apply_conditions(document: Document, parent: Element) -> None:
    """Hide the children that a browser skips. Those for one language count as changes."""
    is_switch, has_chosen = parent.tag == "switch", False
    for child in parent:
        if child.tag not in DRAWN:
            continue
        extensions = child.get("requiredExtensions", XHTML).split()
        if has_chosen or not extensions or not {XHTML, _MATHML}.issuperset(extensions):
            _define_only(child)
        elif language := child.get("systemLanguage"):
            values = ("none", child.get("display"))
            document.changes.append(Change(child, "display", values, language))
            child.set("display", "none")
        else:
            has_chosen = is_switch
    if is_switch:
        parent.tag = "g"


def _define_only(element: Element) -> None:
    """Put a `defs` in an element's place, so that it is drawn only where it is referred to."""
    moved = Element("defs" if element.tag == "foreignObject" else element.tag, element.attrib)
    moved.extend(element)
    element.clear()
    element.tag = "defs"
    element.append(moved)


def _inspect_html(document: Document, foreign_object: Element) -> None:
    """Text with styles is harmless. Anything else is a gap, though its pictures are judged."""
    elements = list(foreign_object.iter())[1:]
    sources = [each.get(name, "") for each in elements for name in _HTML_SOURCES]
    for source in map(str.strip, sources):
        is_one_url = source[:5].lower() == "data:" and ";base64," not in source
        document.loose_urls += [source] if is_one_url else _DATA_URL.findall(source)
    boxes = [foreign_object, *(each for each in elements if each.tag[0] == "{")]
    drawings = [child for box in boxes for child in box.findall("svg")]
    empty_boxes = sum(
        not (len(each) or (each.text or "").strip()) and local_name(each) != "br"
        for each in elements
    )
    document.has_gaps |= (
        any(sources)
        or bool(drawings)
        or any(local_name(each) in _HTML_PICTURES for each in elements)
        or empty_boxes > _MOST_EMPTY_HTML_BOXES
    )
    foreign_object.clear()
    for drawing in drawings:
        # As a symbol that nothing uses, it gets a rendering of its own.
        drawing.tag = "symbol"
        drawing.attrib.setdefault("id", f"html-{id(drawing)}")
        document.root.append(drawing)
