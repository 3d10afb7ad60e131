"""Video and PDF over ICAP and HTTP, with the bundle that blocks red and blue and allows green."""

import base64
import gzip
import itertools
import json
import random
from contextlib import ExitStack

import pytest
from PIL import Image

from gateway.streams import FRAGMENTED, INDEX_FIRST, film, fragmented_sound, segments
from gateway.traffic import (
    FORM,
    BackgroundGateway,
    IcapClient,
    call,
    data_url,
    eventually,
    form,
    not_an_image,
    passed,
    ranges_of,
    reason,
)
from harness import BackgroundServer
from media.documents import report
from media.videos import sound, video
from tilegate_benchmarks.icap_client import chunks, head
from tilegate_server.listener import free_port

POLICY = """
[profiles.closed]
unjudged_media = "withhold"
[profiles.likes_blue]
block_risk = 1.0
"""
LIMIT = 2**20
MP4, PDF = {"Content-Type": "video/mp4"}, {"Content-Type": "application/pdf"}
BINARY = {"Content-Type": "application/octet-stream"}
_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def server(colour_bundle, tmp_path_factory):
    (policy := tmp_path_factory.mktemp("media") / "policy.toml").write_text(POLICY)
    with BackgroundServer(colour_bundle, "--policy", policy) as server:
        yield server.address


@pytest.fixture(scope="module")
def gateway(server):
    with BackgroundGateway(server, "--max-body-mib=1", "--max-held-mib=16") as gateway:
        yield gateway
        assert "failed" not in gateway.messages() and "Traceback" not in gateway.messages()


@pytest.fixture
def closed(gateway):
    with IcapClient(gateway.icap_port, "?profile=closed") as client:
        yield client


def scene(colour, seed=0, size=(96, 64)):
    """Blotches of one of the colours r, g and b."""
    levels = random.Random(seed).choices(range(170, 256), k=24)
    blotches = Image.frombytes("L", (6, 4), bytes(levels)).resize(size, Image.Resampling.BICUBIC)
    return Image.merge("RGB", [blotches if c == colour else Image.new("L", size) for c in "rgb"])


@pytest.fixture
def clip(tmp_path):
    def clip(colours, format="mp4", size=(96, 64), **options):
        """A second for each letter. No two clips are the same."""
        scenes = [scene(colour, next(_NUMBERS), size) for colour in colours]
        return film(tmp_path / "clip", scenes, format, **options)

    return clip


def new_url(name="file"):
    return f"http://{next(_NUMBERS)}.example.com/{name}"


def gets(icap, url, data, span=None, headers=MP4):
    """Whether the file or the range arrives. If not, it must be refused with a page."""
    status = "206 Partial Content" if span else "200 OK"
    if span:
        data, headers = ranges_of(data, headers, (span[0], span[1] or len(data) - 1))
    answer = icap.respmod(data, headers, status=status, url=url, preview=None)
    assert passed(answer, data) or answer.http_status == 403
    return passed(answer, data)


def last(gateway, *fields):
    line = gateway.decisions()[-1]
    return tuple(line[field] for field in fields)


@pytest.mark.parametrize(
    ("format", "options"), [("mp4", {}), ("mp4", FRAGMENTED), ("webm", {}), ("mpegts", {})], ids=str
)
def test_a_video_within_the_limit_is_judged_whole(gateway, icap, clip, format, options):
    harmless, bad = clip("ggg", format, **options), clip("ggr", format, **options)
    for span, headers in [(None, MP4), ((0, None), MP4), (None, {"Content-Type": "image/gif"})]:
        assert gets(icap, new_url(), harmless, span, headers)
        assert last(gateway, "kind", "action", "unjudged_media") == ("video", "allow", False)
        assert not gets(icap, new_url(), bad, span, headers)
        assert last(gateway, "action", "time_s") == ("block", 2)
    assert reason(icap.respmod(gzip.compress(bad), {"Content-Encoding": "gzip"})) == "restricted"
    assert icap.reqmod(bad).http_status == 403 and passed(icap.reqmod(harmless), harmless)
    assert icap.reqmod(form(("a", "x/y", harmless), ("b", "x/y", bad)), FORM).http_status == 403


def test_a_pdf_is_judged_and_the_log_names_the_page(gateway, icap):
    for harmless in (report(3), report(3, {2: scene("g")})):
        assert gets(icap, new_url(), harmless, None, PDF) and passed(
            icap.reqmod(harmless), harmless
        )
    bad = report(3, {2: scene("r")})
    for body, headers in [(bad, PDF), (bad, BINARY), (b"A warning\n" * 90 + bad, PDF)]:
        assert not gets(icap, new_url(), body, (0, None), headers)
        assert icap.reqmod(form(("a.pdf", headers["Content-Type"], body)), FORM).http_status == 403
        assert last(gateway, "kind", "page") == ("pdf", 2)


