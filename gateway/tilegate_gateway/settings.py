"""The operator's choices, checked when they are made."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tilegate.contract import MAX_IMAGE_BYTES
from tilegate.errors import InputError

Choice = Literal["pass", "withhold"]
Replacement = Literal["placeholder", "blur", "403"]
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

MAX_HEAD_BYTES = 2**16
"""The largest header of an ICAP or HTTP message. It is also Squid's own limit."""
_SHORTEST_KEY = 16


@dataclass(frozen=True)
class Handling:
    """What the ICAP side does with a verdict."""

    on_review: Choice
    on_error: Choice
    on_incomplete: Choice
    replacement: Replacement


@dataclass(frozen=True)
class Limits:
    body_bytes: int
    """The largest file that is judged whole, and the largest HTTP request."""
    held_bytes: int
    """The total size of the bodies that may wait for a verdict."""
    connections: int
    """The limit for each of the two ports."""
    slow_s: float
    cached_views: int
    media_timeout_s: float
    """The longest wait for the verdict on a video or PDF."""

    def __post_init__(self) -> None:
        if self.body_bytes > MAX_IMAGE_BYTES:
            raise InputError(f"the server takes no image over {MAX_IMAGE_BYTES >> 20} MiB")


@dataclass(frozen=True)
class IcapSettings:
    host: str
    port: int
    allowed: tuple[Network, ...]
    """If there are none, only loopback can connect, because nothing else is listened on."""

    def __post_init__(self) -> None:
        if not _is_loopback(self.host) and not self.allowed:
            raise InputError(f"ICAP on {self.host} needs --icap-allow with the proxies' addresses")

    def admits(self, peer: str) -> bool:
        address = ipaddress.ip_address(peer)
        return not self.allowed or any(address in network for network in self.allowed)


@dataclass(frozen=True)
class HttpSettings:
    host: str
    port: int
    api_key: str | None = field(repr=False)
    cert: Path | None
    key: Path | None
    client_ca: Path | None

    def __post_init__(self) -> None:
        if (self.cert or self.key or self.client_ca) and not (self.cert and self.key):
            raise InputError("HTTPS needs both --http-cert and --http-key")
        key = self.api_key
        if key is not None and not (
            len(key) >= _SHORTEST_KEY and key.isascii() and key.isprintable()
        ):
            raise InputError(
                f"the API key must be one line of {_SHORTEST_KEY} or more ASCII characters"
            )
        if not _is_loopback(self.host) and not (key or self.client_ca):
            raise InputError(
                f"HTTP on {self.host} needs an API key (--api-key-file or TILEGATE_API_KEY) "
                "or mutual TLS (--http-client-ca)"
            )


def read_api_key(file: Path | None, otherwise: str | None) -> str | None:
    try:
        key = file.read_text("utf-8-sig", errors="replace") if file else otherwise or None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    return key and key.strip()


def parse_networks(texts: list[str]) -> tuple[Network, ...]:
    """Each text has addresses or networks, with commas between them."""
    try:
        names = (name for text in texts for name in text.split(","))
        return tuple(ipaddress.ip_network(name.strip()) for name in names)
    except ValueError as error:
        raise InputError(f"--icap-allow: {error}") from None


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        raise InputError(f"the gateway listens on an IP address, and {host!r} is none") from None
