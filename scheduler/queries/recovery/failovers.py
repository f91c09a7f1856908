from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import Q, QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.errors import NotFound
from scheduler.models import Failover, FailoverStatus, Provider
from scheduler.models.failovers import AT_WORK, NEEDS_AN_ADMIN
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters, ReferenceFilter, StrictBooleanFilter

QUARANTINED = "Quarantined:"
"""Starts the reason for which such a host is disabled."""
IN_QUARANTINE = Q(disabled_by_admin=True, disabled_reason__startswith=QUARANTINED)
_FROM = {
    "proceed": (FailoverStatus.WAITING, FailoverStatus.NOT_NEEDED, FailoverStatus.DISMISSED, *NEEDS_AN_ADMIN),
    "dismiss": (FailoverStatus.WAITING, FailoverStatus.NOT_NEEDED, FailoverStatus.HELD, *AT_WORK),
}


class FailoverView(TypedDict):
    id: UUID
    name: str
    """Its host's."""
    host_id: UUID | None
    status: str
    reason: str
    silent_since: datetime
    created_at: datetime
    fenced_at: datetime | None
    """When the host was confirmed off."""
    ended_at: datetime | None
    """When the host was heard again."""
    actions: list[str]
    """Which of proceed and dismiss would change something now."""


class FailoverStepView(TypedDict):
    time: datetime
    kind: str
    """For the host, a status in lower case, or approved, fenced or quarantined. For a guest: left, stranded, move,
    placed, arrived or failed."""
    text: str
    request: str | None
    request_id: UUID | None
    move_id: UUID | None


class Filters(NamedFilters):
    status = django_filters.MultipleChoiceFilter(choices=FailoverStatus.choices, distinct=False)
    host = ReferenceFilter()
    open = StrictBooleanFilter("ended_at", lookup_expr="isnull")


def still_open() -> QuerySet[Failover]:
    return Failover.objects.filter(ended_at=None)


def quarantined() -> QuerySet[Provider]:
    return Provider.objects.filter(IN_QUARANTINE)


def visible(actor: Actor) -> QuerySet[Failover]:
    actor.require_fleet_view()
    return Failover.objects.all()


def find(actor: Actor, reference: str) -> Failover:
    """A host's name means its latest."""
    rows = visible(actor)
    latest = rows.filter(name=reference.replace("\x00", "\n")).order_by("-sequence")
    if found := rows.filter(id=lookup.as_uuid(reference) or UUID(int=0)).first() or latest.first():
        return found
    raise NotFound(f"There is no failover '{reference}'.")


def actions_of(failover: Failover) -> list[str]:
    return [] if failover.ended_at else [action for action, statuses in _FROM.items() if failover.status in statuses]


def describe(actor: Actor, failovers: Sequence[Failover]) -> list[FailoverView]:
    return [
        FailoverView(
            id=each.id,
            name=each.name,
            host_id=each.host_id,
            status=each.status,
            reason=each.reason,
            silent_since=each.silent_since,
            created_at=each.created_at,
            fenced_at=each.fenced_at,
            ended_at=each.ended_at,
            actions=actions_of(each),
        )
        for each in failovers
    ]


def steps(failover: Failover) -> list[FailoverStepView]:
    return [
        FailoverStepView(
            time=step.time,
            kind=step.kind,
            text=step.text,
            request=step.request_name,
            request_id=step.request_id,
            move_id=step.move_id,
        )
        for step in failover.steps.order_by("id")
    ]
