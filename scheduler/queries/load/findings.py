"""The running guests that are idle or oversized."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import django_filters
from django.db.models import F, IntegerField, QuerySet
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, Coalesce
from django.utils import timezone
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.db.names import search
from scheduler.engine.load import history
from scheduler.models import GuestLoad, Status
from scheduler.queries.filters import ReferenceFilter
from scheduler.queries.workloads import requests
from scheduler.redaction import Private, redacted

CURRENT_FOR = timedelta(hours=3)


class FindingView(TypedDict):
    id: UUID
    """The request's."""
    name: str
    project: str
    host: Private[str]
    finding: str
    """`idle` or `oversized`."""
    simulated: bool
    hours: int
    """In how many hours of the last week it was measured."""
    claimed_cpus: int
    mean_cpus: float
    peak_cpus: float
    enough_cpus: int
    claimed_memory_mb: int
    peak_memory_mb: int
    enough_memory_mb: int
    measured_at: datetime


class Filters(django_filters.FilterSet):
    q = django_filters.CharFilter("request__name", method=search, label="Search")
    finding = django_filters.ChoiceFilter(choices=GuestLoad.Finding.choices)
    project = ReferenceFilter("request__project")


def _claimed(resource_class: str) -> Any:
    return Coalesce(Cast(KeyTextTransform(resource_class, "request__resources"), IntegerField()), 0)


def visible(actor: Actor) -> QuerySet[GuestLoad]:
    """One that has been resized is left out until its new size has been judged."""
    rows = GuestLoad.objects.filter(
        finding__isnull=False,
        measured_at__gt=timezone.now() - CURRENT_FOR,
        request__in=requests.visible(actor).filter(status=Status.RUNNING),
        claimed_cpus=_claimed("VCPU") + _claimed("PCPU"),
        claimed_memory_mb=_claimed("MEMORY_MB"),
    )
    names = {"name": F("request__name"), "project": F("request__project__name"), "host": F("request__host__name")}
    return rows.defer("hourly").annotate(**names)


@redacted
def describe(actor: Actor, rows: Sequence[Any]) -> list[FindingView]:
    return [_view(row) for row in rows]


def _view(row: Any) -> FindingView:
    cpus, memory_mb = history.enough(row.peak_cpus, row.peak_memory_mb, row.claimed_cpus, row.claimed_memory_mb)
    known = vars(row) | {"id": row.pk, "enough_cpus": cpus, "enough_memory_mb": memory_mb}
    return {name: known[name] for name in FindingView.__annotations__}  # type: ignore[return-value]
