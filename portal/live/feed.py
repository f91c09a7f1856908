"""One reader of the events table per process, which keeps the latest events and wakes the sockets they concern."""

import asyncio
import logging
from collections import defaultdict, deque
from itertools import takewhile
from typing import Protocol

from channels.db import database_sync_to_async

from portal.live import wakeup_channel
from scheduler.actors import Actor
from scheduler.models import Event, Ledger
from scheduler.queries.accounting import snapshots

logger = logging.getLogger(__name__)
POLL_SECONDS = 1.0
PAGE = 1000
BUFFERED = 5000


class Listener(Protocol):
    actor: Actor

    def wake(self, *, recheck_access: bool = False) -> None: ...


class Feed:
    def __init__(self) -> None:
        self.revision = 0
        self.failing = False
        self._buffer: deque[Event] = deque()
        self._buffer_starts_after = 0
        self._listeners: dict[str | None, set[Listener]] = defaultdict(set)
        """Agents by their host's key, and everyone else under None."""
        self._tasks: list[asyncio.Task] = []

    def add(self, listener: Listener) -> None:
        self._listeners[_audience(listener)].add(listener)
        if not self._tasks:
            due = asyncio.Event()
            self._reset(-1)
            self._tasks = [asyncio.create_task(self._read(due)), asyncio.create_task(wakeup_channel.listen(due))]

    def remove(self, listener: Listener) -> None:
        audience = _audience(listener)
        self._listeners[audience].discard(listener)
        if not self._listeners[audience]:
            del self._listeners[audience]
        if not self._listeners:
            while self._tasks:
                self._tasks.pop().cancel()

    def since(self, revision: int) -> list[Event] | None:
        """Every event after the revision and up to `self.revision`, or None if the buffer cannot tell."""
        if not self._buffer_starts_after <= revision <= self.revision:
            return None
        return list(takewhile(lambda event: event.revision > revision, reversed(self._buffer)))[::-1]

    def _reset(self, revision: int) -> None:
        self._buffer.clear()
        self.revision = self._buffer_starts_after = revision

    async def _read(self, due: asyncio.Event) -> None:
        while True:
            due.clear()
            try:
                while await self._read_page():
                    pass
                self.failing = False
            except Exception as error:
                self.failing = True
                logger.warning("Cannot read events, and will try again: %s", error)
            timer = asyncio.get_running_loop().call_later(POLL_SECONDS, due.set)
            await due.wait()
            timer.cancel()

    async def _read_page(self) -> bool:
        head, events = await _events_after(self.revision)
        if not head.replayable_after <= self.revision <= head.revision:
            self._reset(head.revision)
            for listener in set().union(*self._listeners.values()):
                listener.wake(recheck_access=True)
            return False
        self._buffer.extend(events)
        self.revision = events[-1].revision if len(events) == PAGE else head.revision
        while len(self._buffer) > BUFFERED:
            self._buffer_starts_after = self._buffer.popleft().revision
        if events:
            self._wake_for(events)
        return len(events) == PAGE

    def _wake_for(self, events: list[Event]) -> None:
        keys = {event.key for event in events}
        for listener in self._listeners.get(None, ()):
            listener.wake(recheck_access=f"user/{listener.actor.user_id}" in keys)
        for host in {f"host/{event.host_id}" for event in events}:
            for listener in self._listeners.get(host, ()):
                listener.wake(recheck_access=host in keys)


def _audience(listener: Listener) -> str | None:
    return f"host/{listener.actor.host_id}" if listener.actor.host_id else None


@database_sync_to_async
def _events_after(revision: int) -> tuple[Ledger, list[Event]]:
    head = snapshots.head()
    if not 0 <= revision < head.revision:
        return head, []
    return head, list(
        Event.objects.filter(revision__gt=revision, revision__lte=head.revision).order_by("revision")[:PAGE]
    )


feed = Feed()