@pytest.mark.parametrize(
    "text",
    [
        b"%PDF-1.4 is how such a file begins.",
        b"A PDF begins like this:\n%PDF-1.4\n1 0 obj\n",
        b"The ftyp box comes first.",
        b"#EXTM3U\n#EXTINF:1,\n0.ts\n",
    ],
)
def test_text_about_media_is_text(gateway, closed, text):
    before = len(gateway.decisions())
    for headers in ({"Content-Type": "text/plain"}, {"Content-Type": "video/mp2t"}, BINARY):
        assert gets(closed, new_url(), text, None, headers)
        assert passed(closed.reqmod(text, headers), text)
    assert len(gateway.decisions()) == before


def test_a_files_verdict_holds_for_its_ranges(icap, closed, clip):
    for colours, expected in [("ggg", True), ("ggr", False)]:
        url, data = new_url(), clip(colours)
        assert gets(icap, url, data, (0, 1))
        assert gets(icap, f"{url}?signature=1", data) == expected
        for client, span in itertools.product([icap, closed], [(0, 999), (500, 999), (900, None)]):
            assert gets(client, f"{url}?signature=1", data, span) == expected
        assert gets(icap, f"{url}?signature=2", data, (900, None), BINARY) == expected
        body, headers = ranges_of(data, MP4, (100, 199), (300, 399))
        answer = icap.respmod(body, headers, status="206 Partial Content", url=url)
        assert passed(answer, body) == expected


def test_no_order_of_ranges_adds_up_to_a_file_within_the_limit(icap, clip):
    files = [(report(3, {2: scene("r")}), PDF), (clip("ggr"), MP4), (clip("ggr", "webm"), MP4)]
    for (data, headers), order in itertools.product(files, itertools.permutations(range(3))):
        url, spans = new_url(), [(0, 999), (1000, 1499), (1500, None)]
        assert not all(gets(icap, url, data, spans[at], headers) for at in order)


@pytest.mark.parametrize(("format", "options"), [("mp4", INDEX_FIRST), ("mpegts", {})])
def test_a_long_video_is_judged_on_its_start(gateway, icap, closed, clip, format, options):
    url, data = new_url(), clip("gggggr", format, is_heavy=True, **options)
    assert len(data) > 1.5 * LIMIT
    for span in [(0, None), (LIMIT + 1, None)]:
        assert gets(icap, url, data, span)
        assert last(gateway, "reason", "complete", "unjudged_media") == ("incomplete", False, True)
        assert not gets(closed, url, data, span)
    counted = 'unjudged_media_total{kind="video",reason="incomplete",result="passed",via="respmod"}'
    assert counted in call(gateway.http_port, "GET", "/metrics").data.decode()

    url, data = new_url(), clip("grgggg", format, is_heavy=True, **options)
    assert b"may show adult content" in icap.respmod(data, MP4, url=f"{url}?signature=1").body
    for span in [(0, 999), (LIMIT + 1, None)]:
        assert not gets(icap, f"{url}?signature=2", data, span)


def test_a_long_mp4_with_its_index_last_is_judged_when_the_index_comes(gateway, icap, clip):
    for colours, expected in [("gggggg", True), ("grgggg", False)]:
        url, data = new_url(), clip(colours, is_heavy=True)
        assert gets(icap, url, data, (0, LIMIT + 999))
        assert gets(icap, url, data, (data.rindex(b"moov") - 999, None)) == expected
        assert last(gateway, "time_s")[0] is not None
        assert gets(icap, url, data, (48, None)) == expected
    assert icap.respmod(data, MP4, url=new_url(), allow_204=True).http_status == 403


def receive_until(icap, wanted):
    """All that has come once `wanted` is in it, or the gateway has hung up."""
    received = b""
    while wanted not in received and (more := icap.socket.recv(2**20)):
        received += more
    return received


def begin_response(icap, fields, start):
    http = head("HTTP/1.1 200 OK", fields)
    icap.socket.sendall(
        head("RESPMOD /respmod ICAP/1.0", {"Encapsulated": f"res-hdr=0, res-body={len(http)}"})
        + http
        + chunks(start).removesuffix(b"0\r\n\r\n")
    )


