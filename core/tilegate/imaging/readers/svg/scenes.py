"""The states of a drawing to render, besides the one that it starts in.

Timing is not modelled. What matters is what can come into sight, and not when.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from xml.etree.ElementTree import Element

from tilegate.imaging.readers.svg.document import DRAWN, SHAPES, Document
from tilegate.imaging.readers.svg.markup import Scene, view_box
from tilegate.imaging.readers.svg.outline import OUTLINES, Detail, Outline
from tilegate.imaging.readers.svg.smil import Change

MAX_SCENES = 32
_OPTIONAL_SCENES = 8
"""How many of the parts, or of the views, get rendered although they are not needed."""
_ICONS = 2
"""How many of a sheet's plain icons get rendered."""
_POSES = 5
_SIMPLE_CURVES = 48

_Edits = dict[Element, dict[str, str | None]]

_UNHIDDEN: dict[str, str | None] = {
    "display": None,
    "visibility": "visible",
    "opacity": None,
    "fill-opacity": "1",
    "stroke-opacity": "1",
    "stroke-dasharray": None,
    "clip-path": None,
    "mask": None,
}
_UNMASKED: dict[str, str | None] = dict.fromkeys(("clip-path", "mask", "filter"))
_MASKS = {"clipPath", "mask", "filter"}
_PLACING = {"transform", "x", "y", "cx", "cy", "width", "height", "viewBox"}
_SWAPPED = {*OUTLINES, "href"}
_COLOURS = {"fill", "stroke", "color", "stop-color", "background-color"}


