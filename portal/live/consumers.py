"""Websockets that follow the ledger's events from a revision on."""

import asyncio
import logging
from contextlib import suppress
from datetime import tzinfo
from typing import Any
from urllib.parse import parse_qsl

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.db import Error as DatabaseError

from portal.api.kit.wire import encode
from portal.live import credentials, rows
from portal.live.feed import PAGE, feed
from portal.pages.kit.access import browser_zone
from scheduler.actions.fleet import heartbeats
from scheduler.actions.load import reports as load_reports
from scheduler.actors import Actor
from scheduler.agent.protocol import HEARTBEAT_FRAME
from scheduler.errors import Invalid
from scheduler.events import REQUEST_CREATED
from scheduler.inputs import parse
from scheduler.models import Event
from scheduler.queries.accounting import events, snapshots

logger = logging.getLogger(__name__)
BAD_QUERY, ACCESS_ENDED, TRY_LATER = 4400, 4401, 1013
# Revocations wake a socket at once. This catches a token or session that merely expires.
RECHECK_SECONDS = 60


class Follower(AsyncWebsocketConsumer):
    channel_layer_alias = "none"
    """The feed listens for all sockets."""
    actor: Actor
    _task: asyncio.Task | None = None

    async def deliver(self, found: list[Event]) -> None:
        raise NotImplementedError

    async def relist(self) -> None:
        """Events were missed for good; `self.revision` is where the stream goes on."""
        raise NotImplementedError

    def read_query(self, query: dict[str, str]) -> events.Cursor:
        return parse(events.Cursor, query)

    async def connect(self) -> None:
        actor = await credentials.actor_of(self.scope) if credentials.from_our_origin(self.scope) else None
        if actor is None:
            await self.close()
            return
        head = await database_sync_to_async(snapshots.head)()
        await self.accept()
        try:
            cursor = self.read_query(dict(parse_qsl(self.scope["query_string"].decode("latin-1"))))
        except Invalid as refusal:
            await self.send_json({"type": "error", "detail": refusal.message})
            await self.close(BAD_QUERY)
            return
        self.actor, self.prefix = actor, cursor.prefix
        self.revision = head.revision if cursor.after is None else cursor.after
        self._due, self._recheck = asyncio.Event(), False
        feed.add(self)
        self._task = asyncio.create_task(self._follow())

    async def disconnect(self, code: int) -> None:
        if self._task:
            self._task.cancel()
            feed.remove(self)

    def wake(self, *, recheck_access: bool = False) -> None:
        self._recheck |= recheck_access
        self._due.set()

    async def send_json(self, message: Any) -> None:
        await self.send(encode(message).decode())

    async def _follow(self) -> None:
        loop = asyncio.get_running_loop()
        # An agent's credential does not expire.
        recheck_seconds = RECHECK_SECONDS * (60 if self.actor.host_id else 1)
        recheck_at = loop.time() + recheck_seconds
        try:
            while True:
                self._due.clear()
                if self._recheck or loop.time() >= recheck_at:
                    self._recheck, recheck_at = False, loop.time() + recheck_seconds
                    if _reach(await credentials.actor_of(self.scope)) != _reach(self.actor):
                        await self.close(ACCESS_ENDED)
                        return
                elif not await self._catch_up():
                    timer = loop.call_at(recheck_at, self._due.set)
                    await self._due.wait()
                    timer.cancel()
        except DatabaseError as error:
            logger.warning("Closing a socket, since the database did not answer: %s", error)
            await self.close(TRY_LATER)
        except OSError:
            return  # The peer went away while we were sending.

    async def _catch_up(self) -> bool:
        """True while there is more to send."""
        found, more = self._take_recent(), False
        if found is None:
            stored, self.revision = await self._read_stored()
            if stored is None:
                await self.relist()
                return True
            found, more = stored, len(stored) == PAGE
        if found:
            await self.deliver(found)
        return more

    def _take_recent(self) -> list[Event] | None:
        """None if the feed does not reach back far enough."""
        if (recent := feed.since(self.revision)) is None:
            return None
        self.revision = feed.revision
        return [each for each in recent if each.key.startswith(self.prefix) and events.may_see(self.actor, each)]

    @database_sync_to_async
    def _read_stored(self) -> tuple[list[Event] | None, int]:
        with snapshots.one_state():
            head = snapshots.head()
            if not events.can_replay(head, self.revision):
                return None, head.revision
            found = list(events.visible(self.actor, self.prefix).filter(revision__gt=self.revision)[:PAGE])
        return found, found[-1].revision if len(found) == PAGE else head.revision


