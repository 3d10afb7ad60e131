"""Limits, access, and the choices that are not the defaults."""

import gzip
import http.client
import io
import itertools
import json
import socket
import ssl
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import brotli
import numpy as np
import pytest
import trustme
import zstandard
from PIL import Image

from gateway.traffic import (
    FORM,
    BackgroundGateway,
    IcapClient,
    call,
    data_url,
    encoded,
    eventually,
    form,
    not_an_image,
    passed,
    reason,
    size_of,
)
from tilegate.decision.verdict import Action, Verdict
from tilegate.errors import ImageError
from tilegate_benchmarks.icap_client import chunks, head
from tilegate_cli.main import run
from tilegate_gateway.passing import passes
from tilegate_gateway.settings import Handling

KEY = "a key of enough characters"
AUTHORISED = {"Authorization": f"Bearer {KEY}"}
RESPMOD = head("RESPMOD /respmod ICAP/1.0", {"Encapsulated": "res-body=0"})
ALLOWED = Verdict(Action.ALLOW, "low_risk", "other", 0, {}, None, (), "whole", 1, True, "model")
DOUBTFUL = replace(ALLOWED, action=Action.REVIEW, reason="elevated_risk")


@pytest.fixture(scope="module")
def gateway(cats_server, tmp_path_factory):
    key_file = tmp_path_factory.mktemp("key") / "key"
    key_file.write_text(f"{KEY}\r\n", encoding="utf-8-sig")
    limits = ["--max-body-mib=1", "--max-held-mib=2", "--max-connections=8", "--cache-entries=2"]
    access = [f"--api-key-file={key_file}", "--icap-allow=192.0.2.0/24, 127.0.0.1"]
    with BackgroundGateway(cats_server, *limits, *access, "--replacement=blur") as gateway:
        yield gateway


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    authority, folder = trustme.CA(), tmp_path_factory.mktemp("tls")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        folder / "us.pem"
    )
    return authority, folder


@pytest.fixture(scope="module")
def lenient(cats_server, authority):
    folder = authority[1]
    tls = [f"--http-{name}={folder}/us.pem" for name in ("cert", "key")]
    tls.append(f"--http-client-ca={folder}/ca.pem")
    handling = ["--on-error=pass", "--replacement=403", "--log-urls", "--max-body-mib=1"]
    with BackgroundGateway(cats_server, *tls, *handling) as gateway:
        yield gateway


@pytest.mark.parametrize(
    ("outcome", "needs"),
    [
        (ALLOWED, set()),
        (DOUBTFUL, {"review"}),
        (ImageError("unreadable"), {"error"}),
        (replace(DOUBTFUL, reason="incomplete", complete=False), {"incomplete"}),
        (replace(DOUBTFUL, complete=False), {"review", "incomplete"}),
        (replace(ALLOWED, action=Action.BLOCK, complete=False), {"never"}),
    ],
)
def test_an_image_passes_only_if_each_doubt_about_it_may(outcome, needs):
    for choices in itertools.product(["pass", "withhold"], repeat=3):
        chosen = zip(("review", "error", "incomplete"), choices, strict=True)
        passing = {doubt for doubt, choice in chosen if choice == "pass"}
        assert passes(outcome, Handling(*choices, "placeholder")) == (needs <= passing)


def test_blur_keeps_the_size_and_the_tone_and_no_detail(icap, cat):
    blurred, sharp = (
        np.asarray(Image.open(io.BytesIO(data)), float) for data in (icap.respmod(cat).body, cat)
    )
    assert blurred.shape == sharp.shape and abs(blurred.mean() - sharp.mean()) < 5
    assert np.abs(np.diff(blurred, axis=1)).mean() < np.abs(np.diff(sharp, axis=1)).mean() / 10


