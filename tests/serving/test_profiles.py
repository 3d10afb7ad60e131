"""One picture, one server, and a verdict for each profile through every interface."""

import asyncio
import io
import json

import numpy as np
import psutil
import pytest
import tritonclient.grpc as triton
from PIL import Image
from tritonclient.utils import InferenceServerException

from gateway.traffic import (
    FORM,
    BackgroundGateway,
    IcapClient,
    Origin,
    call,
    eventually,
    form,
    running_squid,
)
from harness import BackgroundServer
from tilegate import Moderator
from tilegate.errors import InputError
from tilegate_cli.main import run
from tilegate_client import AsyncClient, Client

POLICY = """
[profiles.primary]
block_risk = 0.5
[profiles."Kollegium Süd"]
review_risk = 0.7
"""
ACTIONS = {None: "review", "primary": "block", "Kollegium Süd": "allow"}
QUERIES = {None: "", "primary": "?profile=primary", "Kollegium Süd": "?profile=Kollegium+S%C3%BCd"}


def picture(width):
    """Its risk is 0.6. Each width is a file that no cache has seen."""
    Image.new("RGB", (width, 32), (130, 120, 0)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    (file := tmp_path_factory.mktemp("profiles") / "policy.toml").write_text(POLICY, "utf-8")
    return file


@pytest.fixture(scope="module")
def server(colour_bundle, policy):
    with BackgroundServer(colour_bundle, "--policy", policy) as server:
        yield server


@pytest.fixture(scope="module")
def gateway(server):
    with BackgroundGateway(server.address) as gateway:
        yield gateway


def stock_call(address, **parameters):
    image = triton.InferInput("image", [1], "BYTES")
    image.set_data_from_numpy(np.array([picture(32)], dtype=object))
    with triton.InferenceServerClient(address) as client:
        return client.infer("tilegate", [image], parameters=parameters)


def moderate(gateway, query, body, headers=None):
    response = call(gateway.http_port, "POST", f"/v1/moderate{query}", body, headers)
    return response.status, json.loads(response.data)


@pytest.mark.parametrize(("profile", "action"), ACTIONS.items())
def test_every_interface_gives_the_profile_s_verdict(
    colour_bundle, policy, server, gateway, tmp_path, capsys, profile, action
):
    async def through_asyncio():
        async with AsyncClient(server.address) as client:
            return await client.classify_many([image], profile=profile)

    image = picture(32)
    with Moderator(colour_bundle, policy) as moderator, Client(server.address) as client:
        verdict = moderator.classify(image, profile=profile)
        assert verdict.action == action
        assert client.classify_many([image], profile=profile) == [verdict]
    assert asyncio.run(through_asyncio()) == [verdict]
    stock = stock_call(server.address, **({"profile": profile} if profile else {}))
    assert stock.as_numpy("action").tolist() == [action.encode()]

    expected = json.loads(verdict.to_json())
    assert moderate(gateway, QUERIES[profile], image) == (200, {"path": "-", **expected})
    parts = moderate(gateway, QUERIES[profile], form(("a", "image/png", image)), FORM)
    assert parts == (200, [{"path": "a", **expected}])

    (file := tmp_path / "a.png").write_bytes(image)
    chosen = ["--profile", profile] if profile else []
    for source in (["--url", server.address], [f"--model={colour_bundle}", f"--policy={policy}"]):
        run(["scan", str(file), "--json", *source, *chosen])
        assert json.loads(capsys.readouterr().out) == {"path": str(file), **expected}


def test_one_inference_serves_every_profile_over_icap(gateway):
    logged = len(gateway.decisions())
    for profile, query in QUERIES.items():
        with IcapClient(gateway.icap_port, query) as icap:
            assert icap.options("respmod").status == 200
            assert (icap.respmod(picture(33)).status == 204) == (profile != "primary")
    lines = [(d["profile"], d["action"], d["cached"]) for d in gateway.decisions()[logged:]]
    assert lines == [(profile, action, bool(profile)) for profile, action in ACTIONS.items()]
    with IcapClient(gateway.icap_port, QUERIES["primary"]) as icap:
        assert icap.reqmod(picture(33)).http_status == 403


def test_squid_passes_the_profile_on(gateway):
    with Origin() as origin, running_squid(gateway, QUERIES["primary"]) as squid:
        response = call(squid, "GET", origin.offer(picture(34), "image/png"))
        origin.shutdown()
    assert response.headers["X-Tilegate"] == "block; reason=high_risk"


def test_an_unknown_profile_is_an_error(colour_bundle, policy, server, samples, capsys):
    with Moderator(colour_bundle, policy) as moderator, Client(server.address) as client:
        for classifier in (moderator, client):
            for name in ("primray", ""):
                with pytest.raises(InputError, match=f"unknown profile '{name}'.*'primary'"):
                    classifier.classify(picture(32), profile=name)
    with pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*unknown_profile"):
        stock_call(server.address, profile=7)
    assert run(["scan", *map(str, samples.values()), "--url", server.address, "--profile=x"]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)


@pytest.mark.parametrize(
    ("query", "reason", "icap_status"),
    [
        ("?profile=primray", "unknown_profile", 404),
        ("?profile=", "unknown_profile", 404),
        ("?profile=primary&profile=other", "unknown_profile", 404),
        ("?policy=primary", "unknown_parameter", 400),
        ("?primary", "unknown_parameter", 400),
    ],
)
def test_the_gateway_refuses_a_query_that_it_does_not_know(gateway, query, reason, icap_status):
    status, answer = moderate(gateway, query, picture(32))
    assert (status, answer["action"], answer["reason"]) == (400, "error", reason)
    for ask in (lambda icap: icap.options("reqmod"), lambda icap: icap.respmod(picture(32))):
        with IcapClient(gateway.icap_port, query) as icap:
            assert ask(icap).status == icap_status


def test_new_rules_load_no_model_and_new_sampling_does(policy, server, gateway):
    def processes():
        return set(psutil.Process(server.process.pid).children(recursive=True))

    def judged_from_cache():
        assert moderate(gateway, "?profile=new", picture(35))[1]["action"] == "block"
        return gateway.decisions()[-1]["cached"]

    before = processes()
    moderate(gateway, "", picture(35))
    added = POLICY + "[profiles.new]\nblock_restricted = 0.1"
    policy.write_text(added, "utf-8")
    assert server.reload().startswith("Replaced")
    assert judged_from_cache()
    assert processes() == before

    tags = {gateway_tag(gateway)}
    policy.write_text(f"max_views = 2\n{added}", "utf-8")
    assert server.reload().startswith("Replaced")
    assert processes() != before
    eventually(lambda: gateway_tag(gateway) not in tags)
    assert not judged_from_cache()


def gateway_tag(gateway):
    with IcapClient(gateway.icap_port) as icap:
        return icap.options("respmod").headers["istag"]
