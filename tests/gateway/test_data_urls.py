"""Pictures inside text: the scanner alone, and then the gateway."""

import base64
import gzip
import html
import json
import random
import re
import zlib
from urllib.parse import quote, quote_plus, unquote_plus
from urllib.request import urlopen
from xml.etree import ElementTree

import brotli
import pytest
import zstandard
from PIL import Image

from gateway.traffic import (
    CODINGS,
    FORM,
    data_url,
    encoded,
    form,
    is_placeholder,
    passed,
    reason,
    size_of,
    svg_of,
)
from tilegate.imaging import display_size
from tilegate_benchmarks.icap_client import chunks, head
from tilegate_benchmarks.sample_page import sample_page
from tilegate_gateway.icap.texts import HELD_TEXT_BYTES
from tilegate_gateway.text.scanner import Embedded, Scanner

HTML = {"Content-Type": "text/html"}


def swapping(**escapes):
    """Writes each named character as given, inside double quotes, and reads that back."""
    signs = {"slash": "/", "equals": "=", "plus": "+", "comma": ",", "colon": ":"}

    def write(url):
        return f'"{url.translate({ord(signs[name]): text for name, text in escapes.items()})}"'

    def read(text):
        for name, escape in escapes.items():
            text = text.replace(escape, signs[name])
        return text[1:-1]

    return write, read


def as_json(text):
    return json.dumps(text).replace("/", "\\/").replace("=", "\\u003d")


def wrapped(gap):
    def write(url):
        start, comma, payload = url.partition(",")
        lines = re.findall(".{1,76}", payload) if "base64" in start else [payload]
        return f'"{start}{comma}{gap.join(lines)}"'

    return write, lambda text: text[1:-1].replace(gap, "")


QUOTINGS = {
    "attribute": swapping(),
    "unquoted": (lambda url: f"src={url} alt=x", lambda text: text[4:-6]),
    "srcset": (lambda url: f'"{url} 2x, a.png 3x"', lambda text: text[1:-14]),
    "prose": (lambda url: f"{url}\nand so on\n", lambda text: text[:-11]),
    "css": (lambda url: f"url({url})", lambda text: text[4:-1]),
    "css escapes": swapping(slash="\\2f ", equals="\\3d "),
    "script": swapping(slash="\\x2f", equals="\\x3d", comma="\\x2C", colon="\\x3a"),
    "unicode": swapping(slash="\\u002F", equals="\\u003d", plus="\\u002b"),
    "entities": swapping(slash="&#x2F;", equals="&#61;", plus="&plus;", colon="&colon;"),
    "json": (as_json, json.loads),
    "json in json": (lambda url: as_json(as_json(url)), lambda text: json.loads(json.loads(text))),
    "json in html": (lambda url: html.escape(as_json(url)), lambda t: json.loads(html.unescape(t))),
    "form": (lambda url: f"a={quote_plus(url)}&b=1", lambda text: unquote_plus(text[2:-4])),
    "lines": wrapped("\r\n    "),
    "escaped lines": wrapped("\\n"),
    "entity lines": wrapped("&#10;"),
}


def scanned(text, step=None):
    scanner, step, segments = Scanner(), step or len(text), []
    for at in range(0, len(text), step):
        scanner.add(text[at : at + step])
        segments += scanner.split()
    segments += scanner.split(is_last=True)
    assert b"".join(getattr(each, "raw", each) for each in segments) == text
    return [each for each in segments if isinstance(each, Embedded)]


def opened(url):
    with urlopen(url) as file:
        return file.read()


@pytest.fixture(scope="module")
def thumbnail(samples):
    return encoded(Image.open(samples["chelsea"]).resize((90, 60)))


