"""Resumed and ranged downloads pass, and no set of ranges adds up to an unjudged image."""

import gzip
import itertools

import pytest
from PIL import Image

from gateway.traffic import data_url, encoded, not_an_image, passed, ranges_of, reason, svg_of

JPEG = {"Content-Type": "image/jpeg"}
BINARY = {"Content-Type": "application/octet-stream"}
_NUMBERS = itertools.count()


def new_url():
    return f"http://example.com/{next(_NUMBERS)}"


def gets(icap, url, data, headers, *spans):
    """Whether the ranges arrive. If not, they must be refused visibly."""
    body, headers = ranges_of(data, headers, *spans)
    answer = icap.respmod(body, headers, status="206 Partial Content", url=url, preview=None)
    assert passed(answer, body) or answer.http_status == 403
    return passed(answer, body)


@pytest.mark.parametrize("declared", ["application/zip", "video/mp4", "image/vnd.djvu", "text/csv"])
def test_any_range_of_what_is_no_image_passes(icap, declared):
    data, headers = not_an_image(90_000), {"Content-Type": declared}
    for spans in [[(100, 89_999)], [(0, 0)], [(89_990, 89_999)], [(0, 9), (10, 99), (500, 599)]]:
        assert gets(icap, new_url(), data, headers, *spans)
    url = new_url()
    assert gets(icap, url, data, headers, (0, 0)) and gets(icap, url, data, headers, (1, 89_999))


def test_a_film_may_be_probed_and_then_fetched(icap):
    film, url = b"\0\0\0\x18ftypmp42\0\0\0\0isommp42" + not_an_image(9000), new_url()
    for span in [(0, 1), (0, 31), (0, 4999), (2, 4999), (5000, 9000)]:
        assert gets(icap, url, film, {"Content-Type": "video/mp4"}, span)


@pytest.mark.parametrize(
    "declared", ["image/jpeg", "application/octet-stream", "video/mp4", "text/xml"]
)
def test_no_order_of_ranges_adds_up_to_an_image(icap, cat, samples, declared):
    small = Image.open(samples["chelsea"]).resize((90, 60))
    files = [(encoded(small, kind), {}) for kind in ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP")]
    files += [(b"<!--" + b" " * 300 + b"-->" + svg_of(cat), {})]
    files += [(gzip.compress(cat), {"Content-Encoding": "gzip"})]
    for (data, coding), cuts in itertools.product(files, [[1], [16], [17], [200], range(1, 20)]):
        headers = {"Content-Type": declared, **coding}
        spans = [(first, end - 1) for first, end in itertools.pairwise([0, *cuts, len(data)])]
        # Each piece has a URL of its own, so that the gateway's memory does not help.
        assert not all(gets(icap, new_url(), data, headers, span) for span in spans)
        assert not gets(icap, new_url(), data, headers, *reversed(spans))


def test_a_probe_of_an_image_passes_and_its_other_pieces_do_not(icap, cat):
    url = new_url()
    assert gets(icap, url, cat, JPEG, (0, 0))
    assert not gets(icap, url, cat, JPEG, (5000, len(cat) - 1))


@pytest.mark.parametrize("first_seen", ["whole", "start"])
def test_no_later_piece_passes_of_a_file_known_to_be_withheld(icap, cat, first_seen):
    url = new_url()
    if first_seen == "whole":
        icap.respmod(cat, {**BINARY, "ETag": '"1"'}, url=f"{url}?signature=1")
    else:
        assert not gets(icap, url, cat, BINARY, (0, 99))
    assert not gets(icap, f"{url}?signature=2", cat, BINARY, (5000, len(cat) - 1))
    assert not gets(icap, url, cat, BINARY, (200, 299), (5000, 5999))


def test_every_piece_passes_of_an_image_that_was_allowed(icap, coffee):
    url, end = new_url(), len(coffee) - 1
    validators = {"ETag": '"1"', "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
    assert not gets(icap, url, coffee, JPEG, (100, end))
    assert passed(icap.respmod(coffee, {**JPEG, **validators}, url=url), coffee)
    for spans in [[(0, 99)], [(1, end)], [(end - 9, end)], [(0, 4999), (9000, 9009)]]:
        assert gets(icap, url, coffee, JPEG, *spans)
    assert gets(icap, f"{url}?renewed", coffee, JPEG, (100, end))
    assert gets(icap, f"{url}?renewed", coffee, {**JPEG, "ETag": '"1"'}, (100, 109))
    assert not gets(icap, url, coffee, {**JPEG, "ETag": '"2"'}, (100, end))


def test_an_allowed_image_does_not_vouch_for_another_of_its_size(icap, cat, coffee):
    url, size = new_url(), max(len(cat), len(coffee))
    icap.respmod(coffee.ljust(size), JPEG, url=url)
    assert not gets(icap, f"{url}?other", cat.ljust(size), JPEG, (100, 109))
    for span in [(100, size - 1), (0, 9999)]:
        assert not gets(icap, url, cat.ljust(size), JPEG, span)


def test_a_range_of_a_whole_image_is_judged(icap, cat, coffee):
    body, headers = ranges_of(cat, JPEG, (0, len(cat) - 1))
    replacement = icap.respmod(body, headers, status="206 Partial Content")
    assert (replacement.http_status, reason(replacement)) == (200, "restricted")
    assert "content-range" not in replacement.http_headers
    assert gets(icap, new_url(), coffee, JPEG, (0, len(coffee) - 1))


def test_a_piece_of_text_is_scanned_and_never_changed(icap, cat):
    page, url = b"<p>" + b"words " * 100 + b'<img src="%b"><p>' % data_url(cat), new_url()
    html = {"Content-Type": "text/html"}
    assert gets(icap, url, page, html, (0, 299)) and gets(icap, url, page, html, (300, 499))
    assert not gets(icap, url, page, html, (500, len(page) - 1))
    assert not gets(icap, url, page, html, (page.index(b",") + 1, len(page) - 1))
