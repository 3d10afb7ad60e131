"""The supervisor's HTTP endpoint: `/metrics` for Prometheus, and `/health` for probes."""

import http.client
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from tilegate_server.listener import LOOPBACK, Listener, cannot_listen


@contextmanager
def monitoring(
    listener: Listener,
    registry: CollectorRegistry,
    step_metrics: Path,
    triton_port: Callable[[], int | None],
) -> Iterator[int]:
    """Serve in the background, and yield the port.

    `triton_port` gives the port of Triton's own metrics while Triton is healthy, and else None.
    """
    MultiProcessCollector(registry, str(step_metrics))  # type: ignore[no-untyped-call]

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            port = triton_port()
            status, body = HTTPStatus.NOT_FOUND, b"Try /metrics or /health.\n"
            if self.path == "/metrics":
                status, body = HTTPStatus.OK, generate_latest(registry) + _triton_metrics(port)
            elif self.path == "/health":
                status = HTTPStatus.OK if port else HTTPStatus.SERVICE_UNAVAILABLE
                body = f"{status.phrase}\n".encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments: object) -> None:
            """Scrapes are not worth a line each."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET

        def handle_error(self, *arguments: object) -> None:
            """A scraper that hangs up is not worth a traceback."""

    try:
        server = Server((listener.host, listener.metrics_port), Handler)
    except OSError as error:
        raise cannot_listen(listener.host, listener.metrics_port, error) from error
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _triton_metrics(port: int | None) -> bytes:
    if port is None:
        return b""
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=2)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read()
    except OSError:
        return b""
