"""The gateway behind other people's programs: c-icap's client, Squid and Chromium."""

import gzip
import http.client
import io
import socket
import zlib
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue

import numpy as np
import pytest
from PIL import Image

from gateway.traffic import (
    FORM,
    c_icap,
    call,
    data_url,
    encoded,
    form,
    is_placeholder,
    not_an_image,
    running_squid,
    size_of,
)
from tilegate_benchmarks.icap_client import head
from tilegate_gateway.icap.parts import HELD_FORM_BYTES


@pytest.fixture(scope="module")
def squid(gateway):
    with running_squid(gateway) as port:
        yield port


@pytest.fixture(scope="module")
def archive():
    return not_an_image(50_000_000)


@pytest.mark.parametrize("options", [["-no204"], ["-no204", "-nopreview"], []], ids=str)
def test_c_icap_gets_a_placeholder_for_a_cat_and_a_refusal_for_its_upload(
    gateway, tmp_path, cat, options
):
    _, body = c_icap(gateway, tmp_path, cat, *options)
    assert is_placeholder(body) and size_of(body) == size_of(cat)
    upload = ["-req", "http://example.com/", "-method", "POST", *options]
    said, body = c_icap(gateway, tmp_path, cat, *upload)
    assert "403 Forbidden" in said and b"Upload refused" in body


def test_c_icap_gets_everything_else_back_unchanged(gateway, tmp_path, samples, archive):
    photos = [samples[name].read_bytes() for name in ("coffee", "astronaut", "rocket")]
    for body in [*photos, archive]:
        assert c_icap(gateway, tmp_path, body, "-no204", "-nopreview")[1] == body
        assert "ICAP/1.0 204" in c_icap(gateway, tmp_path, body)[0]


def test_squid_replaces_a_cat(squid, origin, cat):
    zipped = origin.offer(gzip.compress(cat), "text/plain", Content_Encoding="gzip")
    for url in (origin.offer(cat, "image/jpeg", ETag='"1"'), zipped):
        response = call(squid, "GET", url)
        assert response.status == 200 and is_placeholder(response.data)
        assert size_of(response.data) == size_of(cat)
        assert (response.headers["Cache-Control"], response.headers["ETag"]) == ("no-store", None)


def test_squid_brings_everything_else_unchanged(squid, origin, samples, archive):
    for name in ("coffee", "astronaut", "rocket"):
        photo = samples[name].read_bytes()
        assert call(squid, "GET", origin.offer(photo, "image/png")).data == photo
    assert call(squid, "GET", origin.offer(archive, "application/zip")).data == archive


def test_a_2_mb_photo_from_a_fast_origin_does_not_stall(squid, origin, samples):
    pixels = np.asarray(Image.open(samples["coffee"]).resize((2400, 1600)), np.int16)
    grain = np.random.default_rng(0).integers(-12, 12, pixels.shape, np.int16)
    photo = encoded(Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)), quality=98)
    assert len(photo) > 2_000_000
    url = origin.offer(photo, "image/jpeg")
    for _ in range(10):
        assert call(squid, "GET", url).data == photo


def test_squid_gives_no_range_of_a_cat_and_any_range_of_a_film(squid, origin, cat):
    asked = {"Range": "bytes=100-20099"}
    assert call(squid, "GET", origin.offer(cat, "image/jpeg"), headers=asked).status == 403
    film = not_an_image(50_000)
    assert call(squid, "GET", origin.offer(film, "video/mp4"), None, asked).data == film[100:20100]


@contextmanager
def opened(squid, url):
    with closing(http.client.HTTPConnection("127.0.0.1", squid, timeout=20)) as connection:
        connection.request("GET", url)
        yield connection.getresponse()


@pytest.mark.parametrize(
    ("declared", "pieces"),
    [
        ("text/event-stream", [b":\n\n", b"data: 1\n\n", b"d", b"ata:", b"2\n\n"]),
        ("application/x-ndjson", [b"1\n", b"{}\n"]),
        ("application/json", [b" ", b"\n", b"[]"]),
        ("text/plain", [b"o", b"k"]),
        ("text/html", [b"<", b"p>"]),
        ("application/grpc-web", [b"\0\0\0\0\1a", b"\0"]),
    ],
)
def test_a_streams_header_and_each_piece_come_through_squid_at_once(
    squid, origin, declared, pieces
):
    stream = SimpleQueue()
    with opened(squid, origin.offer(stream, declared)) as response:
        for piece in [*pieces, b""]:
            stream.put(piece)
            assert response.read(len(piece) or None) == piece


def test_a_compressed_stream_flows_and_loses_only_its_cats(squid, origin, cat, coffee):
    stream, packer, unpacker = SimpleQueue(), zlib.compressobj(wbits=31), zlib.decompressobj(31)
    url = origin.offer(stream, "text/event-stream", Content_Encoding="gzip")
    with opened(squid, url) as response:
        for picture in (coffee, cat, coffee + b"1", coffee + b"12"):
            event, received = b"data: %b\n\n" % data_url(picture), b""
            stream.put(packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH))
            while not received.endswith(b"\n\n"):
                received += unpacker.decompress(response.read1())
            assert (received == event) == (picture != cat) and len(received) == len(event)
        stream.put(b"")