def test_on_error_pass_lets_only_unjudged_images_go_and_logs_them(lenient, cat):
    with IcapClient(lenient.icap_port) as icap:
        assert icap.respmod(cat, url="http://example.com/pet").http_status == 403
        for body in (cat[:3] + bytes(9000), cat + bytes(2**20)):
            assert icap.respmod(body, preview=None).body == body
        hidden = form(
            ("a", "image/png", b"broken"), ("b", "x/y", cat + bytes(2**20)), ("c", "", cat)
        )
        assert icap.reqmod(hidden, FORM).http_status == 403
    lines = lenient.decisions()
    assert lines[0]["url"] == "http://example.com/pet"
    assert [(line["reason"], line["result"]) for line in lines[1:3]] == [
        ("damaged", "passed"),
        ("too_many_bytes", "passed"),
    ]


def test_on_incomplete_opens_the_filter_to_nothing_else(cats_server, lenient, gateway, coffee):
    picture = Image.open(io.BytesIO(coffee))
    frames = encoded(picture, "PNG", save_all=True, append_images=[picture.rotate(180)])
    incomplete, damaged = frames[:-50_000] + bytes(50_000), coffee[:3] + bytes(9000)
    with BackgroundGateway(cats_server, "--on-incomplete=pass") as chosen:
        tags = set()
        for each, expected in [(gateway, [0, 0]), (chosen, [1, 0]), (lenient, [1, 1])]:
            with IcapClient(each.icap_port) as icap:
                answers = [(icap.respmod(body), body) for body in (incomplete, damaged)]
            assert [passed(*answer) for answer in answers] == expected
            tags.add(answers[0][0].headers["istag"])
        assert chosen.decisions()[0]["complete"] is False and len(tags) == 3


def test_an_embedded_picture_past_the_limit_is_replaced(icap, coffee):
    page = b'<img src="%b"><p>The end' % data_url(coffee + bytes(2**20))
    answer = icap.respmod(
        gzip.compress(page), {"Content-Type": "text/html", "Content-Encoding": "gzip"}
    )
    assert reason(answer) == "too_many_bytes" and answer.body.endswith(b'"><p>The end')
    assert data_url(coffee)[100:200] not in answer.body


def test_an_image_past_the_limit_is_withheld_and_other_bodies_are_not(gateway, icap, coffee):
    large = coffee + bytes(2**20)
    bombs = {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstandard.compress, "": bytes}
    for coding, compress in bombs.items():
        answer = icap.respmod(compress(large), {"Content-Encoding": coding})
        assert "too_many_bytes" in answer.http_headers["x-tilegate"]
        assert size_of(answer.body) == size_of(coffee)
    archive = not_an_image(5 * 2**20)
    assert icap.respmod(archive, preview=None).body == archive
    assert call(gateway.http_port, "POST", "/v1/moderate", iter([large]), AUTHORISED).status == 413


def test_all_bodies_together_stay_within_the_memory_limit(gateway, icap, coffee):
    unfinished = chunks(coffee.ljust(2**20 - 1, b"\0")).removesuffix(b"0\r\n\r\n")
    with ExitStack() as held:
        for _ in range(3):
            held.enter_context(IcapClient(gateway.icap_port)).socket.sendall(RESPMOD + unfinished)
        eventually(lambda: "overloaded" in [line["reason"] for line in gateway.decisions()])
    eventually(lambda: icap.respmod(coffee).body == coffee)


def test_the_cache_is_bounded(gateway, icap, coffee):
    for ending in (b"1", b"2", b"2", b"3", b"1"):
        icap.respmod(coffee + ending)
    assert [line["cached"] for line in gateway.decisions()[-5:]] == [0, 0, 1, 0, 0]


def first_line(port, data, source="127.0.0.1"):
    with socket.create_connection(("127.0.0.1", port), 60, (source, 0)) as connection:
        connection.sendall(data)
        return connection.makefile("rb").readline()


def test_connections_are_limited_on_both_ports(gateway):
    options = b"OPTIONS /respmod ICAP/1.0\r\n\r\n"
    for port, request in [(gateway.icap_port, options), (gateway.http_port, b"")]:
        with ExitStack() as held:
            for _ in range(8):
                held.enter_context(socket.create_connection(("127.0.0.1", port)))
            assert b" 503 " in first_line(port, request)
    eventually(lambda: b" 200 " in first_line(gateway.icap_port, options))


