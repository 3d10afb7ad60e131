"""Running the gateway: both ports and the probe, in one event loop."""

import asyncio
import logging
import math
import os
import resource
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import uvicorn
import uvloop

from tilegate.errors import InputError
from tilegate_client import AsyncClient
from tilegate_gateway.budget import MemoryBudget
from tilegate_gateway.gate import Gate
from tilegate_gateway.http.app import make_app
from tilegate_gateway.http.protocol import LimitedProtocol
from tilegate_gateway.icap.server import IcapServer
from tilegate_gateway.records import Records
from tilegate_gateway.scorer import Scorer
from tilegate_gateway.settings import Handling, HttpSettings, IcapSettings, Limits

log = logging.getLogger(__name__)

_GRACE_S = 10


@dataclass(frozen=True)
class Service:
    connect: Callable[[], AsyncClient]
    icap: IcapSettings
    http: HttpSettings
    handling: Handling
    limits: Limits
    log_urls: bool


def serve(service: Service) -> None:
    """Run until SIGINT or SIGTERM. Decisions go to stdout."""
    # It warns of each damaged form, which the decision's own line reports.
    logging.getLogger("python_multipart").setLevel(logging.ERROR)
    # The usual soft limit of 1,024 open files is below our own limit on connections.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS reports no hard limit, and has one
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with _listen(service.icap) as icap, _listen(service.http) as http:
        uvloop.run(_run(service, icap, http))


async def _run(service: Service, icap: socket.socket, http: socket.socket) -> None:
    limits = service.limits
    async with service.connect() as client:
        scorer = Scorer(client, limits.cached_views, limits.media_timeout_s)
        records = Records(sys.stdout, with_urls=service.log_urls)
        records.healthy.set_function(lambda: scorer.fault is None)
        gate = Gate(scorer, records, service.handling, limits, MemoryBudget(limits.held_bytes))
        web = _web_server(gate, service.http)
        # uvicorn raises the signal again once it has stopped, which must not end ICAP's requests.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(web, "should_exit", True))
        await scorer.probe()
        async with (
            IcapServer(gate, service.icap).serving(icap, _GRACE_S),
            asyncio.TaskGroup() as tasks,
        ):
            watching = tasks.create_task(scorer.watch())
            log.info("ICAP on icap://%s/respmod and /reqmod", _address(icap))
            log.info("HTTP on %s://%s/", "https" if service.http.cert else "http", _address(http))
            await web.serve([http])
            watching.cancel()


def _web_server(gate: Gate, http: HttpSettings) -> uvicorn.Server:
    config = uvicorn.Config(
        make_app(gate, http.api_key),
        http=LimitedProtocol.within(gate.limits),
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=math.ceil(gate.limits.slow_s),
        timeout_graceful_shutdown=_GRACE_S,
        ssl_certfile=http.cert,
        ssl_keyfile=http.key,
        ssl_ca_certs=http.client_ca,
        ssl_cert_reqs=ssl.CERT_REQUIRED if http.client_ca else ssl.CERT_NONE,
    )
    try:
        config.load()
    except OSError as error:
        files = ", ".join(str(file) for file in (http.cert, http.key, http.client_ca) if file)
        raise InputError(f"cannot use the TLS files {files}: {error.strerror}") from error
    return uvicorn.Server(config)


def _listen(where: IcapSettings | HttpSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in where.host else socket.AF_INET
    try:
        return socket.create_server((where.host, where.port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise InputError(f"cannot listen on port {where.port} of {where.host}: {cause}") from error


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
