"""What the gateway adds to a gRPC call, and whether a crowd gets its own answers."""

import gzip
import http.client
import io
import itertools
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import brotli
import numpy as np
import zstandard
from PIL import Image

from tilegate.decision.verdict import Action, Verdict
from tilegate.errors import UnavailableError
from tilegate.system.progress import phase, track
from tilegate_benchmarks.gateway_process import BackgroundGateway
from tilegate_benchmarks.hardware import describe_machine
from tilegate_benchmarks.icap_client import IcapClient
from tilegate_benchmarks.inputs import encoded, sample_pictures
from tilegate_benchmarks.sample_page import sample_page
from tilegate_benchmarks.server_process import BackgroundServer
from tilegate_client import Client

MOST_ADDED_MS = 2.0
MOST_UNJUDGED_MS = 1.0
"""The target for a cached image, and for a body that is no image."""
MOST_SCANNING_MS = 2.0
"""The target for each 100 kB of text that has no picture in it."""
_QUICK_ROUNDS = 1000
_TEXT_UNIT_BYTES = 100_000
_JPEG = {"Content-Type": "image/jpeg"}
_ARCHIVE = {"Content-Type": "application/zip"}
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    "gzip": partial(gzip.compress, compresslevel=6),
    "br": partial(brotli.compress, quality=5),
    "zstd": zstandard.compress,
}

Call = Callable[[bytes], object]


@dataclass(frozen=True)
class Timing:
    case: str
    p50_ms: float
    p95_ms: float
    added_ms: float | None = None
    """The median of its differences from the gRPC call of the same round."""
    most_ms: float | None = None
    """The target for `added_ms`, or else for `p50_ms`."""


@dataclass(frozen=True)
class Crowd:
    protocol: str
    connections: int
    wrong: int
    lost: int
    seconds: float


@dataclass(frozen=True)
class GatewayReport:
    machine: Mapping[str, str]
    model: str
    mean_image_bytes: int
    timings: list[Timing]
    crowds: list[Crowd]

    def failures(self) -> list[str]:
        slow = [
            timing.case
            for timing in self.timings
            if timing.most_ms
            and (timing.p50_ms if timing.added_ms is None else timing.added_ms) > timing.most_ms
        ]
        return slow + [f"{c.protocol} crowd" for c in self.crowds if c.wrong or c.lost]


def measure_gateway(bundle: Path, rounds: int, connections: int) -> GatewayReport:
    photos = [encoded(picture, "JPEG", quality=85) for picture in sample_pictures()]
    with ExitStack() as stack:
        with phase("Starting the server and the gateway"):
            server = stack.enter_context(BackgroundServer(bundle))
            gateway = stack.enter_context(BackgroundGateway(server.address))
        grpc = stack.enter_context(Client(server.address))
        icap = stack.enter_context(IcapClient(gateway.icap_port))
        web = stack.enter_context(_connect(gateway))
        verdicts = [grpc.classify(photo) for photo in photos]
        calls: dict[str, Call] = {
            "gRPC": grpc.classify,
            "ICAP": lambda image: icap.respmod(image, _JPEG, preview=None),
            "HTTP": lambda image: _moderate(web, image),
        }
        timings = [*_new_images(calls, photos, rounds), *_unjudged(calls, icap, photos)]
        with phase("Timing text"):
            timings += _texts(icap)
        with phase(f"Opening {connections} connections at once"):
            crowds = [
                _crowd(protocol, gateway, list(zip(photos, verdicts, strict=True)), connections)
                for protocol in ("ICAP", "HTTP")
            ]
    size = sum(map(len, photos)) // len(photos)
    return GatewayReport(describe_machine(), verdicts[0].model, size, timings, crowds)


