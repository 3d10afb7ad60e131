"""A server whose policy is replaced, and which then stops."""

import base64
import json
from types import SimpleNamespace

import pytest
from PIL import Image

from gateway.traffic import (
    BackgroundGateway,
    IcapClient,
    c_icap,
    call,
    data_url,
    encoded,
    eventually,
    is_placeholder,
    running_squid,
    size_of,
)
from harness import BackgroundServer


def health(gateway):
    return call(gateway.http_port, "GET", "/health")


@pytest.fixture(scope="module")
def story(cats_bundle, coffee, tmp_path_factory):
    """Runs to the point where the server has stopped, with `coffee` in the cache until then."""
    policy = tmp_path_factory.mktemp("policy") / "policy.toml"
    policy.write_text("")
    with (
        BackgroundServer(cats_bundle, "--policy", policy) as server,
        BackgroundGateway(server.address) as gateway,
        IcapClient(gateway.icap_port) as icap,
    ):
        answers = [icap.respmod(coffee), icap.respmod(coffee)]
        before = json.loads(health(gateway).data)["model"]
        policy.write_text("review_risk = 0.0")
        server.reload()
        eventually(lambda: json.loads(health(gateway).data)["model"] not in (before, None))
        answers += [icap.respmod(coffee), icap.respmod(coffee)]
        lines = gateway.decisions()
        server.stop()
        eventually(lambda: health(gateway).status == 503)
        yield SimpleNamespace(gateway=gateway, icap=icap, answers=answers, lines=lines)


def test_new_rules_change_the_istag_and_apply_to_the_cached_evidence(story):
    tags = [answer.headers["istag"] for answer in story.answers]
    assert tags[0] == tags[1] != tags[2] == tags[3]
    assert [(line["action"], line["cached"]) for line in story.lines] == [
        ("allow", False),
        ("allow", True),
        ("review", True),
        ("review", True),
    ]


def test_review_passes_by_default(story, coffee):
    assert story.answers[-1].body == coffee and story.lines[-1]["result"] == "passed"


def test_with_the_server_stopped_only_what_is_no_image_passes(story, coffee):
    answer = story.icap.respmod(coffee)
    assert answer.http_headers["x-tilegate"] == "error; reason=unavailable"
    assert is_placeholder(answer.body) and size_of(answer.body) == size_of(coffee)
    refusal = story.icap.reqmod(coffee)
    assert refusal.http_status == 403 and b"127.0.0.1" not in refusal.body
    assert story.icap.respmod(b"plain text").status == 204
    response = call(story.gateway.http_port, "POST", "/v1/moderate", coffee)
    assert (response.status, response.headers["Retry-After"]) == (503, "1")


def test_with_the_server_stopped_a_page_loses_only_its_pictures(story, coffee):
    spacer = data_url(encoded(Image.new("P", (1, 1)), "GIF"))
    start = b'<img src="%b"><img src="data:image/jpeg;base64,' % spacer
    page = start + base64.b64encode(coffee) + b'">'
    answer = story.icap.respmod(page, {"Content-Type": "text/html"})
    assert answer.http_status == 200 and answer.body.startswith(start)
    assert is_placeholder(base64.b64decode(answer.body[len(start) : -2]))


def test_with_the_server_stopped_c_icap_gets_no_image(story, coffee, tmp_path):
    assert is_placeholder(c_icap(story.gateway, tmp_path, coffee)[1])


def test_with_the_server_stopped_squid_gives_no_image(story, origin, coffee):
    with running_squid(story.gateway) as squid:
        assert is_placeholder(call(squid, "GET", origin.offer(coffee, "image/jpeg")).data)
        assert call(squid, "GET", origin.offer(b"text", "text/plain")).data == b"text"
        assert call(squid, "POST", origin.url, coffee).status == 403