def test_slow_and_live_video_begins_before_it_ends(gateway, clip):
    slow, live = clip("ggr", is_heavy=True, **INDEX_FIRST), clip("g", "mpegts")
    bad_live, start = clip("r", "mpegts"), slow[:100_000]
    with ExitStack() as stack:
        clients = [stack.enter_context(IcapClient(gateway.icap_port)) for _ in range(3)]
        begin_response(clients[0], {**MP4, "Content-Length": len(slow)}, start)
        begin_response(clients[1], MP4, live)
        begin_response(clients[2], MP4, bad_live)
        for client, wanted in zip(clients, [start, live, b"403 Forbidden"], strict=True):
            assert wanted in receive_until(client, wanted)
        # The slow file is within the limit, so its end is judged too, before it is sent.
        clients[0].socket.sendall(chunks(slow[len(start) :]))
        assert len(receive_until(clients[0], b"\r\n0\r\n\r\n")) < len(slow) * 2 / 3 - len(start)
    assert last(gateway, "action", "time_s") == ("block", 2)


@pytest.mark.parametrize(
    ("format", "options"), [("mp4", FRAGMENTED), ("webm", {"cluster_time_limit": "990"})]
)
def test_fragments_are_judged_with_their_init_segment(gateway, icap, closed, clip, format, options):
    folder = new_url("")
    sizes = {"low": (96, 64), "high": (320, 240)}
    streams = {name: segments(clip("grg", format, size, **options)) for name, size in sizes.items()}
    assert not gets(closed, f"{folder}low-1.m4s", streams["low"][1])
    assert gets(icap, f"{folder}low-1.m4s", streams["low"][1])
    assert last(gateway, "reason", "unjudged_media") == ("no_init_segment", True)
    sound_init, sound_fragment = segments(fragmented_sound())
    inits = {name: init for name, (init, *_) in streams.items()} | {"sound": sound_init}
    for name, init in inits.items():
        assert gets(closed, f"{folder}init-{name}.mp4", init)
    for name, (_, *fragments) in streams.items():
        # Under a name that points to no init segment, the right one is still among those tried.
        for client, path in [(closed, f"{name}-1.m4s"), (closed, f"{name}/1.m4s"), (icap, "a.m4s")]:
            assert [gets(client, folder + path, each) for each in fragments] == [True, False, True]
    assert gets(closed, f"{folder}sound-1.m4s", sound_fragment)
    assert last(gateway, "action", "reason") == ("allow", "no_picture")


def test_a_wrong_init_segment_clears_nothing(gateway, icap, clip):
    fragment = segments(clip("g", **FRAGMENTED))[1]
    for name, other in [
        ("init.mp4", fragmented_sound()),
        ("init.mp4", video([scene("g")], codec="libx265", **FRAGMENTED)),
        ("init-high.mp4", clip("g", size=(320, 240), **FRAGMENTED)),
    ]:
        folder = new_url("")
        assert gets(icap, folder + name, segments(other)[0])
        gets(icap, f"{folder}low-1.m4s", fragment)
        assert last(gateway, "unjudged_media") == (True,) or last(gateway, "action") == ("block",)


def test_segments_that_are_ranges_of_one_file_are_judged_one_by_one(closed, clip):
    transport = [clip(colour, "mpegts") for colour in "grg"]
    for pieces in (segments(clip("grg", **FRAGMENTED)), transport):
        url, ends = new_url(), list(itertools.accumulate(map(len, pieces)))
        spans = [(first, end - 1) for first, end in itertools.pairwise([0, *ends])]
        arrived = [gets(closed, url, b"".join(pieces), span, BINARY) for span in spans]
        assert arrived == [*[True] * (len(pieces) - 2), False, True]


def test_what_cannot_be_judged_follows_the_profile(gateway, icap, closed):
    other_codec = video([scene("g")], codec="mpeg4")
    for body, headers, url in [
        (other_codec, MP4, new_url()),
        (not_an_image(9000), {"Content-Type": "application/vnd.yt-ump"}, new_url()),
        (not_an_image(9000), BINARY, new_url("encrypted.ts")),
    ]:
        assert gets(icap, url, body, None, headers)
        assert last(gateway, "kind", "reason", "unjudged_media") == ("video", "unsupported", True)
        assert not gets(closed, url, body, None, headers)
    assert passed(icap.reqmod(other_codec), other_codec)
    assert closed.reqmod(other_codec).http_status == 403
    long_pdf = report(1).replace(b"\n", b"\n%" + b"x" * LIMIT + b"\n", 1)
    assert gets(icap, new_url(), long_pdf, None, PDF)
    assert last(gateway, "kind", "reason", "unjudged_media") == ("pdf", "too_many_bytes", True)
    assert not gets(closed, new_url(), long_pdf, None, PDF)


