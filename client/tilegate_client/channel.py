"""How a client connects."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import grpc

from tilegate.contract import MAX_IMAGE_BYTES
from tilegate.errors import InputError

KEEPALIVE_MS = 6000


@dataclass(frozen=True)
class Tls:
    ca: Path | str | None = None
    """The certificates that the server's must chain to. None means the public authorities."""
    cert: Path | str | None = None
    """With `key`, this client's own certificate, for mutual TLS."""
    key: Path | str | None = None
    server_name: str | None = None
    """The name in the server's certificate, where it is not the address's host."""

    def credentials(self) -> grpc.ChannelCredentials:
        self.check_files()
        files = (self.ca, self.key, self.cert)
        return grpc.ssl_channel_credentials(*(f and Path(f).read_bytes() for f in files))

    def check_files(self) -> None:
        """Raise `InputError` for a file that cannot be used. gRPC would not say which, or why."""
        if (self.cert is None) != (self.key is None):
            raise InputError("a certificate and its key go together")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for file in filter(None, (self.ca, self.cert)):
            with _reading(file, "holds no certificate in PEM form"):
                context.load_verify_locations(file)
        if self.cert and self.key:
            with _reading(self.key, f"is not the key of {self.cert}, in PEM form with no password"):
                context.load_cert_chain(self.cert, self.key, password="")


@contextmanager
def _reading(file: Path | str, fault: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError as error:
        raise InputError(f"{file} {fault}") from error
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error


def parse_addresses(url: str | Sequence[str]) -> list[str]:
    """`HOST:PORT`, several with commas between them, or a list."""
    addresses = [address.strip() for address in (url.split(",") if isinstance(url, str) else url)]
    for address in addresses or [""]:
        host, _, port = address.rpartition(":")
        if not host or "/" in host or not port.isdecimal():
            raise InputError(f"{address!r} is not HOST:PORT, such as localhost:8001")
    return addresses


def open_channel(library: ModuleType, address: str, tls: Tls | None) -> Any:
    """`library` is `grpc` or `grpc.aio`."""
    if tls:
        return library.secure_channel(address, tls.credentials(), _channel_options(tls))
    return library.insecure_channel(address, _channel_options(tls))


def connection_options(tls: Tls | None) -> dict[str, Any]:
    """Keyword arguments for tritonclient's gRPC client."""
    return {"creds": tls and tls.credentials(), "channel_args": _channel_options(tls)}


def _channel_options(tls: Tls | None) -> list[tuple[str, int | str]]:
    options: dict[str, int | str] = {
        "grpc.max_send_message_length": MAX_IMAGE_BYTES + 2**16,
        # gRPC would wait up to two minutes before it noticed that a server is back.
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 1000,
        # Without these, a host that loses power stays in rotation until TCP gives up, after 15
        # minutes. They also set TCP_USER_TIMEOUT. Pings are sent only while a call is under way.
        "grpc.keepalive_time_ms": KEEPALIVE_MS,
        "grpc.keepalive_timeout_ms": KEEPALIVE_MS,
        "grpc.http2.ping_timeout_ms": KEEPALIVE_MS,
        "grpc.use_local_subchannel_pool": 1,
        # On a gateway `http_proxy` is often set, and may lead off the premises.
        "grpc.enable_http_proxy": 0,
        "grpc.lb_policy_name": "round_robin",
    }
    if tls and tls.server_name:
        options["grpc.ssl_target_name_override"] = tls.server_name
    return list(options.items())
