"""The threads in which an agent works. Slow fetches have their own, and no project may take all of either kind."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakValueDictionary

Result = TypeVar("Result")
PARTS = 4
"""One owner gets one of this many equal parts of a lane."""


class Lane:
    def __init__(self, name: str, width: int) -> None:
        self._threads = ThreadPoolExecutor(width, thread_name_prefix=f"agent-{name}")
        self._room, self._share = asyncio.Semaphore(width), max(width // PARTS, 1)
        self._shares: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def turn(self, owner: Hashable) -> AsyncIterator[None]:
        share = self._shares.setdefault(owner, asyncio.Semaphore(self._share))
        async with share, self._room:
            yield

    async def in_thread(self, work: Callable[[], Result]) -> Result:
        """During a turn."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, contextvars.copy_context().run, work)

    async def run(self, owner: Hashable, work: Callable[[], Result]) -> Result:
        async with self.turn(owner):
            return await self.in_thread(work)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class Lanes:
    steps: Lane = field(default_factory=lambda: Lane("step", 64))
    fetches: Lane = field(default_factory=lambda: Lane("fetch", 16))
    """For steps that must first pull or download an image."""
    consoles: Lane = field(default_factory=lambda: Lane("console", 16))
    """For opening and closing them. An open one needs no thread."""
