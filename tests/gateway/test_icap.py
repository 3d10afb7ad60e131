import gzip
import hashlib
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from gateway.traffic import (
    CODINGS,
    FORM,
    IcapClient,
    encoded,
    form,
    is_placeholder,
    not_an_image,
    passed,
    reason,
    size_of,
    svg_of,
)
from tilegate_benchmarks.icap_client import chunks, head
from tilegate_gateway.content import media_type
from tilegate_gateway.icap.parts import HELD_FORM_BYTES

JPEG = {"Content-Type": "image/jpeg"}
MODES = pytest.mark.parametrize(
    "mode",
    [{}, {"preview": None}, {"preview": 0}, {"allow_204": True}, {"preview": 10**6}],
    ids=str,
)


@pytest.mark.parametrize("service", ["respmod", "reqmod"])
def test_options_describe_each_service(icap, service):
    answer = icap.options(service)
    assert (answer.status, answer.headers["methods"]) == (200, service.upper())
    assert (answer.headers["allow"], answer.headers["preview"]) == ("204", "4096")
    assert len(answer.headers["istag"].strip('"')) <= 32


def test_an_unknown_service_and_a_wrong_method_are_refused(gateway, icap):
    assert icap.options("antivirus").status == 404
    with IcapClient(gateway.icap_port) as other:
        other.socket.sendall(head("REQMOD /respmod ICAP/1.0", {"Encapsulated": "null-body=0"}))
        assert other.read().status == 405


@MODES
def test_one_connection_carries_every_kind_of_answer(icap, cat, coffee, mode):
    for body in (coffee, not_an_image(300_000), b"short", b""):
        replacement = icap.respmod(cat, JPEG, **mode)
        assert is_placeholder(replacement.body) and size_of(replacement.body) == size_of(cat)
        assert passed(icap.respmod(body, **mode), body)
        assert icap.reqmod(cat, **mode).http_status == 403
        assert passed(icap.reqmod(body, **mode), body)
        assert passed(icap.respmod(None, JPEG, status="304 Not Modified", **mode), b"")
        assert passed(icap.reqmod(None, method="PROPFIND", **mode), b"")


def test_204_is_sent_only_where_the_client_allows_it(icap, coffee):
    echo = icap.respmod(coffee, {"ETag": '"é"'})
    assert (echo.status, echo.body) == (200, coffee)
    assert echo.http_head == head("HTTP/1.1 200 OK", {"Content-Length": len(coffee), "ETag": '"é"'})
    assert icap.respmod(coffee, allow_204=True).status == 204


@pytest.mark.parametrize("coding", ["utf-8", "gzip", "br"])
def test_what_is_neither_image_nor_text_is_let_go_at_its_preview(icap, coding):
    headers = {"Content-Type": "application/zip", "Content-Encoding": coding}
    answer = icap.respmod(CODINGS[coding](not_an_image(100_000)), headers)
    assert (answer.status, answer.continued) == (204, False)


def test_without_a_preview_the_echo_begins_before_the_body_ends(icap):
    start = head("RESPMOD /respmod ICAP/1.0", {"Encapsulated": "res-body=0"})
    icap.socket.sendall(start + chunks(b"x" * 100).removesuffix(b"0\r\n\r\n"))
    received = b""
    while b"x" * 100 not in received:
        more = icap.socket.recv(4096)
        assert more
        received += more


@pytest.mark.parametrize("declared", ["image/png", "text/html", "application/octet-stream"])
@pytest.mark.parametrize("coding", CODINGS)
def test_images_are_found_by_content_under_any_coding(icap, cat, coffee, coding, declared):
    headers = {"Content-Type": declared, "Content-Encoding": coding}
    replacement = icap.respmod(CODINGS[coding](cat), headers)
    assert reason(replacement) == "restricted" and size_of(replacement.body) == size_of(cat)
    assert "content-encoding" not in replacement.http_headers
    harmless = CODINGS[coding](coffee)
    assert icap.respmod(harmless, headers).body == harmless


def test_an_svg_is_judged_but_a_page_that_begins_with_one_is_not(icap):
    markup = b"<!--" + b" " * 500 + b'--><svg xmlns="http://www.w3.org/2000/svg"><p>unclosed'
    assert icap.respmod(markup, {"Content-Type": "text/html"}).status == 204
    assert reason(icap.respmod(markup, {"Content-Type": "text/xml"})) == "damaged"


