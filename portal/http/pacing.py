"""Makes a tenant whose calls are costly wait in proportion, but only while there are others to make room for.

Threads are shared fairly, but one call can take a thousand times the processor and the ledger's lock that another does.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic

import cachetools
from django.db import Error

from portal.http.fair_queue import MAX_WAITING_PER_CALLER, TooManyCalls
from scheduler.actions.accounting import lock_time
from scheduler.actors import Actor
from scheduler.queries.accounting import writers

CPU_SHARE, CPU_BURST_SECONDS = 1 / 5, 0.5
LOCK_SHARE, LOCK_BURST_SECONDS = 1 / 40, 0.25
FREE_HOLD_SECONDS = 0.02
"""This much of each write is not charged as time under the lock."""
LONGEST_PAUSE_SECONDS = 60
MAX_WAIT_SECONDS = 20.0
OTHERS_SECONDS = 10
"""For this long after their last call, others count as present."""


class Paused(TooManyCalls):
    def __init__(self, seconds: float) -> None:
        wait = max(math.ceil(seconds), 1)
        super().__init__(f"Your recent calls were costly, and others need the server too. Try again in {wait} seconds.")
        self.headers = {"Retry-After": str(wait)}


@dataclass
class Cost:
    tenant: Actor | None = None
    cpu_seconds: float = 0
    lock_seconds: float = 0


_cost: ContextVar[Cost | None] = ContextVar("cost", default=None)


def charge_to(tenant: Actor) -> None:
    """A call for which this is not said costs its caller nothing."""
    if cost := _cost.get():
        cost.tenant = tenant


@contextmanager
def metered(cost: Cost) -> Iterator[None]:
    """Around the call, in its thread and its own context."""
    holds, elsewhere = list[float](), list[float]()
    _cost.set(cost)
    lock_time.holds.set(holds)
    lock_time.cpu_elsewhere.set(elsewhere)
    began = time.thread_time()
    yield
    cost.cpu_seconds = time.thread_time() - began + sum(elsewhere)
    if cost.tenant and (held := sum(max(seconds - FREE_HOLD_SECONDS, 0) for seconds in holds)):
        with suppress(Error):
            cost.lock_seconds = held if writers.others_wrote_lately(cost.tenant) else 0


@dataclass
class _Debt:
    share: float
    burst_seconds: float
    paid_at: float = -math.inf

    def add(self, seconds: float) -> None:
        now = monotonic()
        # The time that the call itself took counts toward its pause.
        unused = now - seconds - self.burst_seconds / self.share
        self.paid_at = min(max(self.paid_at, unused) + seconds / self.share, now + LONGEST_PAUSE_SECONDS)

    @property
    def pause(self) -> float:
        return self.paid_at - monotonic()


@dataclass
class _Account:
    cpu: _Debt = field(default_factory=lambda: _Debt(CPU_SHARE, CPU_BURST_SECONDS))
    lock: _Debt = field(default_factory=lambda: _Debt(LOCK_SHARE, LOCK_BURST_SECONDS))
    one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: int = 0

    def pause(self, writes: bool) -> float:
        return max(self.cpu.pause, self.lock.pause) if writes else self.cpu.pause

    def is_heavy(self, writes: bool) -> bool:
        """It has used over half of a burst."""
        debts = (self.cpu, self.lock) if writes else (self.cpu,)
        return any(debt.pause > -debt.burst_seconds / debt.share / 2 for debt in debts)


class Pacer:
    """Used on the event loop alone."""

    def __init__(self) -> None:
        self._accounts = cachetools.LRUCache[Hashable, _Account](10_000)
        self._latest_callers = cachetools.LRUCache[Hashable, float](2)

    @asynccontextmanager
    async def turn(self, caller: Hashable, *, writes: bool) -> AsyncIterator[Cost]:
        """Fill in the cost that it yields."""
        self._latest_callers[caller] = monotonic()
        account, cost = self._accounts.get(caller), Cost()
        heavy = account if account and account.is_heavy(writes) else None
        if heavy:
            await _wait(heavy, writes)
        try:
            yield cost
        finally:
            self._charge(caller, cost)
            if heavy:
                heavy.one_at_a_time.release()

    def _charge(self, caller: Hashable, cost: Cost) -> None:
        if not cost.tenant:
            return
        account = self._accounts.get(caller) or self._accounts.setdefault(caller, _Account())
        since = monotonic() - OTHERS_SECONDS
        if any(other != caller and at > since for other, at in list(self._latest_callers.items())):
            account.cpu.add(cost.cpu_seconds)
        if cost.lock_seconds:
            account.lock.add(cost.lock_seconds)


async def _wait(account: _Account, writes: bool) -> None:
    """Ends with `one_at_a_time` held. It is let go during a pause, so that reads pass the writes that wait."""
    if account.waiting >= MAX_WAITING_PER_CALLER:
        raise Paused(account.pause(writes))
    account.waiting += 1
    try:
        async with asyncio.timeout(MAX_WAIT_SECONDS):
            while True:
                await account.one_at_a_time.acquire()
                if (pause := account.pause(writes)) <= 0:
                    return
                account.one_at_a_time.release()
                await asyncio.sleep(pause)
    except TimeoutError:
        raise Paused(account.pause(writes)) from None
    finally:
        account.waiting -= 1
