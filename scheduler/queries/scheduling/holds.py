"""The room that is kept for waiting requests."""

from collections import Counter
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.models import Hold
from scheduler.queries.accounting import snapshots
from scheduler.redaction import Private, redacted


class HoldView(TypedDict):
    request_id: UUID
    """Of an atomic batch, its first."""
    request: str
    project: str
    keeps: str
    """`room`, `quota`, or `preempted_room`."""
    resources: dict[str, int]
    hosts: Private[list[str]]
    since: datetime
    start: datetime | None
    """When all of the room is expected to be free. Null if that is not known."""
    end: datetime | None


def visible(actor: Actor) -> QuerySet[Hold]:
    holds = Hold.objects.select_related("request__project").order_by("since", "request__sequence")
    return holds if actor.sees_fleet else holds.filter(project_id__in=list(actor.projects))


def on_host(actor: Actor, host_id: UUID) -> list[HoldView]:
    holds = snapshots.current().calendar.holds
    here = [id for id, hold in holds.items() if any(slot.host == str(host_id) for slot in hold.slots)]
    return describe(actor, list(visible(actor).filter(request_id__in=here)), host_id) if here else []


@redacted
def describe(actor: Actor, holds: list[Hold], host_id: UUID | None = None) -> list[HoldView]:
    """With `host_id`, only the room on that host."""
    topology, views = snapshots.current().topology, []
    for hold in holds:
        slots = [slot for slot in hold.slots if host_id is None or slot["host"] == str(host_id)]
        amounts = (Counter(amounts) for slot in slots for amounts in slot["allocation"].values())
        hosts = {slot["host"] for slot in slots} & topology.slots.keys()
        views.append(
            HoldView(
                request_id=hold.request_id,
                request=hold.request.name,
                project=hold.request.project.name,
                keeps="preempted_room" if hold.preempting else "room" if slots else "quota",
                resources=dict(sum(amounts, Counter[str]())) or hold.request.resources,
                hosts=sorted(topology.provider(id).name for id in hosts),
                since=hold.since,
                start=hold.start if hold.start_is_known else None,
                end=hold.end if hold.start_is_known else None,
            )
        )
    return views
