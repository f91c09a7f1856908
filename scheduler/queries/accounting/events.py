from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Annotated, Any, Union
from uuid import UUID

from django.db.models import QuerySet, Value
from django.db.models.functions import Left
from django.db.models.lookups import Exact
from pydantic import Field
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.events import data_types
from scheduler.inputs import Input, Line
from scheduler.models import Event, Ledger

EVERYONE = UUID(int=0)
"""As an event's project: every tenant may see it."""


class Cursor(Input):
    after: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    prefix: Line = ""


EventData: Any = Union[*data_types()]


class EventView(TypedDict):
    revision: int
    key: str
    type: str
    time: datetime
    data: EventData


def visible(actor: Actor, prefix: str = "") -> QuerySet[Event]:
    events = Event.objects.order_by("revision")
    if prefix:
        # SQLite's startswith ignores case.
        events = events.filter(Exact(Left("key", len(prefix)), Value(prefix)))
    if actor.host_id:
        return events.filter(host_id=actor.host_id)
    return events if actor.sees_fleet else events.filter(project_id__in=[EVERYONE, *actor.projects])


def may_see(actor: Actor, event: Event) -> bool:
    """`visible`, for an event that is already in memory."""
    if actor.host_id:
        return event.host_id == actor.host_id
    return actor.sees_fleet or event.project_id == EVERYONE or event.project_id in actor.projects


def can_replay(head: Ledger, after: int) -> bool:
    return head.replayable_after <= after <= head.revision


def history(actor: Actor, key: str, limit: int = 200, without: Sequence[str] = ()) -> list[EventView]:
    """The latest events of one object, oldest first."""
    return describe(actor, list(visible(actor).filter(key=key).exclude(type__in=without).reverse()[:limit])[::-1])


def as_tenants_see(event: Event) -> dict[str, Any]:
    return event.data | (event.for_tenants or {})


def describe(actor: Actor, events: Sequence[Event]) -> list[EventView]:
    return [
        EventView(
            revision=event.revision,
            key=event.key,
            type=event.type,
            time=event.time,
            data=event.data if actor.sees_hosts else as_tenants_see(event),
        )
        for event in events
    ]


def only_of(nouns: Collection[str], earlier: Ledger, later: Ledger) -> bool:
    """Whether all that happened between two states of the ledger happened to these kinds of object."""
    if earlier.doubted_revision != later.doubted_revision or not can_replay(later, earlier.revision):
        return False
    between = Event.objects.filter(revision__gt=earlier.revision)
    for noun in nouns:
        between = between.exclude(key__startswith=f"{noun}/")
    return earlier.revision == later.revision or not between.exists()
