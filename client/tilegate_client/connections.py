"""What the blocking and the asyncio client share: their settings and their servers."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from tilegate.contract import MAX_IMAGE_BYTES
from tilegate.files.inputs import Source
from tilegate.media import is_media
from tilegate_client.call import DEFAULT_MEDIA_TIMEOUT_S, DEFAULT_TIMEOUT_S, Call
from tilegate_client.channel import Tls, open_channel, parse_addresses
from tilegate_client.joining import Joiner
from tilegate_client.messages import INFER_METHOD


def is_large_media(source: Source) -> bool:
    """If so, `large_media` judges it. That is imported only then, as it slows the start."""
    try:
        size = source.stat().st_size if isinstance(source, Path) else len(source)
    except OSError:
        return False  # reading it will say why
    return size > MAX_IMAGE_BYTES and is_media(source)


class Connections:
    _grpc: ModuleType
    """`grpc` or `grpc.aio`."""

    def __init__(
        self,
        url: str | Sequence[str] = "localhost:8001",
        *,
        timeout_s: float | None = None,
        concurrency: int = 8,
        tls: Tls | None = None,
        retry_overload: bool = True,
    ) -> None:
        """Several addresses take turns. `timeout_s` covers one file, retries included.

        By default an image may take 30 seconds, and a video or PDF 15 minutes.
        """
        self.timeout_s = DEFAULT_TIMEOUT_S if timeout_s is None else timeout_s
        self._media_timeout_s = DEFAULT_MEDIA_TIMEOUT_S if timeout_s is None else timeout_s
        self.concurrency = concurrency
        self._retry_overload = retry_overload
        self._addresses = parse_addresses(url)
        self._channels = {at: open_channel(self._grpc, at, tls) for at in self._addresses}
        self._infer = {
            address: channel.unary_unary(INFER_METHOD)
            for address, channel in self._channels.items()
        }
        self._joiner = Joiner()
        self._turns = itertools.count()

    def _timeout_for(self, data: bytes, timeout_s: float | None) -> float:
        if timeout_s is not None:
            return timeout_s
        return self._media_timeout_s if is_media(data) else self.timeout_s

    def _call(self, timeout_s: float | None) -> Call:
        return Call(
            self._addresses,
            next(self._turns),
            self.timeout_s if timeout_s is None else timeout_s,
            self._retry_overload,
        )
