from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import Q, QuerySet
from typing_extensions import TypedDict

from scheduler import redaction
from scheduler.actors import Actor
from scheduler.db.names import search
from scheduler.engine.explanation import Explanation
from scheduler.engine.moves import excess
from scheduler.engine.records import Allocation
from scheduler.errors import NotFound
from scheduler.models import Move, MoveStatus, Provider
from scheduler.queries import lookup
from scheduler.queries.filters import ReferenceFilter, referring
from scheduler.queries.workloads import demands
from scheduler.redaction import Private, redacted


class MoveView(TypedDict):
    id: UUID
    request: str
    request_id: UUID
    project: str
    owner: str
    kind: str
    status: str
    source: Private[str]
    destination: Private[str]
    old_flavor: str | None
    flavor: str | None
    old_resources: dict[str, int]
    resources: dict[str, int]
    by_agents: bool
    """False on unmanaged hosts, where automation or an admin does the work and then confirms."""
    auto_confirm: bool
    leg: int
    """1 on the way there, and higher on the way back."""
    reason: Private[str]
    created_at: datetime
    status_at: datetime


class Filters(django_filters.FilterSet):
    q = django_filters.CharFilter("request__name", method=search, label="Search")
    status = django_filters.MultipleChoiceFilter(choices=MoveStatus.choices, distinct=False)
    kind = django_filters.ChoiceFilter(choices=Move.Kind.choices)
    request = ReferenceFilter()
    project = ReferenceFilter("request__project", label="Project")


class FleetFilters(Filters):
    source = ReferenceFilter()
    destination = ReferenceFilter()
    host = django_filters.CharFilter(method="at_either_end", label="Host")

    def at_either_end(self, moves: QuerySet[Move], name: str, reference: str) -> QuerySet[Move]:
        return moves.filter(referring("source", reference) | referring("destination", reference))


def filters_for(actor: Actor) -> type[Filters]:
    return FleetFilters if actor.sees_hosts else Filters


def rows() -> QuerySet[Move]:
    return Move.objects.select_related("source", "destination", *(f"request__{name}" for name in demands.RELATED))


def touching(host_id: UUID) -> Q:
    return Q(source_id=host_id) | Q(destination_id=host_id)


def visible(actor: Actor) -> QuerySet[Move]:
    if actor.host_id:
        return rows().filter(touching(actor.host_id))
    return rows() if actor.sees_fleet else rows().filter(request__project_id__in=list(actor.projects))


def find(actor: Actor, reference: str) -> Move:
    if (id := lookup.as_uuid(reference)) and (move := visible(actor).filter(id=id).first()):
        return move
    raise NotFound(f"There is no move '{reference}'.")


@redacted
def describe(actor: Actor, moves: Sequence[Move]) -> list[MoveView]:
    def name(host: Provider | None, end: dict) -> str:
        return host.name if host else end["host"]

    return [
        MoveView(
            id=move.id,
            request=move.request.name,
            request_id=move.request_id,
            project=move.request.project.name,
            owner=move.owner,
            kind=move.kind,
            status=move.status,
            source=name(move.source, move.before),
            destination=name(move.destination, move.after),
            old_flavor=move.before["size"]["flavor_name"],
            flavor=move.after["size"]["flavor_name"],
            old_resources=move.before["size"]["resources"],
            resources=move.after["size"]["resources"],
            by_agents=move.by_agents,
            auto_confirm=move.auto_confirm,
            leg=move.leg,
            reason=redaction.reason(move.reason, move.tenant_reason),
            created_at=move.created_at,
            status_at=move.status_at,
        )
        for move in moves
    ]


@redacted
def explanation(actor: Actor, move: Move) -> Explanation:
    return move.explanation


def allocation_of(move: Move) -> Allocation:
    """What an open move holds beside its request. A disk is copied between hosts, unless it is in a storage pool."""
    here, pool = move.here["allocation"], str(move.request.root_pool_id)
    return excess(move.there["allocation"], here if move.in_place else {pool: here.get(pool, {})})
