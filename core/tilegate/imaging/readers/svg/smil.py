"""The values that SMIL animations give to attributes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

_ANIMATIONS = {"set", "animate", "animateTransform", "animateMotion"}
_TIMING = ("begin", "dur", "end", "keyTimes", "values", "to")
_ATTRIBUTE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]*")


@dataclass(frozen=True)
class Change:
    """The values that an animation or a conditional style rule gives to one attribute."""

    element: Element
    attribute: str
    values: tuple[str | None, ...]
    """In the order in which they apply. With None, the element does not have the attribute."""
    cue: str
    """Changes with the same cue happen together."""
    is_added: bool = False
    """Each value is a transform to append to the element's own."""
    is_known: bool = True
    """False if the attribute also takes values that are not listed."""


def changes(root: Element) -> Iterator[Change]:
    by_id = {element.get("id"): element for element in reversed(list(root.iter()))}
    for parent in root.iter():
        for animation in parent:
            if animation.tag in _ANIMATIONS:
                link = animation.get("href")
                target = by_id.get(link.strip()[1:]) if link else parent
                if target is not None and (change := _change(animation, target)):
                    yield change


def _change(animation: Element, target: Element) -> Change | None:
    cue = " ".join(animation.get(name, "") for name in _TIMING)
    values = _values(animation)
    is_relative = "by" in animation.attrib and not animation.attrib.keys() & {"values", "to"}
    is_added = is_relative or animation.get("additive") == "sum"
    if animation.tag == "animateMotion":
        moves = [f"translate({value})" if value else "" for value in values]
        follows_path = "path" in animation.attrib or len(animation) > 0
        return Change(target, "transform", tuple(moves), cue, True, not follows_path)
    attribute = animation.get("attributeName", "").strip().rpartition(":")[2]
    if not _ATTRIBUTE_NAME.fullmatch(attribute) or attribute == "xmlns":
        return None
    if animation.tag == "animateTransform":
        kind = animation.get("type", "translate")
        moves = [f"{kind}({value})" if value else "" for value in values]
        return Change(target, attribute, tuple(moves), cue, is_added)
    listed = tuple(target.get(attribute) if value is None else value for value in values)
    # Another class brings other style rules, and a sum other values, than those that we list.
    return Change(target, attribute, listed, cue, False, not is_added and attribute != "class")


def _values(animation: Element) -> list[str | None]:
    """None stands for the value that the attribute has without the animation."""
    listed = filter(None, map(str.strip, animation.get("values", "").split(";")))
    return [*listed] or [animation.get("from"), animation.get("to", animation.get("by"))]