def test_drm_follows_the_profile_both_ways(gateway, icap, closed):
    key = {"encryption_key": "ab" * 16, "encryption_kid": "cd" * 16}
    data = video([scene("g")] * 5, encryption_scheme="cenc-aes-ctr", **key)
    assert gets(icap, new_url(), data) and passed(icap.reqmod(data), data)
    assert last(gateway, "reason", "unjudged_media") == ("encrypted", True)
    assert not gets(closed, new_url(), data) and closed.reqmod(data).http_status == 403


def test_sound_passes_under_any_profile(closed):
    url, data = new_url(), sound()
    assert gets(closed, url, data) and gets(closed, url, data, (99, None))
    assert passed(closed.reqmod(data), data)


def test_an_upload_is_never_passed_in_part(server, clip):
    long, short = (
        clip("ggggg", is_heavy=True, **INDEX_FIRST),
        clip("ggg", is_heavy=True, **INDEX_FIRST),
    )
    third = len(short) // 3
    damaged = short[:third] + bytes(third) + short[2 * third :]
    first_piece = {"Content-Range": f"bytes 0-{third - 1}/{len(short)}"}
    with (
        BackgroundGateway(server, "--max-body-mib=1", "--on-error=pass") as lenient,
        IcapClient(lenient.icap_port) as icap,
    ):
        for answer in (icap.reqmod(long), icap.reqmod(form(("a", "x/y", long)), FORM)):
            assert answer.http_status == 403 and b"too large" in answer.body
        assert reason(icap.reqmod(damaged)) == "incomplete"
        assert reason(icap.reqmod(short[:third], first_piece)) == "partial"


def test_a_server_that_is_down_does_not_open_the_filter(clip):
    url, data = new_url(), clip("ggg")
    with (
        BackgroundGateway(f"127.0.0.1:{free_port()}") as alone,
        IcapClient(alone.icap_port) as icap,
    ):
        assert reason(icap.respmod(data, MP4, url=url)) == "unavailable"
        assert not gets(icap, url, data, (99, None)) and icap.reqmod(data).http_status == 403
        assert last(alone, "kind", "unjudged_media") == ("video", False)


def test_evidence_that_stops_at_a_block_serves_no_milder_profile(gateway, icap, clip):
    data = clip("b" + "g" * 20 + "r")
    assert reason(icap.respmod(data, MP4)) == "high_risk"
    assert last(gateway, "complete") == (False,)
    with IcapClient(gateway.icap_port, "?profile=likes_blue") as milder:
        assert reason(milder.respmod(data, MP4)) == "restricted"


def test_a_data_url_is_judged(icap, clip):
    html = {"Content-Type": "text/html"}
    for harmless, bad in [(clip("g"), clip("r")), (report(1), report(1, {1: scene("r")}))]:
        page = b'<embed src="%b"><embed src="%b">' % (data_url(harmless), data_url(bad))
        body = icap.respmod(page, html).body
        assert len(body) == len(page) and data_url(harmless) in body
        assert base64.b64encode(bad)[:40] not in body.partition(b"><")[2]
        assert icap.reqmod(page, html).http_status == 403


def test_videos_leave_memory_to_images(gateway, icap, clip, tmp_path):
    scene("g").save(photo := tmp_path / "photo.png")
    start = report(1).ljust(LIMIT - 1)
    with ExitStack() as stack:
        before = len(gateway.decisions())
        for _ in range(17):
            begin_response(stack.enter_context(IcapClient(gateway.icap_port)), PDF, start)
        eventually(
            lambda: "overloaded" in [line["reason"] for line in gateway.decisions()[before:]]
        )
        assert gets(icap, new_url(), photo.read_bytes().ljust(LIMIT, b"\0"), None, BINARY)


def test_http_takes_video_and_pdf(gateway, clip):
    def moderate(body, query=""):
        response = call(gateway.http_port, "POST", f"/v1/moderate{query}", body)
        return response.status, json.loads(response.data)

    data = clip("r" + "g" * 20 + "r")
    for query, starts in [("", [0]), ("?timeline=true", [0, 21])]:
        flagged = moderate(data, query)[1]["timeline"]["flagged"]
        assert [round(stretch["start_s"]) for stretch in flagged] == starts
    assert moderate(report(3, {3: scene("r")}))[1]["place"]["page"] == 3
    for body, query, expected in [
        (sound(), "", (415, "no_picture")),
        (b"It mentions %PDF-1.4 only.", "", (415, "not_an_image")),
        (data[:999], "", (422, "damaged")),
        (data, "?timeline=maybe", (400, "bad_parameter")),
    ]:
        status, answer = moderate(body, query)
        assert (status, answer["reason"]) == expected
