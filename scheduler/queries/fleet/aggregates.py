from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.models import Aggregate, AggregateMember
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters, ReferenceFilter


class AggregateView(TypedDict):
    id: UUID
    name: str
    zone: str | None
    metadata: dict[str, str]
    hosts: list[str]
    other_providers: list[str]
    """Members that are children of a host, or shared pools."""
    created_at: datetime


class Filters(NamedFilters):
    zone = django_filters.CharFilter()
    host = ReferenceFilter("providers", label="Host")
    key = django_filters.CharFilter("metadata", "has_key", label="Metadata key")


def visible(actor: Actor) -> QuerySet[Aggregate]:
    actor.require_fleet_view()
    return Aggregate.objects.all()


def find(actor: Actor, reference: str) -> Aggregate:
    return lookup.find(visible(actor), reference, "aggregate")


def describe(actor: Actor, aggregates: Sequence[Aggregate]) -> list[AggregateView]:
    members = defaultdict(list)
    memberships = AggregateMember.objects.filter(aggregate__in=aggregates)
    for aggregate_id, is_host, name in memberships.values_list("aggregate_id", "provider__is_host", "provider__name"):
        members[aggregate_id, is_host].append(name)
    return [
        AggregateView(
            id=aggregate.id,
            name=aggregate.name,
            zone=aggregate.zone,
            metadata=aggregate.metadata,
            hosts=sorted(members[aggregate.id, True]),
            other_providers=sorted(members[aggregate.id, False]),
            created_at=aggregate.created_at,
        )
        for aggregate in aggregates
    ]
