import base64
import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from media import documents
from media.videos import video
from tilegate import Intent, Moderator
from tilegate.decision.verdict import Finding
from tilegate_cli import report
from tilegate_cli.main import run
from tilegate_cli.pages import thumbnails
from tilegate_cli.pages.timelines import MAX_LISTED
from tints import tinted

HOSTILE = '"><img src=x onerror=alert(1)>{{7*7}}.png'


@pytest.fixture
def scanned(colour_bundle, paint, tmp_path):
    paint("allowed.png", (0, 255, 0))
    paint("unsure.png", (130, 120, 0))
    paint("\u202eodd\udcff.png", (0, 200, 0))
    stripes = np.zeros((64, 64, 3), np.uint8)
    stripes[..., 0] = 120 + 135 * (np.arange(64) // 4 % 2)
    Image.fromarray(stripes).save(tmp_path / "data" / HOSTILE)
    (tmp_path / "data" / "empty.png").touch()
    out = tmp_path / "report.html"
    arguments = [tmp_path / "data", "--model", colour_bundle, "--report", out]
    assert run(["scan", *map(str, arguments)]) == 2
    return out


def shown(page):
    return [path.rpartition("/")[2] for path in page.locator(".path:visible").all_inner_texts()]


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def judged(bundle, path, policy=None):
    with Moderator(bundle, policy) as moderator:
        return str(path), moderator.classify(path)


def test_names_stay_text_and_filters_narrow_the_list(scanned, visit):
    page = visit(scanned)
    allowed = [r"\u202eodd\udcff.png", "allowed.png"]
    assert shown(page) == [HOSTILE, "unsure.png", "empty.png", *allowed]
    assert page.locator("img[src=x]").count() == 0
    page.get_by_label("Category").select_option("green")
    assert shown(page) == allowed
    page.get_by_label("Path contains").fill("ALLOWED.")
    assert shown(page) == ["allowed.png"]

    page.reload()
    page.get_by_label("Risk from").fill("0.5")
    assert shown(page) == [HOSTILE, "unsure.png"]
    page.locator("[name=action][value=block]").uncheck()
    assert shown(page) == ["unsure.png"]
    assert page.locator("output").inner_text() == "1 shown"


def test_flagged_pictures_are_blurred_until_clicked(scanned, visit):
    page = visit(scanned)
    assert page.locator("[aria-pressed=false]").count() == 2
    picture = page.locator(".picture").first

    def sharpest_edge():
        red = np.asarray(Image.open(io.BytesIO(picture.screenshot())))[30, 20:-20, 0].astype(int)
        return np.abs(red[6:] - red[:-6]).max()

    assert sharpest_edge() < 15
    picture.click()
    assert sharpest_edge() > 80
    assert picture.locator(".attention").is_visible()
    page.get_by_label("Attention").uncheck()
    assert not picture.locator(".attention").is_visible()


def test_intent_is_explained_in_words(colour_bundle, paint, visit, tmp_path):
    path, verdict = judged(colour_bundle, paint("a.png", (130, 120, 0)))
    intent = Intent(0.93, {"playful": Finding("yes", 0.81)}, {"scene": Finding("indoor_flat", 0.7)})
    report.write_report(
        tmp_path / "r.html", [(path, replace(verdict, intent=intent, reason="intent"))]
    )
    text = " ".join(visit(tmp_path / "r.html").locator(".intent").inner_text().split())
    assert text.endswith("0.93 playful: yes 0.81 scene: indoor flat 0.70")


def test_the_thumbnail_is_of_the_frame_that_decided(colour_bundle, tmp_path):
    frames = [Image.new("RGB", (96, 48), (0, 255, 0)) for _ in range(2)]
    frames[1].paste((255, 0, 0), (72, 12, 96, 24))
    frames[0].save(tmp_path / "a.gif", save_all=True, append_images=frames[1:])
    (thumbnail,) = thumbnails([judged(colour_bundle, tmp_path / "a.gif")])
    assert thumbnail.aspect == 2
    assert pixels(thumbnail.picture)[84, 196].argmax() == 0
    assert np.argwhere(pixels(thumbnail.attention)[..., 3]).tolist() == [[1, 3]]


def test_a_view_that_is_not_found_again_gets_no_overlay(colour_bundle, paint):
    path, verdict = judged(colour_bundle, paint("a.png", (255, 0, 0)))
    other, gone = thumbnails([(path, replace(verdict, view="frame 9")), (f"{path}.gone", verdict)])
    assert (other.attention, gone) == (None, None)


def test_a_long_scan_lists_every_file_and_pictures_the_severest(
    colour_bundle, paint, tmp_path, monkeypatch
):
    monkeypatch.setattr(report, "MAX_THUMBNAILS", 1)
    colours = {"mild.png": (0, 255, 0), "severe.png": (255, 0, 0)}
    results = [judged(colour_bundle, paint(*item)) for item in colours.items()]
    report.write_report(tmp_path / "r.html", results)
    cards, table = (tmp_path / "r.html").read_text().split("<table>")
    assert (cards.count("image/jpeg"), "severe.png" in cards, "mild.png" in table) == (
        1,
        True,
        True,
    )


def test_a_video_has_a_timeline_and_a_blurred_frame_of_each_listed_stretch(
    colour_bundle, visit, tmp_path
):
    reds = range(10, 90, 10)
    stills = [tinted(at, "red" if at in reds else "lime") for at in range(100)]
    (tmp_path / "clip.mp4").write_bytes(video(stills, times=range(100)))
    arguments = [tmp_path / "clip.mp4", "--model", colour_bundle, "--report", tmp_path / "r.html"]
    assert run(["scan", *map(str, arguments)]) == 1
    page = visit(tmp_path / "r.html")

    bar = page.locator(".timeline").bounding_box()
    marks = [mark.bounding_box()["x"] for mark in page.locator(".timeline .block").all()]
    assert [100 * (x - bar["x"]) / bar["width"] for x in marks] == pytest.approx(reds, abs=1)
    listed = page.locator(".stretches li").all()
    assert len(listed) == MAX_LISTED < len(reds)
    for stretch in listed:
        minutes, seconds = stretch.inner_text().split()[0].split(":")
        expected = stills[60 * int(minutes) + round(float(seconds))].resize((224, 224))
        frame = pixels(stretch.locator("[aria-pressed=false] img").get_attribute("src"))
        assert np.abs(frame.astype(int) - np.asarray(expected)).mean() < 5
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_without_the_media_extra_a_video_keeps_its_timeline(cats_server, samples, tmp_path):
    names = ("coffee", "chelsea", "rocket")
    stills = [Image.open(samples[name]).resize((192, 128)) for name in names]
    (tmp_path / "clip.mp4").write_bytes(video(stills, times=range(3)))
    program = (
        "import sys; sys.modules.update(av=None, msgpack=None, pypdfium2=None);"
        "from tilegate_cli.main import main; main()"
    )
    scan = ["scan", tmp_path / "clip.mp4", "--url", cats_server, "--report", tmp_path / "r.html"]
    assert subprocess.run([sys.executable, "-c", program, *scan], check=False).returncode == 1
    page = (tmp_path / "r.html").read_text()
    assert "0:01.00 to 0:02.00" in page and "image/jpeg" not in page


def test_a_pdf_shows_the_picture_that_decided_and_its_page(colour_bundle, visit, tmp_path):
    red = tinted(2, "red", (300, 150))
    pictures = {1: tinted(0, "lime"), 3: red, 4: tinted(1, "lime")}
    (tmp_path / "a.pdf").write_bytes(documents.report(4, pictures))
    report.write_report(tmp_path / "r.html", [judged(colour_bundle, tmp_path / "a.pdf")])
    page = visit(tmp_path / "r.html")
    assert page.locator(".place").inner_text() == "On page 3"
    picture = page.locator("[aria-pressed=false] .picture")
    assert "aspect-ratio: 2.0" in picture.get_attribute("style")
    shown = pixels(picture.locator("img").first.get_attribute("src")).astype(int)
    assert np.abs(shown - np.asarray(red.resize((224, 224)))).mean() < 5
