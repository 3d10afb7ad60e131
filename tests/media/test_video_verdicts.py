"""From a video to a verdict, with the bundle that blocks cats."""

import asyncio
import json
import struct

import numpy as np
import pytest
import tritonclient.grpc as triton
from PIL import Image

from imaging.pictures import blotches
from media.videos import RATE, sound, video
from tilegate import Moderator, Verdict
from tilegate.contract import MAX_IMAGE_BYTES
from tilegate_client import AsyncClient, Client

SIZE = (192, 128)


@pytest.fixture(scope="module")
def moderator(cats_bundle):
    with Moderator(cats_bundle) as moderator:
        yield moderator


@pytest.fixture(scope="module")
def two_cats(samples):
    """Twenty scenes of one second, of which the fourth and the last show a cat."""
    scenes = [blotches(at, SIZE) for at in range(20)]
    scenes[3] = scenes[19] = Image.open(samples["chelsea"]).convert("RGB").resize(SIZE)
    return video([scene for scene in scenes for _ in range(RATE)])


def stretches(verdict):
    return [
        (round(each.start_s), round(each.end_s))
        for each in verdict.timeline.flagged
        if each.action == "block"
    ]


def test_reading_stops_at_the_first_block_unless_the_timeline_is_wanted(moderator, two_cats):
    first = moderator.classify(two_cats)
    assert (first.action, round(first.place.time_s), first.complete) == ("block", 3, False)
    assert stretches(first) == [(3, 4)]
    shares = []
    whole = moderator.classify(two_cats, timeline=True, on_progress=shares.append)
    assert (whole.views, whole.complete, whole.timeline.duration_s) == (20, True, 20)
    assert stretches(whole) == [(3, 4), (19, 20)]
    assert shares == sorted(shares) and shares[-1] > 0.95
    assert Verdict.from_json(whole.to_json()) == whole


def test_the_server_gives_the_same_verdicts(cats_server, moderator, two_cats):
    with Client(cats_server) as client:
        for timeline in (False, True):
            ours, served = (c.classify(two_cats, timeline=timeline) for c in (moderator, client))
            assert (served.timeline, served.place) == (ours.timeline, ours.place)
        assert client.classify_many([sound()])[0].reason == "no_picture"


def test_a_video_among_other_files_is_to_be_sent_alone(cats_server, samples, two_cats):
    image = triton.InferInput("image", [2], "BYTES")
    image.set_data_from_numpy(np.array([two_cats, samples["rocket"].read_bytes()], dtype=object))
    with triton.InferenceServerClient(cats_server) as client:
        answers = map(json.loads, client.infer("tilegate", [image]).as_numpy("verdict"))
    assert [answer["reason"] for answer in answers] == ["send_alone", "low_risk"]


def test_a_file_too_large_for_a_request_is_judged_by_every_interface(
    cats_server, moderator, two_cats, tmp_path
):
    with (path := tmp_path / "large.mp4").open("wb") as file:
        file.write(two_cats + struct.pack(">I4s", MAX_IMAGE_BYTES, b"free"))
        file.truncate(len(two_cats) + MAX_IMAGE_BYTES)

    async def through_asyncio():
        async with AsyncClient(cats_server) as client:
            return await client.classify(path)

    with Client(cats_server) as client:
        assert stretches(client.classify(path, timeline=True)) == [(3, 4), (19, 20)]
    for verdict in (moderator.classify(path), asyncio.run(through_asyncio())):
        assert (verdict.action, round(verdict.place.time_s), verdict.complete) == (
            "block",
            3,
            False,
        )