@pytest.mark.parametrize("quoting", QUOTINGS)
def test_a_picture_is_found_however_it_is_written_and_split(thumbnail, quoting):
    drawing = svg_of(thumbnail)
    urls = [(data_url(thumbnail + end).decode(), thumbnail + end) for end in (b"", b"1", b"12")]
    urls += [(data_url(drawing, b"").decode().replace("base64", "BASE64"), drawing)]
    urls += [(f"DATA:image/svg+xml;charset=utf-8,{quote(drawing)}", drawing)]
    urls += [(f"data:,{quote(thumbnail, safe='')}", thumbnail)]
    for url, picture in urls[: 4 if quoting in ("css escapes", "entities") else None]:
        text = f"<p>{QUOTINGS[quoting][0](url)}<p>".encode()
        for step in (None, 1, 7, 500):
            assert [each.picture for each in scanned(text, step)] == [picture], (url[:40], step)


@pytest.mark.parametrize("quoting", QUOTINGS)
def test_only_the_cat_is_replaced_and_the_length_stays(icap, thumbnail, coffee, quoting):
    write, read = QUOTINGS[quoting]
    before, after = f"<p>é{write(data_url(coffee).decode())}<hr>", "<hr>the end"
    drawing = svg_of(thumbnail)
    urls = [data_url(thumbnail + end).decode() for end in (b"", b"1", b"12")]
    urls += [data_url(drawing, b"image/svg+xml").decode(), f"data:image/svg+xml,{quote(drawing)}"]
    for url in urls[: 4 if quoting == "css escapes" else None]:
        page = (before + write(url) + after).encode()
        answer = icap.respmod(page, HTML)
        text = answer.body.decode()
        assert text.startswith(before) and text.endswith(after) and len(answer.body) == len(page)
        replacement = opened(read(text[len(before) : -len(after)]))
        assert display_size(replacement) == size_of(thumbnail)
        if "svg" in url[:20]:
            assert b"<image" not in replacement and ElementTree.fromstring(replacement).attrib
        else:
            assert is_placeholder(replacement)


def test_an_svg_that_is_hardly_encoded_ends_at_its_own_quote(thumbnail):
    drawing = svg_of(thumbnail).decode().replace("><image", ' fill="rgb(0, 0, 0)"><image')
    url = f"data:image/svg+xml;utf8,{drawing}"
    for text in (f"url('{url}')", as_json(url), f'<img src="{html.escape(url)}">', f"`{url}#a`"):
        assert [each.picture.decode() for each in scanned(text.encode(), 50)] == [drawing]


def test_a_picture_inside_a_piece_of_an_svg_is_found(thumbnail):
    script = b"'data:image/svg+xml,%b' + rest" % svg_of(thumbnail).removesuffix(b"</svg>")
    assert [each.picture for each in scanned(script)] == [thumbnail]


def test_a_line_of_a_stream_is_not_held(thumbnail):
    for end in (b"", b"1", b"12"):
        scanner = Scanner(has_lines=True)
        scanner.add(data_url(thumbnail + end) + b"\n")
        assert scanner.split()[-1] == b"\n"
    scanner = Scanner()
    scanner.add(b"url(data:font/woff2;base64," + base64.b64encode(b"wOF2" + bytes(900)))
    assert scanner.split() and scanner.held_bytes == 0


def test_no_jumble_of_near_misses_loses_a_byte():
    words = [b"data:", b"image/png", b";base64,", b",", b"%3Csvg ", b"svg>", b"\\", b"x3d", b"&#"]
    words += [
        b"/9j/",
        b"iVBORw0KGgo",
        b"A" * 300,
        b'"',
        b"(",
        b")",
        b" ",
        b"\n",
        b"=",
        b"%",
        b"\xff",
    ]
    rng = random.Random(0)
    for _ in range(300):
        scanned(b"".join(rng.choices(words, k=60)), rng.randint(1, 200))


@pytest.mark.parametrize("coding", CODINGS)
def test_a_page_with_nothing_withheld_arrives_as_it_was_sent(icap, coffee, coding):
    png = encoded(Image.new("RGB", (200, 200)), "PNG")
    fragments = b'a="%b"+b;c="%b"+d;' % (data_url(png[:9]), data_url(png[:42]))
    fragments += b"""e='data:image/svg+xml,<svg width="'+f+'"></svg>';"""
    body = CODINGS[coding](sample_page(200_000) + fragments + b'"%b"' % data_url(coffee))
    headers = {**HTML, "Content-Encoding": coding, "ETag": '"1"'}
    answer = icap.respmod(body, headers)
    assert answer.body == body
    assert answer.http_head == head("HTTP/1.1 200 OK", {"Content-Length": len(body), **headers})


