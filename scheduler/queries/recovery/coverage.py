"""Whether each `ha` guest would be restarted if its host were lost, as a worker last found."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import Count, F, Q, QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.models import Request, Status
from scheduler.queries.filters import NamedFilters, ReferenceFilter

CHECKED = Q(coverage__host_id=F("host_id"))
STATES = {
    "covered": CHECKED & Q(coverage__covered=True),
    "uncovered": CHECKED & Q(coverage__covered=False),
    "unchecked": Q(coverage=None) | ~CHECKED,
}


class CoverageView(TypedDict):
    id: UUID
    name: str
    project: str
    host: str
    state: str
    """`covered`, `uncovered`, or `unchecked` since it came to this host."""
    loss: str | None
    """What was taken to be lost: its host, or what an aggregate of that host keeps room for."""
    destination: str | None
    """Where there would be room for it."""
    reason: str | None
    checked_at: datetime | None


class Filters(NamedFilters):
    state = django_filters.ChoiceFilter(
        choices=[(each, each.capitalize()) for each in STATES], method=lambda rows, _, state: rows.filter(STATES[state])
    )
    project = ReferenceFilter()
    host = ReferenceFilter()


def guests() -> QuerySet[Request]:
    return Request.objects.filter(ha=True, host__isnull=False).exclude(status=Status.REQUESTED_DELETE)


def visible(actor: Actor) -> QuerySet[Request]:
    actor.require_fleet_view()
    return guests().select_related("project", "host", "coverage")


def counts() -> dict[str, int]:
    return guests().aggregate(**{state: Count("id", filter=condition) for state, condition in STATES.items()})


def describe(actor: Actor, requests: Sequence[Request]) -> list[CoverageView]:
    return [_view(request) for request in requests]


def _view(request: Request) -> CoverageView:
    found = getattr(request, "coverage", None)
    found = found if found and found.host_id == request.host_id else None
    return CoverageView(
        id=request.id,
        name=request.name,
        project=request.project.name,
        host=str(request.host),
        state="unchecked" if found is None else "covered" if found.covered else "uncovered",
        loss=found and found.loss,
        destination=found and found.destination,
        reason=found and found.reason,
        checked_at=found and found.checked_at,
    )
