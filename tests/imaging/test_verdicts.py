"""From awkward files to actions, with the bundle that blocks cats."""

import random

import numpy as np
import pytest
from PIL import Image

from imaging.oversized import svg, svg_image
from imaging.pictures import animate, encode, ink, stored_as, strip, tagged
from tilegate import Moderator
from tilegate.imaging import display_size
from tilegate_benchmarks.collages import LAYOUTS, draw_collage
from tilegate_client import Client


@pytest.fixture(scope="module")
def moderator(cats_bundle):
    with Moderator(cats_bundle) as moderator:
        yield moderator


def test_each_awkward_file_gets_its_action_through_grpc(test_data, cats_server):
    paths = sorted(test_data.glob("awkward/*/*"))
    with Client(cats_server) as client:
        verdicts = client.classify_many([path.read_bytes() for path in paths])
        actions = {path: str(verdict.action) for path, verdict in zip(paths, verdicts, strict=True)}
    assert paths and actions == {path: path.parent.name for path in paths}


def test_an_svg_is_rendered_inside_triton(cats_server, cat):
    with Client(cats_server) as client:
        assert client.classify(svg(svg_image(encode(cat, "JPEG")))).action == "block"


def test_the_verdict_names_the_view_that_decided(moderator, cat, coffee):
    blank = Image.new("RGB", cat.size, "white")
    files = {
        "whole": encode(stored_as(cat, 7), "JPEG", exif=tagged(7)),
        "dark backdrop": encode(ink(cat, "white"), "WEBP"),
        "frame 38": animate([coffee, blank] * 18 + [coffee, cat, coffee], "GIF"),
        "panel": encode(strip([blank] * 9 + [cat] + [blank] * 2, across=True), "JPEG"),
    }
    for name, data in files.items():
        verdict = moderator.classify(data)
        assert (verdict.action, verdict.complete) == ("block", True)
        assert verdict.view.startswith(name)


@pytest.mark.parametrize("kind", LAYOUTS)
def test_a_cat_in_a_collage_is_blocked_and_the_verdict_says_where(moderator, samples, cat, kind):
    photos = [
        Image.open(path).convert("RGB") for name, path in samples.items() if name != "chelsea"
    ]
    collage = draw_collage(kind, cat, [photo.reduce(2) for photo in photos] * 9, random.Random(1))
    verdict = moderator.classify(collage.data)
    assert (verdict.action, verdict.complete) == ("block", True)
    left, top, right, bottom = np.multiply(verdict.place.box, display_size(collage.data) * 2)
    assert collage.subject[0] < (left + right) / 2 < collage.subject[2]
    assert collage.subject[1] < (top + bottom) / 2 < collage.subject[3]


def test_a_tracking_pixel_is_allowed_with_that_reason(moderator):
    verdict = moderator.classify(encode(Image.new("P", (1, 1)), "GIF", transparency=0))
    assert (verdict.action, verdict.reason) == ("allow", "too_small")


def test_content_left_unjudged_is_reviewed(cats_bundle, moderator, cat, coffee):
    with Moderator(cats_bundle, moderator.policy.model_copy(update={"max_views": 1})) as frugal:
        verdict = frugal.classify(animate([coffee, cat], "PNG"))
    assert (verdict.action, verdict.reason, verdict.complete) == ("review", "incomplete", False)
