from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.db.names import search
from scheduler.engine.records import STORAGE
from scheduler.models import Claim, Consumer, Move, Project, Request, Volume
from scheduler.queries.filters import ReferenceFilter
from scheduler.queries.lookup import as_uuid


class ClaimView(TypedDict):
    consumer: UUID
    consumer_kind: str
    consumer_type: str | None
    request: str | None
    volume: str | None
    project: str
    """Our project's name, or the text that an outside service gave."""
    host: str
    provider: str
    in_pool: bool
    """The provider is a storage pool."""
    resource_class: str
    amount: int
    ends_at: datetime | None


class Filters(django_filters.FilterSet):
    q = django_filters.CharFilter("provider__name", method=search, label="Search")
    host = ReferenceFilter("provider__root", label="Host")
    provider = ReferenceFilter()
    consumer = django_filters.UUIDFilter("consumer_id", label="Consumer")
    consumer_kind = django_filters.ChoiceFilter("consumer__kind", choices=Consumer.Kind.choices, label="Consumer kind")
    resource_class = django_filters.CharFilter()


def visible(actor: Actor) -> QuerySet[Claim]:
    actor.require_fleet_view()
    return Claim.objects.select_related("consumer", "provider__root")


def describe(actor: Actor, claims: Sequence[Claim]) -> list[ClaimView]:
    requests = dict(Request.objects.filter(id__in={claim.consumer_id for claim in claims}).values_list("id", "name"))
    move_ids = {claim.consumer_id for claim in claims if claim.consumer.kind == Consumer.Kind.MOVE}
    requests |= Move.objects.filter(id__in=move_ids).values_list("id", "request__name")
    volume_ids = {claim.consumer_id for claim in claims if claim.consumer.kind == Consumer.Kind.VOLUME}
    volumes = dict(Volume.objects.filter(id__in=volume_ids).values_list("id", "name"))
    project_ids = {as_uuid(claim.consumer.project) for claim in claims} - {None}
    projects = {str(id): name for id, name in Project.objects.filter(id__in=project_ids).values_list("id", "name")}
    return [
        ClaimView(
            consumer=claim.consumer_id,
            consumer_kind=claim.consumer.kind,
            consumer_type=claim.consumer.type,
            request=requests.get(claim.consumer_id),
            volume=volumes.get(claim.consumer_id),
            project=projects.get(claim.consumer.project, claim.consumer.project),
            host=claim.provider.root.name,
            provider=claim.provider.name,
            in_pool=claim.provider.kind == STORAGE,
            resource_class=claim.resource_class,
            amount=claim.amount,
            ends_at=claim.ends_at,
        )
        for claim in claims
    ]
