"""The program that applies a drawing's CSS, of which resvg knows only a part.

It runs in a sandbox, because matching a selector can take exponential time.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

import cssselect2
import tinycss2

Token = Any
Style = dict[str, str]
Declaration = tuple[str, str, bool]
"""The property, its value, and whether it is `!important`."""

_DRAWN = re.compile(
    r"(fill|stroke|stop|flood|marker)-[a-z]+|fill|stroke|opacity|display|visibility|color|filter"
    r"|clip-(path|rule)|mask(-type)?|lighting-color|overflow|paint-order|transform(-origin)?"
    r"|font-size|color-interpolation-filters|background-color|mix-blend-mode|isolation"
    r"|[cr]?[xy]|r|width|height|d"
)
_MOVING = ("translate", "rotate", "scale", "transform")
_SHORTHANDS = {"marker": ("marker-start", "marker-mid", "marker-end")}
_USER_STATE = re.compile(
    r":(?:hover|active|target|focus(?:-within|-visible)?|checked|visited)(?![\w-])", re.IGNORECASE
)
_ALWAYS = ":nth-child(n)"
"""It matches every element, with the specificity of a pseudo-class."""
_GROUP_RULES = {"media", "supports", "container", "layer", "scope", "starting-style"}
_LAYERED = re.compile(r"(?:box|text)-shadow|background(?:-image)?|mask(?:-image)?")
_HTML_PAINT = re.compile(r"color|background.*|border.*color|bgcolor")
_VARIABLE = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,((?:[^()]|\([^()]*\))*))?\)", re.IGNORECASE)
_ARGUMENT = r"((?:[^(),]|\([^()]*\))*)"
_LIGHT_DARK = re.compile(rf"light-dark\({_ARGUMENT},{_ARGUMENT}\)", re.IGNORECASE)
_NEW_COLOUR = re.compile(r"(?:color|color-mix|hwb|(?:ok)?l(?:ab|ch))\(", re.IGNORECASE)
"""The colour functions that resvg does not know."""
_DEEPEST_VARIABLE = 8
_DEGREES = {"deg": 1, "grad": 0.9, "rad": 180 / math.pi, "turn": 360}
_TRANSFORMS = {
    "translate": "translate({} {})",
    "translatex": "translate({} 0)",
    "translatey": "translate(0 {})",
    "translate3d": "translate({} {})",
    "scale": "scale({} {})",
    "scalex": "scale({} 1)",
    "scaley": "scale(1 {})",
    "scale3d": "scale({} {})",
    "rotate": "rotate({})",
    "rotatez": "rotate({})",
    "skew": "skewX({}) skewY({})",
    "skewx": "skewX({})",
    "skewy": "skewY({})",
    "matrix": "matrix({} {} {} {} {} {})",
}


@dataclass(frozen=True, eq=False)
class _Rule:
    declarations: list[Declaration]
    condition: str = ""
    """The media query or the like that has to hold, if any."""
    needs_user: bool = False
    """It applies when an element is hovered, focused or named by the URL."""


class _Sheets:
    """The rules and keyframes of all of a file's style sheets."""

    def __init__(self) -> None:
        self.at_rest, self.triggered = cssselect2.Matcher(), cssselect2.Matcher()
        self.keyframes: dict[str, list[tuple[float, Style]]] = defaultdict(list)
        self.urls: list[str] = []
        self.imports: list[str] = []
        self.layers = 0
        """Shadows and backgrounds beyond an element's first. Enough of them paint a picture."""
        self.is_partly_read = False
        self._parsed: dict[str, list[Declaration]] = {}

    def add(self, rules: Iterable[Token], condition: str = "") -> None:
        for rule in rules:
            if rule.type == "qualified-rule":
                self._add_rule(_text(rule.prelude), self.declarations(rule.content), condition)
            elif rule.type != "at-rule":
                continue
            elif rule.lower_at_keyword == "import":
                self.imports.append(_text(rule.prelude))
            elif rule.lower_at_keyword.endswith("keyframes"):
                self._add_keyframes(_text(rule.prelude).strip("'\""), rule.content or [])
            elif rule.lower_at_keyword in _GROUP_RULES:
                query = f"@{rule.lower_at_keyword} {_text(rule.prelude)}"
                holds = query in ("@media screen", "@media all", "@media ")
                self.add(
                    tinycss2.parse_rule_list(rule.content or []), condition + query * (not holds)
                )

    def style_attribute(self, text: str) -> list[Declaration]:
        if text not in self._parsed:
            self._parsed[text] = self.declarations(text)
        return self._parsed[text]

    def declarations(self, block: Token) -> list[Declaration]:
        found = []
        for item in tinycss2.parse_blocks_contents(block, skip_comments=True, skip_whitespace=True):
            if item.type == "declaration":
                name = item.name if item.name[:2] == "--" else item.lower_name
                name, value = name.removeprefix("-webkit-"), _text(item.value)
                if _NEW_COLOUR.match(value):
                    continue  # as in an older browser, an earlier declaration then holds
                found += [(each, value, item.important) for each in _SHORTHANDS.get(name, [name])]
                self.urls += _data_urls(item.value)
                if name[:2] == "--" or _LAYERED.fullmatch(name):
                    self.layers += sum(token == "," for token in item.value)
                self.is_partly_read |= name == "all"
            elif item.type != "error":  # a nested rule
                self.declarations(item.content or [])
                self.is_partly_read = True
        return found

    def _add_rule(self, selectors: str, declarations: list[Declaration], condition: str) -> None:
        triggered = _USER_STATE.sub(_ALWAYS, selectors)
        rule = _Rule(declarations, condition, needs_user=triggered != selectors)
        try:
            for selector in cssselect2.compile_selector_list(triggered):
                self.triggered.add_selector(selector, rule)
            for selector in [] if condition else cssselect2.compile_selector_list(selectors):
                self.at_rest.add_selector(selector, rule)
        except cssselect2.SelectorError:
            self.is_partly_read |= any(_DRAWN.fullmatch(name) for name, _, _ in declarations)

    def _add_keyframes(self, name: str, block: list[Token]) -> None:
        for rule in tinycss2.parse_rule_list(block):
            if rule.type == "qualified-rule":
                style = {name: value for name, value, _ in self.declarations(rule.content)}
                for token in rule.prelude:
                    if token.type == "percentage":
                        self.keyframes[name].append((token.value, style))
                    elif token.type == "ident":
                        self.keyframes[name].append((100 * (token.lower_value == "to"), style))
        self.keyframes[name].sort(key=lambda keyframe: keyframe[0])


