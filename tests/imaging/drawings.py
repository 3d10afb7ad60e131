"""SVG files that show a drawing or a picture only later, or only in part."""

import base64

import numpy as np

from imaging.oversized import svg

XHTML = 'xmlns="http://www.w3.org/1999/xhtml"'
FULL = 'width="300" height="200"'
GREY = f'<rect {FULL} fill="grey"/>'


def traced(picture, across=24):
    """The picture as coloured squares that fill 300 by 200."""
    pixels = np.asarray(picture.convert("RGB").resize((across, across * 2 // 3)))
    squares = "".join(
        f'<path d="M{x} {y}h1v1h-1z" fill="#{bytes(pixels[y, x]).hex()}"/>'
        for y, x in np.ndindex(pixels.shape[:2])
    )
    return f'<g transform="scale({300 / across})" shape-rendering="crispEdges">{squares}</g>'


def data_url(file):
    return f"data:image/png;base64,{base64.b64encode(file).decode()}"


def smil(attribute, values, timing='dur="2s" fill="freeze"'):
    return f'<animate attributeName="{attribute}" values="{values}" {timing}/>'


def moved(kind, values, timing='dur="2s" fill="freeze"'):
    return f'<animateTransform attributeName="transform" type="{kind}" values="{values}" {timing}/>'


def keyframes(frames, rest=""):
    return f"<style>.a {{ animation: k 2s forwards; {rest} }} @keyframes k {{ {frames} }}</style>"


def revealing(art, other):
    """Files by name, each of which comes to show `art`. `other` is another drawing."""

    def flash(content, second):
        shown = f'<set attributeName="display" to="inline" begin="{second}s" dur="1s"/>'
        return f'<g display="none">{shown}{content}</g>'

    def cover(animation="", attributes=""):
        return f'{art}<rect {FULL} fill="grey" {attributes}>{animation}</rect>'

    def styled(rules):
        return f'<style>{rules}</style>{GREY}<g class="a" id="a">{art}</g>'

    in_class = f'{GREY}<g class="a">{art}</g>'
    bodies = {
        "fades in": f'{GREY}<g opacity="0">{smil("opacity", "0;1")}{art}</g>',
        "flashes": f'{GREY}<g opacity="0">{smil("opacity", "0;1" + ";0" * 20)}{art}</g>',
        "made visible": f'{GREY}<g visibility="hidden" id="a">{art}</g>'
        '<set href="#a" attributeName="visibility" to="visible" begin="1s"/>',
        "slides in": f'{GREY}<g transform="translate(900)">{moved("translate", "900;0")}{art}</g>',
        "passes by": f'{GREY}<g><g transform="translate(2000)">{art}</g>'
        f"{moved('translate', '0;-4000')}</g>",
        "follows a path": f'{GREY}<g><animateMotion path="M0 0H-900" dur="2s" fill="freeze"/>'
        f'<g transform="translate(900)">{art}</g></g>',
        "grows": f'{GREY}<g transform="scale(0)">{moved("scale", "0;1")}{art}</g>',
        "cover fades": cover(smil("opacity", "1;0")),
        "cover moves": cover('<animateMotion path="M0 0H900" dur="2s" fill="freeze"/>'),
        "cover clears": cover(smil("fill", "grey;transparent")),
        "clip opens": f'<clipPath id="c"><rect width="0" height="200">{smil("width", "0;300")}'
        f'</rect></clipPath>{GREY}<g clip-path="url(#c)">{art}</g>',
        "flip-book": flash(other, 0) + flash(art, 1) + flash(other, 2),
        "href swapped": f'<defs><g id="a">{art}</g><g id="b">{other}</g></defs>'
        '<use href="#b"><set attributeName="href" to="#a" begin="1s"/></use>',
        "view box pans": smil("viewBox", "0 0 300 200;900 0 300 200")
        + f'{GREY}<g transform="translate(900)">{art}</g>',
        "CSS fade": keyframes("to { opacity: 1 }", "opacity: 0") + in_class,
        "CSS variable": keyframes("to { opacity: var(--o) }", "opacity: 0; --o: 1") + in_class,
        "CSS slide": keyframes("to { transform: none }", "transform: translateX(300%)") + in_class,
        "CSS growth": keyframes("to { scale: 1 }", "scale: 0") + in_class,
        "CSS cover": keyframes("to { transform: translateY(100%) }") + cover("", 'class="a"'),
        "CSS selector": f"<style>g:nth-of-type(1):not(.b) {{ display: inline }}</style>{GREY}"
        f'<g display="none">{art}</g>',
        "hover": styled(".a { opacity: 0 } svg:hover .a { opacity: 1 }"),
        "not hovered": styled("svg:not(:hover) .a { display: none }"),
        "cover hovered": "<style>rect:hover { opacity: 0 }</style>" + cover(),
        "target": "<style>svg > g { display: none } svg > g:target { display: inline }</style>"
        f'<g id="a">{art}</g><g id="b">{other}</g>',
        "media query": styled(".a { opacity: 0 } @media (min-width: 9px) { .a { opacity: 1 } }"),
        "language": f'<switch><g systemLanguage="de">{art}</g>{GREY}</switch>',
        "feature": f'<switch><g requiredFeatures="none">{art}</g>{GREY}</switch>',
        "symbol": f'{GREY}<symbol id="a" viewBox="0 0 300 200">{art}</symbol>',
        "definition": f'{GREY}<defs><g id="a" transform="translate(-700 90)">{art}</g></defs>',
        "view": f'<view id="a" viewBox="900 0 300 200"/>{GREY}'
        f'<g transform="translate(900)">{art}</g>',
    }
    return {name: svg(body) for name, body in bodies.items()}


def label(html):
    return f"<foreignObject {FULL}><div {XHTML}>{html}</div></foreignObject>"
