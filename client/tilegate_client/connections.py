"""What the blocking and the asyncio client share: their settings and their servers."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from tilegate.classifier import Source, read_source
from tilegate.contract import PROBE_ID
from tilegate_client.call import DEFAULT_TIMEOUT_S, Call, probe_image
from tilegate_client.channel import Tls, connection_options, parse_addresses


class Connections:
    _connect: Callable[..., Any]
    """One of tritonclient's two `InferenceServerClient` classes."""

    def __init__(
        self,
        url: str | Sequence[str] = "localhost:8001",
        *,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        concurrency: int = 8,
        tls: Tls | None = None,
        retry_overload: bool = True,
    ) -> None:
        """Several addresses take turns. `timeout_s` covers one image, retries included."""
        self.timeout_s = timeout_s
        self.concurrency = concurrency
        self._retry_overload = retry_overload
        self._addresses = parse_addresses(url)
        options = connection_options(tls)
        self._servers = {address: self._connect(address, **options) for address in self._addresses}
        self._turns = itertools.count()

    def _call(self, data: Source, timeout_s: float | None, request_id: str = "") -> Call:
        return Call(
            read_source(data),
            self._addresses,
            next(self._turns),
            self.timeout_s if timeout_s is None else timeout_s,
            self._retry_overload,
            request_id,
        )

    def _probe_call(self, timeout_s: float | None) -> Call:
        return self._call(probe_image(), timeout_s, PROBE_ID)