class _Cascade:
    """The style of each element at rest, and the other values that its properties can take."""

    def __init__(self, sheets: _Sheets, extent: tuple[float, float]) -> None:
        self.styles: list[Style] = []
        self.changes: list[tuple[int, str, list[str | None], str]] = []
        self.html_paints: set[str] = set()
        self._sheets, self._extent = sheets, extent

    def add(self, node: cssselect2.ElementWrapper, inherited: tuple[Style, Style]) -> None:
        """Add an element and all below it. It inherits variables at rest, and when triggered."""
        element = node.etree_element
        resting_rules = _matches(self._sheets.at_rest, node)
        triggered_rules = _matches(self._sheets.triggered, node)
        resting = inherited[0] | self._declared(element, resting_rules)
        triggered = inherited[1] | self._declared(element, triggered_rules)
        style = self._drawn(resting)
        if element.tag[0] == "{":
            painted = _resolved(resting, dark=False) | element.attrib
            self.html_paints |= {painted[name] for name in painted if _HTML_PAINT.fullmatch(name)}
        else:
            # Conditions need not all hold at once, so each rule also counts on its own.
            rules = [rule for rule in triggered_rules if rule.condition or rule.needs_user]
            states = [resting | _style(rule.declarations) for rule in rules]
            cue = "".join(rule.condition or f"user {len(self.styles)}" for rule in rules)
            self._add_states(style, [resting, *states, triggered], cue)
            for state in (resting, *states, *[triggered] * (triggered != resting)):
                self._add_animations(state, style)
            self._sheets.is_partly_read |= any("calc(" in value for value in style.values())
        self.styles.append(style)
        variables = _variables(resting), _variables(triggered)
        for child in node.iter_children():
            self.add(child, variables)

    def _declared(self, element: Element, rules: list[_Rule]) -> Style:
        """Attributes count only where they need resolving, since the renderer has them anyway."""
        attributes = {
            name: value
            for name, value in element.items()
            if "var(" in value or "light-dark(" in value
        }
        declarations = [declaration for rule in rules for declaration in rule.declarations]
        declarations += self._sheets.style_attribute(element.get("style", ""))
        return attributes | _style(declarations)

    def _add_states(self, style: Style, states: list[Style], cue: str) -> None:
        others = [self._drawn(state, dark=True) for state in states]
        for name in sorted({name for each in (style, *others) for name in each}):
            values = list(dict.fromkeys(each.get(name) for each in (style, *others)))
            if values[1:]:
                self.changes.append((len(self.styles), name, values, cue))

    def _add_animations(self, state: Style, style: Style) -> None:
        if not (timing := [name for name in state if name.startswith("animation")]):
            return
        cue = " ".join(map(_resolved(state, dark=False).__getitem__, timing))
        for animation in dict.fromkeys(re.findall(r"[\w-]+", cue)):
            tracks: dict[str, list[tuple[float, str | None]]] = defaultdict(list)
            for offset, keyframe in self._sheets.keyframes.get(animation, ()):
                self._sheets.is_partly_read |= bool(_variables(keyframe))
                for name, value in self._drawn(_variables(state) | keyframe).items():
                    tracks[name].append((offset, value))
            for name, track in tracks.items():
                rest = [style.get(name)]
                values = [value for _, value in track]
                values = rest * (track[0][0] > 0) + values + rest * (track[-1][0] < 100)
                self.changes.append((len(self.styles), name, values, cue))

    def _drawn(self, declared: Style, dark: bool = False) -> Style:
        """The properties that affect drawing, written as SVG attributes."""
        style = _resolved(declared, dark)
        if moves := [name for name in _MOVING if name in style]:
            css = " ".join(style[n] if n == "transform" else f"{n}({style[n]})" for n in moves)
            style["transform"] = _svg_transform(css, self._extent)
        elif "offset-distance" in style:
            style["transform"] = ""  # it moves along a path, to places that we do not work out
        if "d" in style:
            style["d"] = "".join(re.findall(r"[\"'](.*)[\"']", style["d"], re.DOTALL))
        for name in style.keys() & {"display", "visibility"}:
            style[name] = style[name].lower()
        return {name: value for name, value in style.items() if _DRAWN.fullmatch(name)}


