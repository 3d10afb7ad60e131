"""Chromium plays video and opens PDFs through Squid."""

import io

import pytest
from PIL import Image

from gateway.streams import INDEX_FIRST, film
from gateway.traffic import BackgroundGateway, eventually, running_squid
from media.documents import Document, place

SIZE = (192, 128)
PLAY_AND_SEEK = """async url => {
  const video = document.body.appendChild(document.createElement("video"));
  const failed = new Promise(done => video.onerror = () => done("failed"));
  const reach = async time => {
    while (video.currentTime < time) await new Promise(video.requestVideoFrameCallback.bind(video));
  };
  const played = (async () => {
    await Object.assign(video, {muted: true, src: url}).play();
    await reach(0.1);
    video.currentTime = video.duration - 0.7;
    await reach(video.duration - 0.5);
    return "played";
  })().catch(() => "failed");
  return Promise.race([failed, played]).finally(() => video.remove());
}"""
HLS_TYPES = {".m3u8": "application/vnd.apple.mpegurl", ".ts": "video/mp2t"}


@pytest.fixture(scope="module")
def gateway(cats_server):
    with BackgroundGateway(cats_server, "--max-body-mib=1") as gateway:
        yield gateway
        assert "failed" not in gateway.messages() and "Traceback" not in gateway.messages()


@pytest.fixture(scope="module")
def page(gateway, browser, origin):
    with running_squid(gateway) as squid:
        page = browser.new_context(
            proxy={"server": f"http://127.0.0.1:{squid}", "bypass": "<-loopback>"}
        ).new_page()
        page.goto(origin.offer(b'<link rel="icon" href="data:,"><body>', "text/html"))
        yield page
        page.close()


@pytest.fixture(scope="module")
def photos(samples):
    names = ("coffee", "rocket", "chelsea")
    return {name: Image.open(samples[name]).convert("RGB").resize(SIZE) for name in names}


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("mp4", INDEX_FIRST),
        ("webm", {}),
        ("hls", {"hls_time": "1", "hls_playlist_type": "vod"}),
        ("hls", {"hls_time": "1", "hls_playlist_type": "vod", "hls_segment_type": "fmp4"}),
        ("mp4", {"is_heavy": True, **INDEX_FIRST}),
        ("mp4", {"is_heavy": True}),
    ],
    ids=["MP4", "WebM", "HLS", "HLS with fragments", "long MP4", "long MP4 with its index last"],
)
def test_a_harmless_video_plays_and_seeks_and_one_with_a_cat_does_not(
    gateway, page, origin, photos, tmp_path, format, options
):
    for second, expected in [("rocket", "played"), ("chelsea", "failed")]:
        (folder := tmp_path / second).mkdir()
        names = ["coffee", second, *["coffee"] * (18 if options.get("is_heavy") else 1)]
        name = f"film.{'m3u8' if format == 'hls' else format}"
        film(folder / name, [photos[each] for each in names], format, **options)
        prefix, before = f"/{len(origin.files)}", len(gateway.decisions())
        for file in folder.iterdir():
            declared = HLS_TYPES.get(file.suffix, f"video/{format.replace('hls', 'mp4')}")
            origin.offer(file.read_bytes(), declared, f"{prefix}/{file.name}")
        assert page.evaluate(PLAY_AND_SEEK, f"{origin.url}{prefix}/{name}") == expected
        lines = gateway.decisions()[before:]
        assert any(line["model"] for line in lines)
        assert ("block" in [line["action"] for line in lines]) == (expected == "failed")


def test_a_harmless_pdf_opens_and_one_with_a_cat_does_not(page, origin, photos):
    def offer(photo):
        document = Document()
        document.page(place(document.picture(photo), 0, 384, 612, 408))
        return origin.offer(document.to_bytes(), "application/pdf")

    def shows_a_photo():
        return Image.open(io.BytesIO(viewer.screenshot())).getcolors(10_000) is None

    viewer = page.context.new_page()
    assert viewer.goto(offer(photos["chelsea"])).status == 403 and not shows_a_photo()
    assert viewer.goto(offer(photos["coffee"])).status == 200
    eventually(shows_a_photo)


def test_the_gateways_page_names_the_time_and_shows_no_broken_image(
    gateway, browser, photos, tmp_path
):
    film(path := tmp_path / "film.mp4", [photos["coffee"], photos["chelsea"]])
    page = browser.new_page()
    page.goto(gateway.http_url)
    page.set_input_files("#file", path)
    page.wait_for_selector("#action.block")
    assert "1.0 s" in page.inner_text("#place") and page.is_hidden("#picture")