@pytest.mark.parametrize("preview", [None, 4096])
def test_an_svg_is_found_behind_a_long_prolog(icap, cat, preview):
    xml = {"Content-Type": "text/xml"}
    for length, coding in [(5_000, "utf-8"), (5_000, "gzip"), (300_000, "br")]:
        comment = b"<?xml version='1.0'?><!--" + not_an_image(length // 2).hex().encode() + b"-->"
        headers = {**xml, "Content-Encoding": coding}
        drawing, feed = (CODINGS[coding](comment + root) for root in (svg_of(cat), b"<feed/>"))
        assert reason(icap.respmod(drawing, headers, preview=preview)) == "restricted"
        assert passed(icap.respmod(feed, headers, preview=preview), feed)
    endless = b"<!--" + b" " * 2**20 + b"-->" + svg_of(cat)
    assert reason(icap.respmod(endless, xml, preview=preview)) == "not_an_image"


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("text/html; charset=utf-8, image/svg+xml", "image/svg+xml"),
        ("IMAGE/SVG+XML ; a=b, */*, nonsense, ", "image/svg+xml"),
        ('image/svg+xml; a="b\\", text/html"', "image/svg+xml"),
        ('text/html;a="b, c", text/xml', "text/xml"),
        ("text/ html", ""),
    ],
)
def test_the_last_valid_type_counts(header, expected):
    assert media_type(header) == expected


def test_a_repeated_content_type_hides_no_svg(icap, cat):
    headers = {"Content-Type": "text/html; charset=utf-8", "content-type": "image/svg+xml"}
    assert size_of(icap.respmod(svg_of(cat), headers).body) == size_of(cat)


@pytest.mark.parametrize(
    ("declared", "start"),
    [
        ("image/vnd.dxf", b"  0\nSECTION\n  2\nHEADER\n"),
        ("image/vnd.djvu", b"AT&TFORM\0\0\1\0DJVU"),
        ("image/vnd.adobe.photoshop", b"8BPS\0\1"),
        ("image/ktx2", b"\xabKTX 20\xbb\r\n\x1a\n"),
        ("image/jpeg", b"<html>Not found"),
        ("image/x-canon-cr2", b"II*\0\x10\0\0\0CR\2\0"),
        ("application/octet-stream", b"II*\0 is no TIFF"),
        ("application/octet-stream", b"\0\0\1\0\1\0 is no icon"),
    ],
)
def test_what_no_browser_shows_passes_both_ways(icap, declared, start):
    body, headers = start + b" and more" * 2000, {"Content-Type": declared}
    assert passed(icap.respmod(body, headers), body) and passed(icap.reqmod(body, headers), body)


