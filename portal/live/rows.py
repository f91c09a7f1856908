"""The changed rows of the list of requests, as HTML. Each is made once in a process, however many pages show it."""

import asyncio
from collections.abc import Hashable, Sequence
from datetime import tzinfo
from uuid import UUID

import cachetools
from channels.db import database_sync_to_async
from django.utils import timezone
from typing_extensions import TypedDict

from portal.pages.kit import lists
from portal.pages.workloads.requests import LISTING
from scheduler.actors import Actor
from scheduler.models import Event
from scheduler.queries.workloads import requests

PREFIX = "request/"
MAX_ROWS = 20
"""With more changes at once, a page fetches itself again."""


class Row(TypedDict):
    sequence: int
    html: str


_made = cachetools.LRUCache[Hashable, asyncio.Future[dict[str, Row]]](2000)
"""By an event and a kind of viewer. Used on the event loop alone."""


async def changed_by(found: Sequence[Event], actor: Actor, zone: tzinfo) -> dict[str, Row]:
    """By key, for events that the actor may see. A request that has left the list has no row."""
    latest = {event.key: event for event in found if event.key.startswith(PREFIX)}
    if len(latest) > MAX_ROWS:
        return {}
    viewer = actor.role, lists.layout(LISTING, actor), zone
    wanted = {key: (event.revision, event.time, viewer) for key, event in latest.items()}
    making = {key: _made.get(name) for key, name in wanted.items()}
    if missing := [key for key, task in making.items() if task is None or _has_failed(task)]:
        task = asyncio.ensure_future(_render(missing, actor, zone))
        for key in missing:
            making[key] = _made[wanted[key]] = task
    # Shielded, since other sockets wait for the same rows.
    made = {key: (await asyncio.shield(task)).get(key) for key, task in making.items() if task}
    return {key: row for key, row in made.items() if row}


def _has_failed(task: asyncio.Future) -> bool:
    return task.done() and (task.cancelled() or task.exception() is not None)


@database_sync_to_async
def _render(keys: list[str], actor: Actor, zone: tzinfo) -> dict[str, Row]:
    stored = requests.live_by_id(actor, [UUID(key.removeprefix(PREFIX)) for key in keys])
    with timezone.override(zone):
        rendered = lists.rows_html(LISTING, actor, requests.describe(actor, stored))
    pairs = zip(stored, rendered, strict=True)
    return {f"{PREFIX}{row.id}": Row(sequence=row.sequence, html=html) for row, html in pairs}
