"""Shares a web process's threads among its callers in rotation, so that one's flood does not hold up the rest."""

import asyncio
import time
from collections import Counter, OrderedDict, deque
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from scheduler.actions.accounting import patience
from scheduler.errors import Refusal, Unavailable

MAX_WAITING_PER_CALLER = 500
MAX_WAITING = 5000
MAX_WAIT_SECONDS = 30.0


class TooManyCalls(Refusal):
    status = 429
    code = "throttled"


class FairQueue:
    def __init__(self, threads: int, *, spare: int = 0) -> None:
        """The `spare` threads are left for calls that do not pass this queue."""
        self._free = max(1, threads - spare)
        self._most_per_caller = max(1, threads * 2 // 5)
        self._running: Counter[Hashable] = Counter()
        self._queues: OrderedDict[Hashable, deque[asyncio.Future[None]]] = OrderedDict()
        self._waiting = 0

    @asynccontextmanager
    async def take(self, caller: Hashable) -> AsyncIterator[None]:
        if self._free and self._running[caller] < self._most_per_caller:
            self._begin(caller)
        else:
            await self._wait(caller)
        try:
            yield
        finally:
            self._end(caller)

    async def _wait(self, caller: Hashable) -> None:
        if len(self._queues.get(caller, ())) >= MAX_WAITING_PER_CALLER:
            raise TooManyCalls(f"{MAX_WAITING_PER_CALLER} of your calls are waiting already. Send fewer at once.")
        if self._waiting >= MAX_WAITING:
            raise Unavailable("The server has too many calls waiting. Try again shortly.", code="overloaded")
        turn = asyncio.get_running_loop().create_future()
        self._queues.setdefault(caller, deque()).append(turn)
        self._waiting += 1
        try:
            began = since = time.monotonic()
            await asyncio.wait([turn], timeout=MAX_WAIT_SECONDS)
            while not turn.done() and patience.saw_long_write(since) and since - began < patience.LONGEST_WAIT_SECONDS:
                since = time.monotonic()
                await asyncio.wait([turn], timeout=MAX_WAIT_SECONDS)
        except asyncio.CancelledError:
            self._end(caller) if turn.done() else self._leave(caller, turn)
            raise
        if not turn.done():
            self._leave(caller, turn)
            raise Unavailable("The server was too busy to start this call. Try again shortly.", code="overloaded")

    def _leave(self, caller: Hashable, turn: asyncio.Future[None]) -> None:
        self._waiting -= 1
        self._queues[caller].remove(turn)
        if not self._queues[caller]:
            del self._queues[caller]

    def _begin(self, caller: Hashable) -> None:
        self._free -= 1
        self._running[caller] += 1

    def _end(self, caller: Hashable) -> None:
        self._free += 1
        self._running[caller] -= 1
        if not self._running[caller]:
            del self._running[caller]
        for following, queue in self._queues.items():
            if self._running[following] < self._most_per_caller:
                turn = queue[0]
                self._queues.move_to_end(following)
                self._leave(following, turn)
                self._begin(following)
                turn.set_result(None)
                return
