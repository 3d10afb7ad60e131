"""Many images in one request, and many requests in one run of a step."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from harness import BackgroundServer, noise_animation, noise_jpeg
from tilegate import Moderator
from tilegate.contract import STEPS
from tilegate.decision.evidence import Evidence
from tilegate.errors import DeadlineError
from tilegate_client import AsyncClient, Client


@pytest.fixture(scope="module")
def server(mil_bundle, tmp_path_factory):
    (policy := tmp_path_factory.mktemp("batching") / "policy.toml").write_text(
        "[profiles.strict]\nblock_risk = 0\nblock_restricted = 0"
    )
    with BackgroundServer(mil_bundle, "--policy", policy) as server:
        server.policy = policy
        yield server


@pytest.fixture(scope="module")
def moderator(mil_bundle, server):
    with Moderator(mil_bundle, server.policy) as moderator:
        yield moderator


def stock_call(server, files):
    image = triton.InferInput("image", [len(files)], "BYTES")
    image.set_data_from_numpy(np.array(files, dtype=object))
    with triton.InferenceServerClient(server.address) as client:
        return client.infer("tilegate", [image])


def as_json(outcomes):
    return [json.loads(json.dumps(outcome.to_dict())) for outcome in outcomes]


def counts(server, model):
    """Its requests, and its runs."""
    with triton.InferenceServerClient(server.address) as client:
        [stats] = client.get_inference_statistics(model).model_stats
    return np.array([stats.inference_stats.success.count, stats.execution_count])


def test_each_image_of_a_stock_request_gets_its_own_answer(server, moderator):
    files = [noise_jpeg(1), b"text", noise_animation(2, 3, 4), b"", noise_jpeg(5)]
    result, expected = stock_call(server, files), moderator.classify_many(files)
    assert [*map(json.loads, result.as_numpy("verdict"))] == as_json(expected)
    assert [action.decode() for action in result.as_numpy("action")] == [e.action for e in expected]
    scores = result.as_numpy("scores").reshape(5, 7)
    np.testing.assert_allclose(scores[4], [*expected[4].scores.values()], rtol=1e-6)
    assert stock_call(server, [b"a", b"b"]).as_numpy("action").tolist() == [b"error"] * 2


def test_what_does_not_fit_one_request_says_so(server):
    files = [noise_jpeg(0), *(noise_animation(*range(n, n + 12)) for n in (10, 30, 50))]
    reasons = [json.loads(text)["reason"] for text in stock_call(server, files).as_numpy("verdict")]
    assert reasons.count("send_alone") == 1 and reasons[0] != "send_alone"
    with pytest.raises(InferenceServerException, match="1 to 32 images"):
        stock_call(server, [noise_jpeg(0)] * 33)


def test_views_beyond_one_request_are_scored_in_further_rounds(server, moderator):
    files = [noise_jpeg(0), noise_animation(*range(40)), noise_jpeg(1)]
    served = stock_call(server, files).as_numpy("evidence")
    assert [*map(Evidence.from_json, served)] == [*map(moderator.evidence, files)]
    slides = Evidence.from_json(served[1])
    assert (len(slides.views), slides.coverage) == (40, "complete")
    last = moderator.evidence(noise_animation(39, 0)).views[0]
    assert (slides.views[-1].name, slides.views[-1].logits) == ("frame 40", last.logits)


@pytest.mark.parametrize("kind", ["blocking", "asyncio"])
def test_waiting_calls_are_joined_and_each_gets_what_it_would_alone(server, moderator, kind):
    files = [noise_jpeg(seed) for seed in range(40)]
    files[9], files[17] = b"text", files[17][:30]
    files[20:23] = (noise_animation(*range(n, n + 12)) for n in (10, 30, 50))
    files[30] = noise_animation(*range(18))
    calls = [(data, "strict" if index % 5 == 4 else None) for index, data in enumerate(files)]
    expected = [moderator.classify_many([data], profile=profile)[0] for data, profile in calls]

    async def through_asyncio():
        async with AsyncClient(server.address) as client:
            return await asyncio.gather(*(client.classify_many([d], profile=p) for d, p in calls))

    before = counts(server, "tilegate")
    if kind == "asyncio":
        outcomes = asyncio.run(through_asyncio())
    else:
        with Client(server.address) as client, ThreadPoolExecutor(len(calls)) as pool:
            outcomes = list(pool.map(lambda c: client.classify_many([c[0]], profile=c[1]), calls))
    assert as_json(outcome for [outcome] in outcomes) == as_json(expected)
    assert (counts(server, "tilegate") - before)[0] < 38


def test_a_cancelled_or_late_call_leaves_the_others_their_verdicts(server):
    async def calls():
        async with AsyncClient(server.address) as client:
            tasks = [asyncio.create_task(client.classify(noise_jpeg(n))) for n in range(10)]
            late = asyncio.create_task(client.classify(noise_jpeg(0), timeout_s=1e-4))
            await asyncio.sleep(0)
            tasks.pop(4).cancel()  # the one that opened the joined request
            with pytest.raises(DeadlineError):
                await late
            return await asyncio.gather(*tasks)

    assert [verdict.views for verdict in asyncio.run(calls())] == [1] * 9


def test_every_step_takes_the_waiting_requests_together(server):
    before = {step.name: counts(server, step.name) for step in STEPS}
    with ThreadPoolExecutor(48) as pool:
        list(pool.map(lambda _: stock_call(server, [noise_jpeg(0)]), range(96)))
    for name, earlier in before.items():
        requests, runs = counts(server, name) - earlier
        assert runs < requests, name


def test_a_probe_overtakes_the_images_that_wait(server):
    async def still_waiting_after_a_probe():
        large = noise_animation(*range(16)) + bytes(2**19)  # so that it is not joined
        async with AsyncClient(server.address, timeout_s=120) as client:
            decoded = counts(server, "preprocess")[0]
            tasks = [asyncio.create_task(client.classify(large)) for _ in range(20)]
            while counts(server, "preprocess")[0] < decoded + 20:
                await asyncio.sleep(0.02)
            await client.probe()
            waiting = sum(not task.done() for task in tasks)
            await asyncio.gather(*tasks)
            return waiting

    assert asyncio.run(still_waiting_after_a_probe()) >= 4
