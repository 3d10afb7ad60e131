"""Heavy files are decoded aside, and overload is refused before any decoding."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
from PIL import Image

from gateway.traffic import BackgroundGateway, call, encoded, eventually
from harness import BackgroundServer, noise_animation, noise_jpeg
from imaging.oversized import COSTLY_SVG, svg
from tilegate import Moderator
from tilegate.errors import ImageError
from tilegate.geometry import Geometry
from tilegate.imaging import read_views
from tilegate_client import Client
from tilegate_server import BACKLOG_VARIABLE
from tilegate_server.steps import backlog

MEDIUM = encoded(Image.new("RGB", (2000, 2000), "red"), "WEBP", method=0)
HEAVY = encoded(Image.new("RGB", (4000, 4000), "lime"), "WEBP", method=0)
DRAWING = svg('<rect width="300" height="200" fill="blue"/>')


@pytest.fixture(scope="module")
def server(colour_bundle):
    with BackgroundServer(colour_bundle) as server:
        yield server
        assert not [line for line in server.log if line.startswith("Restarting")]


def processes(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def workers(server):
    commands = ((p, p.as_dict(["cmdline"])["cmdline"] or [""]) for p in processes(server))
    with suppress(psutil.NoSuchProcess):  # one has just ended
        return [p for p, command in commands if command[-1].endswith("decoding_worker")]
    return workers(server)


@pytest.mark.parametrize(
    "data", [MEDIUM, COSTLY_SVG, noise_animation(*[1, 2] * 1000)], ids=["pixels", "SVG", "frames"]
)
def test_a_heavy_file_is_past_a_small_budget(data):
    with pytest.raises(ImageError) as caught:
        read_views(data, Geometry(), 16, budget_ms=40)
    assert caught.value.reason == "too_heavy"


def test_a_small_drawing_needs_no_lane_and_a_costly_one_is_refused_in_the_last(server):
    with Client(server.address, timeout_s=20) as client:
        client.classify(DRAWING)  # the first pays for imports, and may be passed on to the lane
        (lane,) = workers(server)
        lane.suspend()
        try:
            assert client.classify(DRAWING).complete
        finally:
            lane.resume()
        assert client.classify_many([COSTLY_SVG])[0].reason == "too_much_work"


def test_light_files_pass_while_the_heavy_lane_stands_still(server, colour_bundle):
    with Client(server.address, timeout_s=100) as client, Moderator(colour_bundle) as moderator:
        files = [MEDIUM, HEAVY, DRAWING, noise_jpeg(0)]
        assert client.classify_many(files) == moderator.classify_many(files)
        assert {process.nice() for process in processes(server)} == {psutil.Process().nice()}
        assert client.classify(HEAVY).action == "allow"
        _, heavy_worker = sorted(workers(server), key=lambda p: p.create_time())
        heavy_worker.suspend()
        with ThreadPoolExecutor(6) as pool:
            stuck = [pool.submit(client.classify_many, [HEAVY]) for _ in range(6)]
            lighter = client.classify_many([noise_jpeg(0), MEDIUM, DRAWING] * 3)
            assert "error" not in {outcome.action for outcome in lighter}
            assert not any(future.done() for future in stuck)
            heavy_worker.kill()  # which costs only the file that it was given
            reasons = sorted(future.result()[0].reason for future in stuck)
    assert reasons == ["decoder_died", *["low_risk"] * 5]
    eventually(lambda: len(workers(server)) == 1)  # an idle heavy lane holds no memory


def test_the_gateway_keeps_its_cache_while_the_server_is_slow(server):
    def moderate():
        return call(gateway.http_port, "POST", "/v1/moderate", noise_jpeg(1)).status

    triton = processes(server)[0]
    with BackgroundGateway(server.address) as gateway:
        assert moderate() == 200
        triton.suspend()
        try:
            eventually(lambda: call(gateway.http_port, "GET", "/health").status == 503)
            assert moderate() == 200
        finally:
            triton.resume()
        assert [line["cached"] for line in gateway.decisions()] == [False, True]


def test_the_backlog_clears_even_of_requests_that_were_lost(tmp_path, monkeypatch):
    np.zeros(1).tofile(tmp_path / "backlog")
    monkeypatch.setenv(BACKLOG_VARIABLE, str(tmp_path / "backlog"))
    monkeypatch.setattr(backlog.time, "monotonic", lambda: 100.1)
    decoding, deciding = backlog.Backlog(), backlog.Backlog()
    for when in (99.8, 99.9, 100.0):
        decoding.decoded(when, images=4)
    assert decoding.exceeds(10)
    deciding.judged(99.9)  # the first was cancelled, and never arrives
    assert decoding.exceeds(3) and not decoding.exceeds(4)
    monkeypatch.setattr(backlog.time, "monotonic", lambda: 101)
    assert not decoding.exceeds(3)