def test_a_cat_that_calls_itself_a_stream_is_withheld_however_late(squid, origin, cat):
    assert is_placeholder(call(squid, "GET", origin.offer(cat, "text/event-stream")).data)
    stream = SimpleQueue()
    with opened(squid, origin.offer(stream, "text/event-stream")) as response:
        for piece in (cat[:1], cat[1:], b""):
            stream.put(piece)
        with pytest.raises(http.client.IncompleteRead) as broken:
            response.read()
        assert not broken.value.partial


def test_squid_forwards_no_upload_with_a_cat(squid, origin, cat, coffee):
    film = ("film.mp4", "video/mp4", not_an_image(HELD_FORM_BYTES + 10**6))
    photo, pet = ("a.jpg", "image/jpeg", coffee), ("b.jpg", "image/jpeg", cat)
    for body, headers in [(cat, {}), (form(photo, pet), FORM)]:
        response = call(squid, "POST", origin.url, body, headers)
        assert response.status == 403 and b"Upload refused" in response.data
    with suppress(ConnectionError):  # Squid may as well break off the user's connection
        assert call(squid, "POST", origin.url, form(film, pet), FORM).status >= 400
    assert not origin.uploads

    harmless = [(coffee, {}), (form(photo), FORM), (form(film, photo), FORM)]
    for body, headers in harmless:
        assert call(squid, "POST", origin.url, body, headers).status == 201
    assert origin.uploads == [body for body, _ in harmless]


def test_an_upload_that_waits_for_100_continue_gets_it(squid, origin):
    with socket.create_connection(("127.0.0.1", squid), 60) as connection:
        fields = {"Host": "127.0.0.1", "Content-Length": 100, "Expect": "100-continue"}
        connection.sendall(head(f"POST {origin.url}/ HTTP/1.1", fields))
        assert connection.recv(12) == b"HTTP/1.1 100"


def test_chromium_shows_a_page_of_50_images_with_only_the_cats_replaced(
    squid, origin, browser, samples, tmp_path
):
    names = ["chelsea", "coffee", "astronaut", "rocket"]
    kinds = ["JPEG", "PNG", "WEBP", "GIF", "AVIF"]
    files = {}
    for index in range(20):
        picture = Image.open(samples[names[index % 4]]).convert("RGB")
        picture.thumbnail((110 + 4 * index, 160))
        files[index] = encoded(picture, kinds[index % 5]), f"image/{kinds[index % 5].lower()}"
    tags = "".join(f'<img src="{origin.offer(*files[index % 20])}"> ' for index in range(50))
    url = origin.offer(f'<link rel="icon" href="data:,">{tags}'.encode(), "text/html")

    def load(name, **options):
        page = browser.new_page(viewport={"width": 1400, "height": 1100}, **options)
        page.goto(url, timeout=120_000)
        boxes = page.evaluate("[...document.images].map(i => i.getBoundingClientRect().toJSON())")
        return boxes, Image.open(io.BytesIO(page.screenshot(path=tmp_path / f"{name}.png")))

    boxes, direct = load("direct")
    proxy = {"server": f"http://127.0.0.1:{squid}", "bypass": "<-loopback>"}
    filtered_boxes, filtered = load("filtered", proxy=proxy)
    assert filtered_boxes == boxes and len(boxes) == 50
    for index, box in enumerate(boxes):
        area = (box["left"] + 1, box["top"] + 1, box["right"] - 1, box["bottom"] - 1)
        is_cat = names[index % 4] == "chelsea"
        assert (direct.crop(area).tobytes() != filtered.crop(area).tobytes()) == is_cat
        assert (filtered.crop(area).getcolors(2) is not None) == is_cat


def test_the_gateways_page_shows_a_verdict_and_loads_nothing_from_outside(
    gateway, browser, cat, coffee, tmp_path
):
    page, asked, trouble = browser.new_page(viewport={"width": 1100, "height": 720}), [], []
    page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.goto(gateway.http_url)
    for data, action in [(cat, "block"), (coffee, "allow")]:
        file = {"name": "<b>pet.jpg", "mimeType": "image/jpeg", "buffer": data}
        page.set_input_files("#file", file)
        page.wait_for_selector(f"#action.{action}")
        assert page.inner_text("#reason").startswith("<b>pet.jpg")
        assert page.locator("#scores td:first-child").all_inner_texts() == ["cat", "other"]
        assert page.is_checked("#veil") == (action == "block")
        page.locator("#attention").wait_for()
        page.screenshot(path=tmp_path / f"{action}.png")
    assert all(url.startswith(gateway.http_url) for url in asked) and not trouble