@pytest.mark.parametrize("coding", CODINGS)
def test_a_changed_page_keeps_its_policies_and_is_not_cached(icap, cat, coding):
    headers = {**HTML, "Content-Encoding": coding, "ETag": '"1"', "Content-Security-Policy": "a"}
    answer = icap.respmod(CODINGS[coding](b'"%b"' % data_url(cat)), headers)
    assert is_placeholder(opened(json.loads(answer.body)))
    assert answer.http_headers == {
        "content-type": "text/html",
        "content-security-policy": "a",
        "content-length": str(len(answer.body)),
        "cache-control": "no-store",
        "x-tilegate": "block; reason=restricted",
    }


@pytest.mark.parametrize(
    ("coding", "decompress"),
    [
        ("utf-8", bytes),
        ("gzip", gzip.decompress),
        ("deflate", zlib.decompress),
        ("br", brotli.decompress),
        ("zstd", lambda data: zstandard.ZstdDecompressor().decompressobj().decompress(data)),
    ],
)
def test_a_long_page_streams_in_its_own_coding(icap, cat, coding, decompress):
    start = b"<p>A long page. " * (HELD_TEXT_BYTES // 14)
    page = start + b'"%b"' % data_url(cat)
    answer = icap.respmod(
        CODINGS[coding](page), {**HTML, "Content-Encoding": coding, "ETag": '"1"'}
    )
    text = decompress(answer.body)
    assert text.startswith(start) and is_placeholder(opened(json.loads(text[len(start) :])))
    expected = (str(len(text)), '"1"') if coding == "utf-8" else (None, 'W/"1"')
    assert (answer.http_headers.get("content-length"), answer.http_headers["etag"]) == expected


def test_a_text_download_is_refused_or_broken_off_but_never_changed(icap, cat, coffee):
    saved = {"Content-Type": "application/json", "Content-Disposition": "attachment"}
    harmless, bad = (b'["%b"]' % data_url(picture) for picture in (coffee, cat))
    assert passed(icap.respmod(harmless, saved), harmless)
    assert icap.respmod(bad, saved).http_status == 403
    assert icap.respmod(bad, {"Content-Type": "application/octet-stream"}).http_status == 403
    by_script = icap.respmod(bad, saved, request_headers={"Sec-Fetch-Mode": "cors"})
    assert is_placeholder(opened(json.loads(by_script.body)[0]))

    http = head("HTTP/1.1 200 OK", saved)
    start = head("RESPMOD /respmod ICAP/1.0", {"Encapsulated": f"res-hdr=0, res-body={len(http)}"})
    icap.socket.sendall(start + http + chunks(bad[:9000]).removesuffix(b"0\r\n\r\n"))
    received = b""
    while b"base64," not in received:
        received += icap.socket.recv(4096)
    icap.socket.sendall(chunks(bad[9000:]))
    received += b"".join(iter(lambda: icap.socket.recv(4096), b""))
    assert received.endswith(b"base64,\r\n")


def test_an_upload_with_a_cat_in_its_text_is_refused(icap, cat, coffee):
    for picture in (cat, coffee):
        url = data_url(picture)
        for body, headers in [
            (url, {}),
            (as_json(url.decode()).encode(), {"Content-Type": "application/json"}),
            (gzip.compress(url), {"Content-Type": "text/plain", "Content-Encoding": "gzip"}),
            (
                f"a={quote_plus(url)}".encode(),
                {"Content-Type": "application/x-www-form-urlencoded"},
            ),
            (form(("", "", b"words"), ("", "", url)), FORM),
        ]:
            answer = icap.reqmod(body, headers)
            assert passed(answer, body) if picture == coffee else reason(answer) == "restricted"