class Scenes:
    def __init__(self, document: Document, outline: Outline) -> None:
        self._document, self._outline, self._root = document, outline, document.root
        self._changes = [change for change in document.changes if self._can_matter(change.element)]
        self._is_unsure = (
            document.has_gaps
            or document.has_unread_rules
            or document.links_to_rules
            or any(change.attribute == "class" for change in self._changes)
        )

    @cached_property
    def _is_sheet(self) -> bool:
        """The file itself draws nothing."""
        return not any(each.tag in SHAPES or each.tag == "image" for each in self._outline.live)

    @property
    def can_change(self) -> bool:
        return self._is_unsure or bool(self._changes)

    @property
    def is_simple(self) -> bool:
        """It is a few flat shapes, as a spinner is, and no figure in it appears or is swapped."""
        whole = self._outline.detail(self._root)
        return not (whole.is_picture or whole.curves >= _SIMPLE_CURVES) and not any(
            self._outline.detail(change.element).is_figure
            for change in self._changes
            if change.attribute in _UNHIDDEN or change.attribute in _SWAPPED
        )

    @property
    def has_gaps(self) -> bool:
        """Whether changes that we cannot follow could put a picture together."""
        unknown = {change.element for change in self._changes if not change.is_known}
        if len(unknown) > 1 and self._detail(unknown).is_picture:
            return True
        return self._document.has_unread_rules and self._outline.detail(self._root).is_picture

    def states(self) -> Iterator[Scene]:
        """What animations, conditional styles and scripts can make of the drawing."""
        if self._is_unsure:
            edits = {element: dict(_UNHIDDEN) for element in self._root.iter()}
            yield Scene("everything shown", edits, is_needed=True)
        if self._changes:
            yield from self._poses()
            yield Scene("nothing faded", self._unhidden(), is_needed=True)
            yield from self._uncovered()
            yield from _most_needed(self._parts_alone(), _OPTIONAL_SCENES)

    def fragments(self) -> Iterator[Scene]:
        """What a page can show by naming an id in the file."""
        yield from _most_needed(self._symbols(), _ICONS)
        yield from _most_needed(self._views(), _OPTIONAL_SCENES)

    def _poses(self) -> Iterator[Scene]:
        """All the changes at their first value, at their last, and at even steps between."""
        is_needed = self._outline.detail(self._root).is_picture
        count = max(map(self._pose_count, self._changes))
        count = min(count, MAX_SCENES + is_needed)  # one too many makes the verdict incomplete
        for pose in range(count):
            edits = _posed(self._changes, pose / max(1, count - 1))
            yield Scene(f"state {pose + 1}", edits, is_needed=is_needed)

    def _pose_count(self, change: Change) -> int:
        is_film = change.attribute in _SWAPPED and self._outline.detail(change.element).is_figure
        return len(change.values) if is_film else min(len(change.values), _POSES)

    def _unhidden(self) -> _Edits:
        """The last pose, with nothing faded or hidden by a change."""
        edits = _posed(self._changes, 1)
        for change in self._changes:
            if change.attribute in _UNHIDDEN:
                edits[change.element][change.attribute] = _UNHIDDEN[change.attribute]
        return edits

    def _uncovered(self) -> Iterator[Scene]:
        """Without the plain shapes and masks that change, and then without all that changes."""
        edits, covers = self._unhidden(), []
        masks = set()
        for change in self._changes:
            lineage = (change.element, *self._outline.ancestors(change.element))
            if mask := [each.get("id") for each in lineage if each.tag in _MASKS]:
                masks.add(f"#{mask[0]}")
            elif change.attribute not in _COLOURS and change.element is not self._root:
                covers.append(change.element)
        for element in self._root.iter() if masks else ():
            for name in _UNMASKED.keys() & element.attrib.keys():
                if element.attrib[name].partition("(")[2].strip("\"') ") in masks:
                    edits[element][name] = None
        plain = [cover for cover in covers if not self._outline.detail(cover).is_figure]
        for name, removed in (("uncovered", plain), ("background", covers)):
            hidden = {cover: edits[cover] | {"display": "none"} for cover in removed}
            yield Scene(name, edits | hidden, is_needed=True)

    def _parts_alone(self) -> Iterator[Scene]:
        """Each figure that changes as one, such as a frame of a flip-book, on its own."""
        by_cue: dict[str, dict[Element, None]] = defaultdict(dict)
        moved = {change.element for change in self._changes if change.attribute in _PLACING}
        for change in self._changes:
            if change.attribute not in _COLOURS and change.element.tag in DRAWN:
                by_cue[change.cue][change.element] = None
        parts = [tuple(elements) for elements in by_cue.values()]
        parts += [(each,) for part in parts for each in part if self._detail([each]).is_picture]
        figures = [part for part in dict.fromkeys(parts) if self._detail(part).is_figure]
        figures.sort(key=lambda part: self._rank(*part), reverse=True)
        unhidden = self._unhidden()
        for number, part in enumerate(figures, 1):
            yield self._alone(f"part {number}", part, unhidden, moved)

    def _alone(
        self, name: str, part: tuple[Element, ...], unhidden: _Edits, moved: set[Element]
    ) -> Scene:
        ancestors = {each for element in part for each in self._outline.ancestors(element)}
        lineage, edits = ancestors.union(part), dict(unhidden)
        for element in lineage:
            edits[element] = unhidden.get(element, {}) | _UNMASKED | {"overflow": "visible"}
            edits[element] |= {"display": None, "visibility": "visible", "opacity": None}
            if element in moved:
                edits[element]["transform"] = None
        holders = [each for each in ancestors if each.tag not in DRAWN]
        others = {child for each in ancestors.difference(part) for child in each} - lineage
        is_needed = self._detail(part).is_picture
        is_adrift = bool(holders or lineage & moved)
        return Scene(name, edits, others, holders, is_adrift=is_adrift, is_needed=is_needed)

    def _unused(self, parent: Element) -> Iterator[Element]:
        """The symbols, and the pictures with an id, that the file itself does not draw."""
        for element in parent:
            is_usable = element.tag == "symbol" or element.tag in DRAWN
            if not is_usable and element.tag != "defs":
                continue
            is_hidden = self._outline.is_undisplayed(element) and element.tag != "symbol"
            is_used = element in self._outline.live
            if "id" not in element.attrib or is_hidden or is_used or not is_usable:
                yield from self._unused(element)
            elif self._is_sheet or element.tag == "symbol" or self._detail([element]).is_picture:
                yield element

    def _symbols(self) -> Iterator[Scene]:
        numbered = enumerate(self._unused(self._root), 1)
        for number, symbol in sorted(numbered, key=lambda each: self._rank(each[1]), reverse=True):
            box = view_box(symbol.attrib)
            # A `use` puts the corner of the symbol's box at the origin.
            root = _UNHIDDEN | (_framed(f"0 0 {box[2]} {box[3]}") if box else {})
            unsized = {"width": None, "height": None} if box else {}
            yield Scene(
                f"symbol {number}",
                self._unhidden(),
                set_aside=set(self._root),
                used_id=symbol.get("id"),
                is_adrift=not box,
                is_needed=self._outline.detail(symbol).is_picture,
            ).edited(
                {self._root: root, symbol: {"overflow": "visible", "display": None, **unsized}}
            )

    def _views(self) -> Iterator[Scene]:
        views = [view for view in self._root.iter("view") if view_box(view.attrib)]
        whole = self._outline.detail(self._root)
        for number, view in enumerate(views, 1):
            # On a sheet of icons, the share of the drawing that each view has is small.
            share = Detail(whole.shapes // len(views), whole.curves // len(views), whole.paints)
            edits = self._unhidden() | {self._root: _framed(view.attrib["viewBox"])}
            is_needed = whole.has_picture or share.is_picture
            yield Scene(f"view {number}", edits, is_needed=is_needed)

    def _can_matter(self, element: Element) -> bool:
        """Text and HTML are not drawn, so neither is a change to them."""
        detail = self._outline.detail(element)
        return element.tag not in DRAWN or detail.shapes > 0 or detail.has_picture

    def _detail(self, elements: Iterable[Element]) -> Detail:
        return Detail.total(map(self._outline.detail, elements))

    def _rank(self, *elements: Element) -> tuple[bool, int]:
        detail = self._detail(elements)
        return detail.is_picture, detail.curves


def _most_needed(scenes: Iterable[Scene], optional: int) -> Iterator[Scene]:
    """The needed scenes, which come first, and a few of the others."""
    for scene in scenes:
        if not scene.is_needed and (optional := optional - 1) < 0:
            return
        yield scene


def _posed(changes: list[Change], progress: float) -> _Edits:
    edits: _Edits = defaultdict(dict)
    for change in changes:
        element, name = change.element, change.attribute
        value = change.values[round(progress * (len(change.values) - 1))]
        if change.is_added:
            value = f"{edits[element].get(name, element.get(name)) or ''} {value}"
        edits[element][name] = value
    return edits


def _framed(box: str) -> dict[str, str | None]:
    return {"viewBox": box, "width": None, "height": None}
