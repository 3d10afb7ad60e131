"""Where the server listens, and the checks that keep that safe."""

import ipaddress
import socket
from dataclasses import dataclass

from tilegate.errors import InputError
from tilegate_server.tls import ServerTls

LOOPBACK = "127.0.0.1"
USUAL_METRICS_PORT = 8002


@dataclass(frozen=True)
class Listener:
    host: str
    """An IP address."""
    port: int
    metrics_port: int
    tls: ServerTls | None

    @classmethod
    def checked(
        cls,
        host: str,
        port: int,
        metrics_port: int | None,
        tls: ServerTls | None,
        *,
        insecure: bool,
        embedded: bool,
    ) -> "Listener":
        """A port of 0 means any free one."""
        try:
            address = ipaddress.ip_address(LOOPBACK if host == "localhost" else host)
        except ValueError:
            raise InputError(f"--host takes an IP address, and {host!r} is none") from None
        if not address.is_loopback and embedded:
            raise InputError(
                "the embedded Triton has published code-execution flaws, so it listens on loopback "
                "only; to serve other hosts, run the container (see docs/deploying.md)"
            )
        if not address.is_loopback and not (tls or insecure):
            raise InputError(f"listening on {host} needs --tls-cert and --tls-key, or --insecure")
        host = str(address)
        port = free_port(host, port)
        if metrics_port is None:
            try:
                metrics_port = free_port(
                    host, 0 if port == USUAL_METRICS_PORT else USUAL_METRICS_PORT
                )
            except InputError:
                metrics_port = 0
        return cls(host, port, metrics_port, tls)

    @property
    def bracketed_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def address(self) -> str:
        return f"{self.bracketed_host}:{self.port}"

    @property
    def local_address(self) -> str:
        """Where this machine reaches it."""
        everywhere = ipaddress.ip_address(self.host).is_unspecified
        return f"{LOOPBACK}:{self.port}" if everywhere else self.address


def free_port(host: str = LOOPBACK, port: int = 0) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise cannot_listen(host, port, error) from error


def cannot_listen(host: str, port: int, error: OSError) -> InputError:
    cause = str(error.strerror).partition(" (")[0].lower()
    return InputError(f"cannot listen on port {port} of {host}: {cause}", "port")
