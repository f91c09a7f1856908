from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

import django_filters
from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.models import AuditEntry


class AuditEntryView(TypedDict):
    time: datetime
    actor: str
    verb: str
    noun: str
    object_id: UUID
    object_name: str
    before: dict[str, Any] | None
    after: dict[str, Any] | None


class Filters(django_filters.FilterSet):
    q = django_filters.CharFilter("object_name", "icontains", label="Search")
    actor = django_filters.CharFilter()
    verb = django_filters.CharFilter()
    noun = django_filters.CharFilter()
    object_id = django_filters.UUIDFilter()


def visible(actor: Actor) -> QuerySet[AuditEntry]:
    actor.require_fleet_view()
    return AuditEntry.objects.all()


def describe(actor: Actor, entries: Sequence[AuditEntry]) -> list[AuditEntryView]:
    return [
        AuditEntryView(
            time=entry.time,
            actor=entry.actor,
            verb=entry.verb,
            noun=entry.noun,
            object_id=entry.object_id,
            object_name=entry.object_name,
            before=entry.before,
            after=entry.after,
        )
        for entry in entries
    ]
