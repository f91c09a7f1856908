from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

import django_filters
from django.db.models import QuerySet, Subquery
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.db.names import natural_key, search
from scheduler.models import AuditEntry

ENTRIES_SAMPLED = 10_000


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
    q = django_filters.CharFilter("object_name", method=search, label="Search")
    actor = django_filters.CharFilter()
    verb = django_filters.CharFilter()
    noun = django_filters.CharFilter()
    object_id = django_filters.UUIDFilter()
    since = django_filters.IsoDateTimeFilter("time", "gte", label="From this date or time")
    before = django_filters.IsoDateTimeFilter("time", "lt", label="Before this date or time")


def visible(actor: Actor) -> QuerySet[AuditEntry]:
    actor.require_fleet_view()
    return AuditEntry.objects.all()


def words_in_use(actor: Actor) -> dict[str, list[str]]:
    """The actors, verbs and nouns of the latest entries. Reading the whole log for them would be slow."""
    latest = visible(actor).order_by("-id").values("id")
    first = Subquery(latest[:1]) - ENTRIES_SAMPLED
    found = list(visible(actor).filter(id__gt=first).values("actor", "verb", "noun").distinct())
    return {name: sorted({each[name] for each in found}, key=natural_key) for name in ("actor", "verb", "noun")}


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
