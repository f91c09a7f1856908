"""The queue as people read it: each request's place, why it is there, and what keeps it out."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from scheduler.actors import Actor
from scheduler.models import Request, Status
from scheduler.queries.accounting import projects, records
from scheduler.queries.scheduling import outlook
from scheduler.queries.scheduling.outlook import Place, QueueView
from scheduler.queries.workloads import requests


class WaitingView(QueueView):
    id: UUID
    """An atomic batch is listed once, as its first request."""
    name: str
    project: str
    count: int
    """How many requests it stands for."""
    flavor: str | None
    resources: dict[str, int]
    priority: int
    max_runtime: int | None
    since: datetime
    why: str
    """Why it has this position."""
    reason: str | None
    """Why it is not placed."""


def places(actor: Actor, project: str | None = None) -> list[Place]:
    in_order = outlook.current().in_order
    if project or not actor.sees_fleet:
        shown = {str(projects.chosen(actor, project).id)} if project else set(map(str, actor.projects))
        in_order = [place for place in in_order if place.entry.project in shown]
    return _still_waiting(in_order[: outlook.EXACT]) + in_order[outlook.EXACT :]


def _still_waiting(front: list[Place]) -> list[Place]:
    """The order of a long queue may be seconds old, and its first page would be of those that have just been placed."""
    statuses = Request.objects.filter(id__in=[place.request_id for place in front]).values_list("id", "status")
    waiting = {id for id, status in statuses if status == Status.WAITING}
    return [place for place in front if place.request_id in waiting]


def describe(actor: Actor, some: Sequence[Place]) -> list[WaitingView]:
    """Without those that have left the queue since its order was worked out."""
    rows = requests.visible(actor).filter(status=Status.WAITING, id__in=[place.request_id for place in some])
    views = {view["id"]: view for view in requests.describe(actor, list(rows))}
    return [
        WaitingView(
            position=place.position,
            id=view["id"],
            name=view["name"],
            project=view["project"],
            count=place.count,
            flavor=view["flavor"],
            resources=view["resources"],
            priority=place.entry.priority,
            max_runtime=view.get("max_runtime"),  # type: ignore[typeddict-item]
            since=records.time_of(place.entry.since),
            expected_start=view["queue"]["expected_start"],
            holding=view["queue"]["holding"],
            why=place.why,
            reason=view["reason"],
        )
        for place in some
        if (view := views.get(place.request_id)) and view["queue"]
    ]
