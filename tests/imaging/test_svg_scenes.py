"""What animations, styles, scripts, HTML and ids can reveal in an SVG file."""

import pytest
from PIL import Image

from imaging.drawings import (
    FULL,
    GREY,
    data_url,
    keyframes,
    label,
    moved,
    revealing,
    smil,
    traced,
)
from imaging.oversized import svg, svg_image
from imaging.pictures import GEOMETRY, blotches, encode, name_of, views
from tilegate.errors import ImageError
from tilegate.imaging import Coverage
from tilegate.imaging.readers import read_frames
from tilegate.imaging.views import start_reading

PICTURE, OTHER = blotches(1, (300, 200)), blotches(2, (300, 200))
ART, FILE = traced(PICTURE), encode(PICTURE)
DRAWN = revealing(ART, traced(OTHER))
EMBEDDED = revealing(svg_image(FILE), svg_image(encode(OTHER)))

FOREVER = 'dur="1s" repeatCount="indefinite"'
ARC = '<circle class="a" cx="150" cy="100" r="70" fill="none" stroke="teal" stroke-width="9" stroke-dasharray="300 140">{}</circle>'  # noqa: E501
BARS = "".join(
    f'<rect x="146" y="20" width="8" height="40" transform="rotate({30 * at} 150 100)">'
    + smil("opacity", "1;0", f'begin="{at / 12 - 1}s" {FOREVER}')
    + "</rect>"
    for at in range(12)
)
ICONS = "".join(
    f'<symbol id="i{at}" viewBox="0 0 24 24"><path d="M2 12L12 {at % 9}l10 10v10H2z"/></symbol>'
    for at in range(300)
)
HARMLESS = {
    "SMIL spinner": ARC.format(moved("rotate", "0 150 100;360 150 100", FOREVER)),
    "CSS spinner": keyframes("to { transform: rotate(1turn) }") + ARC.format(""),
    "twelve bars": BARS,
    "empty script": GREY + "<script/><script> /* none */ </script>",
    "data block": GREY + '<script type="application/ld+json">{"a": 1}</script>',
    "Illustrator": '<switch><foreignObject requiredExtensions="http://ns.adobe.com/AdobeIllustrator'
    f'/10.0/" {FULL}><i:pgf xmlns:i="a"/></foreignObject>{GREY}</switch>',
    "draw.io": f"{GREY}<switch>"
    + label('<b style="color: light-dark(#000, #fff); background: #fff">Start</b><br/>here')
    + f"{svg_image(FILE)}</switch>",
    "Mermaid": "<style>@import url(fonts.css); #m .label span { color: #333 } #m :root { --f: a }"
    "@font-face { src: url(data:font/woff2;base64,AAAA) } p::before { content: 'a' }"
    f'@keyframes dash {{ to {{ stroke-dashoffset: 0 }} }}</style><g id="m">{GREY}'
    + f'<g class="label">{label("<span><p>Step</p></span><span/>")}</g>' * 200
    + "</g>",
}


def shows(seen, picture=PICTURE):
    return name_of(seen, picture, within=15) is not None


def frame_count(data):
    return len(list(read_frames(data, start_reading(data, GEOMETRY, False, 60_000))))


@pytest.mark.parametrize("kind", DRAWN)
@pytest.mark.parametrize("files", [DRAWN, EMBEDDED], ids=["drawn", "embedded"])
def test_what_can_come_into_sight_is_judged(files, kind):
    seen = views(files[kind], 32)
    assert shows(seen) and seen.coverage is Coverage.COMPLETE


@pytest.mark.parametrize("kind", HARMLESS)
def test_a_harmless_graphic_is_complete_in_one_frame(kind):
    data = svg(HARMLESS[kind])
    assert (views(data).coverage, frame_count(data)) == (Coverage.COMPLETE, 1)


@pytest.mark.parametrize("root", ['width="0" height="0"', 'style="display: none"'])
def test_a_sheet_of_icons_is_complete_and_a_picture_among_them_is_judged(root):
    def sheet(symbols):
        return svg(symbols).replace(FULL.encode(), root.encode(), 1)

    assert views(sheet("")).coverage is views(sheet(ICONS)).coverage is Coverage.COMPLETE
    assert frame_count(sheet(ICONS)) == 2
    assert shows(views(sheet(f'{ICONS}<symbol id="a" viewBox="0 0 300 200">{ART}</symbol>')))