def _new_images(calls: Mapping[str, Call], photos: list[bytes], rounds: int) -> Iterator[Timing]:
    """Each round sends one photo by every way, in a random order, so that drift cancels."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    order = random.Random(0)
    for index in track(range(rounds), "Timing new images"):
        for name in order.sample(list(calls), len(calls)):
            times[name].append(_ms(calls[name], _unseen(photos[index % len(photos)])))
    direct = times.pop("gRPC")
    yield _timing("gRPC", direct)
    for name, taken in times.items():
        added_ms = float(np.median(np.subtract(taken, direct)))
        yield _timing(f"{name}, new image", taken, MOST_ADDED_MS, added_ms)


def _unjudged(calls: Mapping[str, Call], icap: IcapClient, photos: list[bytes]) -> Iterator[Timing]:
    archive = [b"PK\3\4" + random.Random(0).randbytes(50_000)]
    cases: dict[str, tuple[Call, list[bytes]]] = {
        "ICAP, cached image": (calls["ICAP"], photos),
        "HTTP, cached image": (calls["HTTP"], photos),
        "ICAP, 50 kB archive, preview": (partial(icap.respmod, headers=_ARCHIVE), archive),
        "ICAP, 50 kB archive, echo": (
            partial(icap.respmod, headers=_ARCHIVE, preview=None),
            archive,
        ),
    }
    for case, (call, bodies) in cases.items():
        sent = itertools.islice(itertools.cycle(bodies), len(bodies) + _QUICK_ROUNDS)
        yield _timing(case, [_ms(call, body) for body in sent][len(bodies) :], MOST_UNJUDGED_MS)


def _texts(icap: IcapClient) -> Iterator[Timing]:
    """The whole round trip. The longer page is too long to hold, so it is encoded anew."""
    for size, units, rounds in [("100 kB", 1, 200), ("10 MB", 100, 3)]:
        page = sample_page(units * _TEXT_UNIT_BYTES)
        for coding, compress in _COMPRESSORS.items():
            headers = {"Content-Type": "text/html", "Content-Encoding": coding}
            call, body = partial(icap.respmod, headers=headers, preview=None), compress(page)
            times = [_ms(call, body) / units for _ in range(rounds)]
            yield _timing(f"ICAP, {size} page, {coding}, per 100 kB", times, MOST_SCANNING_MS)


def _crowd(
    protocol: str, gateway: BackgroundGateway, known: list[tuple[bytes, Verdict]], count: int
) -> Crowd:
    """All connect first. Then each sends an image that nobody has sent before."""

    def is_right(client: IcapClient | http.client.HTTPConnection, index: int) -> bool | None:
        photo, verdict = known[index % len(known)]
        image = _unseen(photo)
        try:
            if not isinstance(client, IcapClient):
                return _moderate(client, image) == verdict
            answer = client.respmod(image, _JPEG, preview=None)
        except (OSError, http.client.HTTPException):
            return None
        if verdict.action is not Action.BLOCK:
            return answer.body == image
        is_blocked = answer.http_headers.get("x-tilegate", "").startswith(verdict.action)
        return is_blocked and _size(answer.body) == _size(image)

    with ExitStack() as stack, ThreadPoolExecutor(count) as pool:
        clients: list[IcapClient | http.client.HTTPConnection] = [
            stack.enter_context(IcapClient(gateway.icap_port))
            if protocol == "ICAP"
            else stack.enter_context(_connect(gateway))
            for _ in range(count)
        ]
        started = time.perf_counter()
        answers = list(pool.map(is_right, clients, range(count)))
        seconds = time.perf_counter() - started
    return Crowd(protocol, count, answers.count(False), answers.count(None), seconds)


def _connect(gateway: BackgroundGateway) -> closing[http.client.HTTPConnection]:
    connection = http.client.HTTPConnection("127.0.0.1", gateway.http_port, timeout=120)
    connection.connect()
    return closing(connection)


def _moderate(connection: http.client.HTTPConnection, image: bytes) -> Verdict | None:
    connection.request("POST", "/v1/moderate", image, _JPEG)
    response = connection.getresponse()
    body = response.read()
    return Verdict.from_json(body) if response.status == 200 else None


def _unseen(photo: bytes) -> bytes:
    """Decoders ignore what follows a JPEG's end, and the cache's hash does not."""
    return photo + random.randbytes(16)


def _size(image: bytes) -> tuple[int, int]:
    return Image.open(io.BytesIO(image)).size


def _ms(call: Call, body: bytes) -> float:
    started = time.perf_counter()
    try:
        call(body)
    except OSError as error:
        raise UnavailableError(f"the connection to the gateway was lost: {error}") from error
    return 1000 * (time.perf_counter() - started)


def _timing(
    case: str, times: Sequence[float], most_ms: float | None = None, added_ms: float | None = None
) -> Timing:
    p50_ms, p95_ms = map(float, np.percentile(times, [50, 95]))
    return Timing(case, p50_ms, p95_ms, added_ms, most_ms)
