"""The memory and the time that a sender may use."""

import asyncio
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Self, TypeVar

from tilegate.errors import ImageError, OverloadedError

T = TypeVar("T")
SLOWEST_BYTES_PER_S = 1024
SHORT_MEDIA_BYTES = 4 * 2**20
"""Clips and segments up to this size do not compete with longer files for memory or the server."""


@dataclass
class MemoryBudget:
    """Shared by all connections, because the limits on one body and on connections multiply."""

    total_bytes: int
    used_bytes: int = 0


class RequestBudget:
    """One request's share of memory and time. Leaving its `with` block returns the memory."""

    def __init__(self, memory: MemoryBudget, slow_s: float) -> None:
        self._memory = memory
        self.held_bytes = 0
        self.is_for_media = False
        """Video and PDF are held for long, so they must leave some of the memory to images."""
        self._slow_s = self._credit_s = slow_s

    @property
    def is_spent(self) -> bool:
        share = 1.0
        if self.is_for_media:
            share = 1 / 2 if self.held_bytes > SHORT_MEDIA_BYTES else 3 / 4
        return self._memory.used_bytes > share * self._memory.total_bytes

    def note(self, count: int) -> None:
        """Declare how many bytes the request holds now."""
        self._memory.used_bytes += count - self.held_bytes
        self.held_bytes = count

    def hold(self, count: int) -> None:
        """As `note`, but raises `OverloadedError` if there is no room for more."""
        grows = count > self.held_bytes
        self.note(count)
        if grows and self.is_spent:
            raise overloaded()

    async def receive(self, reading: Awaitable[bytes]) -> bytes:
        """Raises `TimeoutError` once the sender is `slow_s` behind the slowest rate."""
        started = time.monotonic()
        async with asyncio.timeout(self._credit_s):
            data = await reading
        gained_s = len(data) / SLOWEST_BYTES_PER_S - (time.monotonic() - started)
        self._credit_s = min(self._credit_s + gained_s, self._slow_s)
        return data

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.hold(0)


def overloaded() -> OverloadedError:
    return OverloadedError("the gateway holds too many bodies at once")


def check_size(count: int, limit: int) -> None:
    if count > limit:
        raise ImageError(f"the body is over the limit of {limit:,} bytes", "too_many_bytes")