def test_what_a_nested_drawing_reveals_is_judged():
    assert shows(views(svg(svg_image(DRAWN["fades in"]) + '<circle r="9"/>')))


def test_a_few_shapes_that_a_cover_reveals_are_judged():
    face = '<circle cx="150" cy="100" r="80"/><circle cx="120" cy="80" r="20" fill="red"/>'
    shown = Image.fromarray(views(svg(GREY + face)).pictures[0])
    cover = f'<rect {FULL} fill="grey">{smil("x", "0;300")}</rect>'
    assert shows(views(svg(GREY + face + cover)), shown)


def test_every_outline_that_a_path_takes_is_judged():
    def stripes(step):
        return "".join(f"M{x} 0h{step // 2}v200h-{step // 2}z" for x in range(0, 300, step)) * 9

    outlines = [stripes(100)] * 12
    outlines[7] = stripes(30)
    shown = Image.fromarray(views(svg(f'{GREY}<path d="{outlines[7]}"/>')).pictures[0])
    assert shows(views(svg(f"{GREY}<path>{smil('d', ';'.join(outlines))}</path>")), shown)


def test_a_picture_that_an_animation_swaps_in_is_judged():
    swap = f'><set attributeName="href" to="{data_url(FILE)}" begin="1s"/></image>'
    assert shows(views(svg(svg_image(encode(OTHER)).replace("/>", swap))))


@pytest.mark.parametrize(
    "body",
    [
        label(f'<img src="{data_url(FILE)}"/>'),
        label(f'<video poster="{data_url(FILE)}"/>'),
        label(f'<p style="background: url({data_url(FILE)})">a</p>'),
        f"<style>p::before {{ content: \\75rl('{data_url(FILE)}') }}</style>" + label("<p>a</p>"),
        f"<style>svg {{ background: url({data_url(FILE)}) }}</style>",
        label(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 300 200">{ART}</svg>'),
        f'<g display="none">{ART}</g><script>show()</script>',
        f'<g opacity="0" onclick="show()">{ART}</g>',
        svg_image(FILE, 'x="900"') + "<script>move()</script>",
    ],
    ids=range(9),
)
def test_pictures_in_html_or_beside_a_script_are_judged_but_incomplete(body):
    seen = views(svg(GREY + body))
    assert shows(seen) and seen.coverage is Coverage.INCOMPLETE


@pytest.mark.parametrize(
    "body",
    [
        label("<canvas/>"),
        label('<iframe src="a.html"/>'),
        label("".join(f'<b style="background: #{at:03x}">.</b>' for at in range(100))),
        label("<table><tr>" + "<td/>" * 200 + "</tr></table>"),
        label(f'<p style="box-shadow: {"1px 1px red, " * 100} 0 0">a</p>'),
        '<script href="a.js"/>',
        '<a href=" java&#10;script:draw()"/>',
        '<style>@import "data:text/css,a";</style>',
        f"<style>g {{ &amp; g {{ opacity: 1 }} }}</style>{ART}",
        "".join(f'<symbol id="s{at}">{traced(blotches(at), 6)}</symbol>' for at in range(34)),
        f'<g transform="translate(90000)"><g>{moved("translate", "0;-200000")}{ART}</g></g>',
        svg_image(b"no picture"),
    ],
    ids=range(12),
)
def test_what_cannot_be_rendered_makes_it_incomplete(body):
    assert views(svg(GREY + body), 32).coverage is Coverage.INCOMPLETE


def test_a_costly_later_state_makes_it_incomplete_and_keeps_the_first():
    noise = '<filter id="f"><feTurbulence baseFrequency=".1" numOctaves="1000000"/></filter>'
    later = f'<rect {FULL}><set attributeName="filter" to="url(#f)"/></rect>'
    seen = views(svg(noise + later + svg_image(FILE)))
    assert shows(seen) and seen.coverage is Coverage.INCOMPLETE


def test_a_costly_selector_is_stopped():
    data = svg(f"<style>a {'g ' * 30} {{ fill: red }}</style>{'<g>' * 99}{'</g>' * 99}")
    with pytest.raises(ImageError) as caught:
        views(data)
    assert caught.value.reason == "too_much_work"
