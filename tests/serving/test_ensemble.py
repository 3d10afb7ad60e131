import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from harness import noise_animation, noise_jpeg
from tilegate import Moderator
from tilegate.errors import DeadlineError, ImageError, InputError, UnavailableError
from tilegate_client import AsyncClient, Client


def stock_call(address, data):
    image = triton.InferInput("image", [1], "BYTES")
    image.set_data_from_numpy(np.array([data], dtype=object))
    with triton.InferenceServerClient(address) as client:
        return client.infer("tilegate", [image])


@pytest.fixture
def nobody():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def test_a_stock_client_gets_moderators_scores_just_after_a_bad_file(
    cats_server, cats_bundle, samples
):
    with pytest.raises(InferenceServerException, match="not_an_image") as caught:
        stock_call(cats_server, b"<html>")
    assert caught.value.status() == "StatusCode.INVALID_ARGUMENT"
    assert "Traceback" not in str(caught.value)
    with Moderator(cats_bundle) as moderator:
        for name, action in (("chelsea", b"block"), ("coffee", b"allow")):
            result = stock_call(cats_server, samples[name].read_bytes())
            expected = list(moderator.classify(samples[name]).scores.values())
            assert result.as_numpy("action").tolist() == [action]
            np.testing.assert_allclose(result.as_numpy("scores"), expected, atol=1e-5)


def test_concurrent_callers_each_get_their_own_verdict(mil_server, mil_bundle):
    images = [noise_animation(n, n + 50, n + 99) if n % 3 else noise_jpeg(n) for n in range(18)]
    images[4] = b"no image"
    with Moderator(mil_bundle) as moderator:
        expected = moderator.classify_many(images)

    async def through_asyncio():
        async with AsyncClient(mil_server) as client:
            return await client.classify_many(images)

    with Client(mil_server) as client, ThreadPoolExecutor() as pool:
        blocking = pool.submit(client.classify_many, images)
        for outcomes in (asyncio.run(through_asyncio()), blocking.result()):
            assert isinstance(outcomes[4], ImageError)
            assert outcomes[4].to_dict() == expected[4].to_dict()
            assert outcomes[:4] + outcomes[5:] == expected[:4] + expected[5:]
    assert {expected[0].views, expected[1].views} == {1, 3}


def test_callers_cannot_administer_the_server(mil_server):
    with triton.InferenceServerClient(mil_server) as client:
        for call in (
            lambda: client.unload_model("tilegate"),
            client.get_system_shared_memory_status,
            client.get_trace_settings,
            client.get_log_settings,
        ):
            with pytest.raises(InferenceServerException, match="restricted"):
                call()


def test_a_missed_deadline_is_a_typed_error(mil_server):
    with Client(mil_server) as client:
        with pytest.raises(DeadlineError):
            client.classify(noise_jpeg(0), timeout_s=1e-4)
        assert client.classify(noise_jpeg(0)).views == 1


def test_a_server_that_is_down_is_a_typed_error_or_is_passed_over(nobody, mil_server):
    with Client(nobody) as client, pytest.raises(UnavailableError, match=nobody):
        client.classify(noise_jpeg(0))
    with Client(f"{nobody}, {mil_server}") as client:
        assert [client.classify(noise_jpeg(0)).views for _ in range(3)] == [1, 1, 1]


@pytest.mark.parametrize("url", ["localhost", "http://localhost:8001", ":8001", ""])
def test_an_address_must_be_host_and_port(url):
    with pytest.raises(InputError, match="HOST:PORT"):
        Client(url)
