"""Checks a socket's right to a console again whenever an event may have changed it."""

import asyncio
from collections.abc import Awaitable, Callable

from portal.live.feed import feed
from scheduler.actors import Actor

# For a token or a session that merely expires, which makes no event.
RECHECK_SECONDS = 15


class AccessWatch:
    def __init__(self, actor: Actor, check: Callable[[], Awaitable[None]], keys: frozenset[str] = frozenset()) -> None:
        """`check` raises once access has ended. It follows a change to the actor, and an event with one of `keys`."""
        self.actor, self._check, self._keys = actor, check, keys
        self._due, self._revision = asyncio.Event(), feed.revision

    def wake(self, *, recheck_access: bool = False) -> None:
        recent, self._revision = feed.since(self._revision) if self._keys else [], feed.revision
        if recheck_access or recent is None or any(event.key in self._keys for event in recent):
            self._due.set()

    async def run(self) -> None:
        feed.add(self)
        try:
            while True:
                self._due.clear()
                await self._check()
                timer = asyncio.get_running_loop().call_later(RECHECK_SECONDS, self._due.set)
                await self._due.wait()
                timer.cancel()
        finally:
            feed.remove(self)