def run(
    elements: list[tuple[str, dict[str, str], int]], texts: list[str], extent: tuple[float, float]
) -> bytes:
    """See `Renderer.cascade`. Percentages in transforms refer to `extent`."""
    tree: list[Element] = []
    for tag, attributes, parent in elements:
        tree.append(Element(tag, attributes))
        if parent >= 0:
            tree[parent].append(tree[-1])
    sheets = _Sheets()
    for text in texts:
        sheets.add(tinycss2.parse_stylesheet(text))
    cascade = _Cascade(sheets, extent)
    cascade.add(cssselect2.ElementWrapper.from_xml_root(tree[0]), ({}, {}))
    result = {
        "styles": cascade.styles,
        "changes": cascade.changes,
        "urls": sheets.urls,
        "imports": sheets.imports,
        "paints": sheets.layers + len(cascade.html_paints),
        "is_partly_read": sheets.is_partly_read,
    }
    return json.dumps(result).encode()


def _matches(matcher: cssselect2.Matcher, node: cssselect2.ElementWrapper) -> list[_Rule]:
    """From the weakest rule to the strongest."""
    return [rule for _, _, pseudo_element, rule in matcher.match(node) if not pseudo_element]


def _style(declarations: list[Declaration]) -> Style:
    return {name: value for name, value, _ in sorted(declarations, key=lambda each: each[2])}


def _variables(style: Style) -> Style:
    return {name: value for name, value in style.items() if name.startswith("--")}


def _resolved(style: Style, dark: bool) -> Style:
    def resolve(value: str) -> str:
        if "(" not in value:
            return value
        for _ in range(_DEEPEST_VARIABLE):
            value, count = _VARIABLE.subn(lambda use: style.get(use[1], use[2] or ""), value)
            if not count:
                break
        return _LIGHT_DARK.sub(lambda colours: colours[1 + dark], value).strip()

    return {name: resolve(value) for name, value in style.items() if not name.startswith("--")}


def _svg_transform(css: str, extent: tuple[float, float]) -> str:
    """Functions that have no plain equivalent in SVG, such as turns in 3D, are left out."""
    steps = []
    for function in tinycss2.parse_component_value_list(css):
        if function.type != "function" or function.lower_name not in _TRANSFORMS:
            continue
        name = function.lower_name
        wholes = (1, 1) if "scale" in name else extent[::-1] if name == "translatey" else extent
        tokens = [token for token in function.arguments if hasattr(token, "int_value")]
        numbers = [_number(token, wholes[at % 2]) for at, token in enumerate(tokens)]
        if numbers:
            omitted = numbers[:1] if name == "scale" else [0] * 5
            steps.append(_TRANSFORMS[name].format(*numbers, *omitted))
    return " ".join(steps)


def _number(token: Token, whole: float) -> float:
    if token.type == "percentage":
        return float(token.value * whole / 100)
    return float(token.value * _DEGREES.get(getattr(token, "lower_unit", ""), 1))


def _data_urls(tokens: list[Token]) -> Iterator[str]:
    for token in tokens:
        if token.type == "function":
            yield from _data_urls(token.arguments)
        elif token.type in ("url", "string") and token.value.strip()[:5].lower() == "data:":
            yield token.value


def _text(tokens: list[Token]) -> str:
    return str(tinycss2.serialize(token for token in tokens if token.type != "comment")).strip()