def test_a_long_http_header_is_refused(gateway):
    for length, status in [(60_000, b" 200 "), (2**16, b" 431 ")]:
        request = head("GET /health HTTP/1.1", {"Host": "gateway", "X": "x" * length})
        assert status in first_line(gateway.http_port, request)
    start = head(
        "POST /v1/moderate HTTP/1.1",
        {"Host": "gateway", "Transfer-Encoding": "chunked", **AUTHORISED},
    )
    assert b" 431 " in first_line(gateway.http_port, start + b"0\r\nX: " + b"x" * 2**17)


def test_slow_senders_are_dropped_and_silent_streams_are_not(cats_server, cat):
    post = head("POST /v1/moderate HTTP/1.1", {"Host": "gateway", "Content-Length": 10**6})
    with BackgroundGateway(cats_server, "--slow-seconds=0.3") as gateway:
        assert b" 408 " in first_line(gateway.icap_port, b"RESPMOD ")
        assert b" 408 " in first_line(gateway.icap_port, RESPMOD + chunks(cat)[:9000])
        assert b" 408 " in first_line(gateway.http_port, post + b"a start")
        with IcapClient(gateway.icap_port) as silent:
            silent.socket.sendall(RESPMOD)
            for piece in (b"1\r\n{\r\n", chunks(b"}")):
                time.sleep(0.5)
                silent.socket.sendall(piece)
            assert silent.read().body == b"{}"
        for port in (gateway.icap_port, gateway.http_port):
            connection = socket.create_connection(("127.0.0.1", port))
            with connection, pytest.raises(ConnectionError):
                for byte in b"OPTIONS /" + b"a" * 1000:
                    connection.send(bytes([byte]))
                    time.sleep(0.05)
        assert gateway.stop() == 0


def test_icap_admits_only_the_listed_addresses(gateway):
    assert b" 403 " in first_line(gateway.icap_port, RESPMOD, source="127.0.0.2")


def test_judging_and_metrics_need_the_key_and_health_does_not(gateway, coffee):
    for headers in ({}, {"Authorization": f"Bearer {KEY}é"}, {"Authorization": KEY}):
        refusal = call(gateway.http_port, "POST", "/v1/moderate", coffee, headers)
        assert (refusal.status, refusal.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert call(gateway.http_port, "GET", "/metrics", None, headers).status == 401
    assert call(gateway.http_port, "POST", "/v1/moderate", coffee, AUTHORISED).status == 200
    assert call(gateway.http_port, "GET", "/health").status == 200


def test_mutual_tls_admits_only_its_authoritys_clients(lenient, authority, coffee):
    def moderate(issuer):
        context = ssl.create_default_context()
        authority[0].configure_trust(context)
        if issuer:
            issuer.issue_cert("client.test").configure_cert(context)
        https = http.client.HTTPSConnection("127.0.0.1", lenient.http_port, context=context)
        with closing(https), suppress(OSError):
            https.request("POST", "/v1/moderate", coffee)
            return json.load(https.getresponse())["action"]

    assert [moderate(issuer) for issuer in (authority[0], trustme.CA(), None)] == [
        "allow",
        None,
        None,
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--icap-host=0.0.0.0"], "needs --icap-allow"),
        (["--http-host=::"], "needs an API key"),
        (["--http-host=0.0.0.0", "--http-cert=a", "--http-key=b"], "needs an API key"),
        (["--http-client-ca=a"], "needs both"),
        (["--icap-host=proxy"], "IP address"),
        (["--icap-allow=10.0.0.1/8"], "host bits"),
        (["--api-key-file=/dev/null"], "16 or more"),
        (["--api-key-file=missing"], "No such file"),
        (["--max-body-mib=65"], "64 MiB"),
    ],
)
def test_an_unsafe_or_wrong_option_is_one_line(options, cause, capsys, monkeypatch):
    monkeypatch.delenv("TILEGATE_API_KEY", raising=False)
    # A port that is taken, so that nothing would listen even if a check were missing.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["gateway", f"--icap-port={taken.getsockname()[1]}", *options]) == 2
    said = capsys.readouterr().err
    assert cause in said and said.count("\n") == 1
