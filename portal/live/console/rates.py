"""A project's consoles share one allowance in each web process. Past it they are slowed down, and lose nothing."""

import asyncio
from uuid import UUID
from weakref import WeakValueDictionary

BYTES_PER_SECOND = 2**20
MESSAGES_PER_SECOND = 200
"""Relayed, in both directions together."""
FRAMES_PER_SECOND = 1000
"""From viewers. Those that arrive together are relayed as one message."""
_BURST_SECONDS = 1


class Allowance:
    def __init__(self) -> None:
        self._paid_until = {"relay": 0.0, "frames": 0.0}

    async def relay(self, size: int) -> None:
        await self._spend("relay", max(size / BYTES_PER_SECOND, 1 / MESSAGES_PER_SECOND))

    async def take_frame(self, size: int) -> None:
        await self._spend("frames", max(size / BYTES_PER_SECOND, 1 / FRAMES_PER_SECOND))

    async def _spend(self, account: str, seconds: float) -> None:
        now = asyncio.get_running_loop().time()
        self._paid_until[account] = max(self._paid_until[account], now - _BURST_SECONDS) + seconds
        await asyncio.sleep(max(self._paid_until[account] - now, 0))


_allowances: WeakValueDictionary[UUID, Allowance] = WeakValueDictionary()


def allowance_of(project_id: UUID) -> Allowance:
    return _allowances.setdefault(project_id, Allowance())
