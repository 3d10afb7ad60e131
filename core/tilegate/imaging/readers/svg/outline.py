"""How a drawing's elements relate, and how much each of them draws."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from xml.etree.ElementTree import Element

from tilegate.imaging.readers.svg.document import DRAWN, SHAPES, Document
from tilegate.imaging.readers.svg.markup import PICTURE_TAGS

OUTLINES = ("d", "points")
_CHARACTERS_A_CURVE = 30
_PICTURE_PAINTS, _PICTURE_SHAPES, _PICTURE_CURVES = 3, 8, 256
_FIGURE_SHAPES, _FIGURE_CURVES = 4, 12
_REFERRING = ("href", "fill", "stroke", "mask", "filter")
_REFERENCE = re.compile(r"\s*(?:url\(\s*[\"']?)?#([^\"')\s]+)")


@dataclass(frozen=True)
class Detail:
    shapes: int = 0
    curves: int = 0
    """Estimated from the length of the path data. A plain shape counts as one."""
    paints: frozenset[str] = frozenset()
    """Some of its fills and strokes: enough to tell a coloured drawing from an icon."""
    has_picture: bool = False

    @classmethod
    def total(cls, parts: Iterable["Detail"]) -> "Detail":
        shapes, curves, paints, has_picture = 0, 0, frozenset[str](), False
        for part in parts:
            shapes, curves = shapes + part.shapes, curves + part.curves
            has_picture |= part.has_picture
            if len(paints) < _PICTURE_PAINTS:
                paints |= part.paints
        return cls(shapes, curves, paints, has_picture)

    @property
    def is_figure(self) -> bool:
        """It is more than a dot, a bar or a cover."""
        return self.has_picture or self.shapes >= _FIGURE_SHAPES or self.curves >= _FIGURE_CURVES

    @property
    def is_picture(self) -> bool:
        """It is more than an icon or a letter."""
        is_coloured = len(self.paints) >= _PICTURE_PAINTS and self.shapes >= _PICTURE_SHAPES
        return self.has_picture or is_coloured or self.curves >= _PICTURE_CURVES


class Outline:
    def __init__(self, document: Document) -> None:
        self.root = document.root
        self._details: dict[Element, Detail] = {}
        self._parents = {child: parent for parent in self.root.iter() for child in parent}
        self._by_id = {each.get("id"): each for each in reversed(list(self.root.iter()))}
        self._values: dict[Element, dict[str, list[str]]] = defaultdict(dict)
        for change in document.changes:
            values = self._values[change.element].setdefault(change.attribute, [])
            values += filter(None, change.values)

    def values(self, element: Element, attribute: str) -> list[str]:
        """All the values that the attribute can take."""
        changed = self._values[element].get(attribute, []) if element in self._values else []
        return [element.attrib[attribute], *changed] if attribute in element.attrib else changed

    def ancestors(self, element: Element) -> Iterator[Element]:
        while (parent := self._parents.get(element)) is not None:
            yield (element := parent)

    def detail(self, element: Element) -> Detail:
        """Of the element, its children and what it refers to, whether they are hidden or not."""
        if element not in self._details:
            self._details[element] = Detail()  # in case it refers to itself
            parts = map(self.detail, (*_drawn_children(element), *self._referred_to(element)))
            self._details[element] = Detail.total((self._own_detail(element), *parts))
        return self._details[element]

    @cached_property
    def live(self) -> set[Element]:
        """The elements that the file itself can draw."""
        found, pending = set(), [self.root]
        while pending:
            element = pending.pop()
            if element not in found and not self.is_undisplayed(element):
                found.add(element)
                pending += (*_drawn_children(element), *self._referred_to(element))
        return found

    def is_undisplayed(self, element: Element) -> bool:
        is_changed = "display" in self._values.get(element, ())
        return element.get("display") == "none" and not is_changed

    def is_unreachable(self, element: Element) -> bool:
        """Whether it is hidden, and has no id by which anything could draw it all the same."""
        for each in (element, *self.ancestors(element)):
            if self.is_undisplayed(each) or each.tag == "defs":
                return True
            if "id" in each.attrib:
                break
        return False

    def _own_detail(self, element: Element) -> Detail:
        paints = frozenset(self.values(element, "fill") + self.values(element, "stroke")) - {"none"}
        if element.tag not in SHAPES:
            return Detail(paints=paints, has_picture=element.tag in PICTURE_TAGS)
        lengths = [len(value) for name in OUTLINES for value in self.values(element, name)]
        return Detail(1, 1 + max(lengths, default=0) // _CHARACTERS_A_CURVE, paints)

    def _referred_to(self, element: Element) -> Iterator[Element]:
        for attribute in _REFERRING:
            for value in self.values(element, attribute):
                if (found := _REFERENCE.match(value)) and found[1] in self._by_id:
                    yield self._by_id[found[1]]


def _drawn_children(element: Element) -> Iterator[Element]:
    return (child for child in element if child.tag in DRAWN or child.tag in PICTURE_TAGS)