def _reach(actor: Actor | None) -> object:
    return actor and (actor.role, set(actor.projects), actor.host_id)


class EventStream(Follower):
    """For programs: every event, one message each."""

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Any frame from an agent is its heartbeat. Channels' own dispatch would cost a trip to a thread for each.
        if message["type"] != "websocket.receive":
            await super().dispatch(message)
        elif self._task and not self._task.done() and self.actor.host_id:
            heartbeats.heard(self.actor.host_id)
            if (text := message.get("text")) and text != HEARTBEAT_FRAME:
                load_reports.heard(self.actor.host_id, text)

    async def deliver(self, found: list[Event]) -> None:
        for event in events.describe(self.actor, found):
            await self.send_json(event)

    async def relist(self) -> None:
        detail = "The events since your revision cannot be replayed. List again, and go on from this one."
        await self.send_json({"type": "relist", "revision": self.revision, "detail": detail})


class ChangeStream(Follower):
    """For pages: which keys changed, a few times a second at most."""

    MAX_KEYS = 50
    PAUSE_SECONDS = 0.2
    UNPAUSED = 3
    """Messages that go out at once after a quiet time, enough for one request to be placed and to start."""
    DECISION_SECONDS = 0.1
    """A new request waits this long for its decision, so that a page is drawn once and not twice."""
    _paid_until = 0.0
    _zone: tzinfo | None = None
    """The browser's, if it has asked for the changed rows of the list of requests."""

    def read_query(self, query: dict[str, str]) -> events.Cursor:
        if query.pop("rows", None):
            self._zone = browser_zone(credentials.cookies(self.scope))
        return super().read_query(query)

    def _keys(self, found: list[Event]) -> list[str]:
        keys = {event.key for event in found}
        if self.actor.sees_fleet:
            keys |= {f"host/{event.host_id}" for event in found if event.host_id}
        return sorted(keys if len(keys) <= self.MAX_KEYS else {key.partition("/")[0] + "/" for key in keys})

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        # A script cannot see the protocol's pings, so a page asks in this way whether the line is still alive.
        await self.send_json({"keys": [], "stalled": True} if feed.failing else {"keys": []})

    async def _events_that_follow(self) -> list[Event]:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._due.wait(), self.DECISION_SECONDS)
        return [] if self._recheck else self._take_recent() or []

    async def deliver(self, found: list[Event]) -> None:
        if found[-1].type == REQUEST_CREATED.name:
            found = found + await self._events_that_follow()
        message: dict[str, Any] = {"keys": self._keys(found)}
        if len(found) >= PAGE:
            self.revision, message["keys"] = max(self.revision, feed.revision), [""]
        elif self._zone and (changed := await rows.changed_by(found, self.actor, self._zone)):
            message["rows"] = list(changed.values())
            message["keys_without_rows"] = self._keys([event for event in found if event.key not in changed])
        await self.send_json({"revision": self.revision} | message)
        now = asyncio.get_running_loop().time()
        self._paid_until = max(self._paid_until, now - self.UNPAUSED * self.PAUSE_SECONDS) + self.PAUSE_SECONDS
        await asyncio.sleep(self._paid_until - now)

    async def relist(self) -> None:
        await self.send_json({"revision": self.revision, "keys": [""]})