def test_a_withheld_download_is_refused_and_not_swapped(icap, cat, samples):
    tiff = encoded(Image.open(samples["chelsea"]), "TIFF")
    link, img = {"Accept": "text/html,*/*"}, {"Accept": "image/avif,image/webp,*/*"}
    for body, headers, asked in [
        (cat, {**JPEG, "Content-Disposition": "Attachment; filename=pet.jpg"}, {}),
        (cat, {"Content-Type": "application/octet-stream"}, link),
        (cat, JPEG, {"Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "empty"}),
        (cat, JPEG, {"User-Agent": "Mozilla/5.0 Chrome/150.0"}),
        (tiff, {"Content-Type": "image/tiff"}, {}),
    ]:
        assert icap.respmod(body, headers, request_headers=asked).http_status == 403
        assert is_placeholder(icap.respmod(body, headers, request_headers=img).body)
    assert is_placeholder(icap.respmod(cat, JPEG, request_headers=link).body)
    raw_photo = {"Content-Type": "image/x-nikon-nef"}
    assert is_placeholder(icap.respmod(tiff, raw_photo, request_headers=img).body)


def test_a_stand_in_has_its_own_headers_and_the_size_that_is_shown(icap, samples):
    exif = Image.Exif()
    exif[274] = 6
    upright = Image.open(samples["chelsea"])
    turned = encoded(upright.transpose(Image.Transpose.ROTATE_90), exif=exif)
    original = {
        **JPEG,
        "ETag": '"1"',
        "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT",
        "Cache-Control": "max-age=31536000",
        "Access-Control-Allow-Origin": "*",
        "Cross-Origin-Resource-Policy": "cross-origin",
    }
    answer = icap.respmod(turned, original)
    assert size_of(answer.body) == upright.size
    assert answer.http_headers == {
        "content-type": "image/png",
        "content-length": str(len(answer.body)),
        "cache-control": "no-store",
        "x-tilegate": "block; reason=restricted",
        "access-control-allow-origin": "*",
        "cross-origin-resource-policy": "cross-origin",
    }


def test_what_cannot_be_judged_is_withheld(icap, coffee):
    vast = bytearray(encoded(Image.new("L", (64, 64)), "BMP"))
    vast[18:26] = (50_000).to_bytes(4, "little") * 2
    replacement = icap.respmod(bytes(vast))
    assert reason(replacement) == "too_many_pixels" and b'width="50000"' in replacement.body
    assert reason(icap.respmod(b"\x89PNG\r\n\x1a\n" + bytes(99))) == "damaged"
    assert reason(icap.respmod(b"\xffDCB", {**JPEG, "Content-Encoding": "dcb"})) == "bad_encoding"
    assert reason(icap.respmod(b"<drawing/>", {"Content-Type": "image/svg+xml"})) == "not_an_image"
    assert reason(icap.respmod(b"\0\0\1\0\0\1" + bytes(9000), JPEG)) == "not_an_image"
    assert reason(icap.respmod(coffee, {"Content-Encoding": "gzip"})) == "bad_encoding"
    movie = {"Content-Type": "multipart/x-mixed-replace; boundary=frontier"}
    assert reason(icap.respmod(form(("1", "image/jpeg", coffee)), movie)) == "stream"


def test_each_awkward_file_gets_what_its_folder_says(icap, test_data):
    paths = [path for path in test_data.glob("awkward/*/*") if path.stat().st_size]
    for path in paths:
        answer = icap.respmod(path.read_bytes(), JPEG, preview=None)
        action = answer.http_headers.get("x-tilegate", "allow").partition(";")[0]
        is_page = path.read_bytes().lstrip().lower().startswith((b"<!doctype html", b"<html"))
        assert action == ("allow" if is_page else path.parent.name), path.name
    assert len(paths) > 20


@MODES
def test_a_form_is_refused_for_any_part_that_is_blocked(icap, cat, coffee, mode):
    others = [("a.jpg", "image/jpeg", coffee), ("b.zip", "application/zip", not_an_image(10**6))]
    harmless = form(*others, ("", "application/octet-stream", b""))
    assert passed(icap.reqmod(harmless, FORM, **mode), harmless)
    refused = icap.reqmod(form(*others, ("notes.txt", "text/plain", cat)), FORM, **mode)
    assert refused.http_status == 403 and b"Upload refused" in refused.body
    assert int(refused.http_headers["content-length"]) == len(refused.body)


def test_a_form_that_hides_its_parts_is_refused(icap, cat):
    body = form(("a", "image/jpeg", cat))
    zipped = icap.reqmod(gzip.compress(body), {**FORM, "Content-Encoding": "gzip"})
    assert reason(zipped) == "restricted"
    assert reason(icap.reqmod(body[:-20], FORM)) == "bad_multipart"
    assert reason(icap.reqmod(cat, FORM)) == "bad_multipart"
    assert reason(icap.reqmod(body, {"Content-Type": "multipart/form-data"})) == "bad_multipart"
    nested = form(("a", "multipart/mixed; boundary=inner", body.replace(b"frontier", b"inner")))
    assert reason(icap.reqmod(nested, FORM)) == "bad_multipart"


def test_a_long_form_streams_and_is_broken_off_before_a_blocked_image(icap, cat, coffee):
    film = ("film.mp4", "video/mp4", not_an_image(HELD_FORM_BYTES + 10**6))
    harmless = form(film, ("a.jpg", "image/jpeg", coffee))
    assert icap.reqmod(harmless, FORM).body == harmless

    body = form(film, ("a.jpg", "image/jpeg", cat))
    assert icap.reqmod(body, FORM, allow_204=True).http_status == 403
    http = head("POST /upload HTTP/1.1", FORM)
    start = head("REQMOD /reqmod ICAP/1.0", {"Encapsulated": f"req-hdr=0, req-body={len(http)}"})
    small_chunks = b"".join(
        chunks(body[at : at + 5000]).removesuffix(b"0\r\n\r\n") for at in range(0, len(body), 5000)
    )
    with ThreadPoolExecutor(1) as sender:
        sender.submit(icap.socket.sendall, start + http + small_chunks + chunks(b""))
        echoed = b"".join(iter(lambda: icap.socket.recv(2**20), b""))
    assert len(echoed) > HELD_FORM_BYTES
    assert cat[:16] not in echoed and not echoed.endswith(b"\r\n0\r\n\r\n")


def test_a_decision_is_one_line_without_the_url_and_a_repeat_comes_from_the_cache(
    gateway, icap, cat
):
    image, before = cat + b"logged", len(gateway.decisions())
    for body in (image, b"no image", image):
        icap.respmod(body, url="http://example.com/private")
    first, second = gateway.decisions()[before:]
    assert (first["cached"], second["cached"]) == (False, True)
    assert (first["via"], first["action"], first["result"]) == ("respmod", "block", "withheld")
    assert first["sha256"] == hashlib.sha256(image).hexdigest()
    assert "private" not in str(first) and len(str(first)) < 500


def test_200_connections_at_once_each_get_their_own_answer(gateway, cat, coffee):
    rng = np.random.default_rng(0)
    bodies = [cat + b"1", cat + b"2", coffee + b"1", coffee + b"2"] * 25
    bodies += [b"PK\3\4" + rng.bytes(20_000) for _ in range(100)]
    clients = [IcapClient(gateway.icap_port) for _ in bodies]

    def ask(client, body):
        with client:
            return client.respmod(body, preview=None).body

    with ThreadPoolExecutor(len(bodies)) as pool:
        for body, answer in zip(bodies, pool.map(ask, clients, bodies), strict=True):
            if body.startswith(cat):
                assert Image.open(io.BytesIO(answer)).size == size_of(cat) and answer != body
            else:
                assert answer == body
