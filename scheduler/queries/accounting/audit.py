from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

import django_filters
from django.db.models import QuerySet, Subquery
from typing_extensions import TypedDict

from scheduler import request_options
from scheduler.actors import MANAGER, Actor
from scheduler.db.names import natural_key, search
from scheduler.errors import Forbidden
from scheduler.models import AuditEntry, Project
from scheduler.queries.accounting import projects
from scheduler.queries.lookup import as_uuid

ENTRIES_SAMPLED = 10_000
FOR_MANAGERS = frozenset(
    [
        *("name", "project", "status", "kind", "flavor", "resources", "extra_specs", "zone", "image", "group", "lease"),
        *("expires_at", "metadata", "networks", "root_pool", "volumes", "power", *request_options.BY_NAME),
        *("start", "end", "count", "whole_hosts", "pool", "size_gb", "request", "policy", "scope", "max_per_scope"),
        *("cidr", "gateway", "dns", "quota", "members", "amounts", "verdict", "receiver", "prefix", "enabled"),
        *projects.SETTINGS,
    ]
)
"""The fields that a project's managers read. Any other may name a host, so a new one is hidden until it is here."""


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
    project = django_filters.CharFilter(method="of_project", label="Project")
    since = django_filters.IsoDateTimeFilter("time", "gte", label="From this date or time")
    before = django_filters.IsoDateTimeFilter("time", "lt", label="Before this date or time")

    def of_project(self, entries: QuerySet, name: str, reference: str) -> QuerySet:
        named = Project.objects.filter(name=reference).values("id")
        return entries.filter(project_id__in=[id] if (id := as_uuid(reference)) else named)


def visible(actor: Actor) -> QuerySet[AuditEntry]:
    if not actor.oversees:
        raise Forbidden("Only admins, operators and the managers of a project may see this.")
    entries = AuditEntry.objects.all()
    return entries if actor.sees_fleet else entries.filter(project_id__in=actor.projects_as(MANAGER))


def words_in_use(actor: Actor) -> dict[str, list[str]]:
    """The actors, verbs and nouns of the latest entries. Reading the whole log for them would be slow."""
    latest = visible(actor).order_by("-id").values("id")
    first = Subquery(latest[:1]) - ENTRIES_SAMPLED
    found = list(visible(actor).filter(id__gt=first).values("actor", "verb", "noun").distinct())
    return {name: sorted({each[name] for each in found}, key=natural_key) for name in ("actor", "verb", "noun")}


def describe(actor: Actor, entries: Sequence[AuditEntry]) -> list[AuditEntryView]:
    def shown(fields: dict[str, Any] | None) -> dict[str, Any] | None:
        return (
            fields if actor.sees_fleet else fields and {name: fields[name] for name in fields if name in FOR_MANAGERS}
        )

    return [
        AuditEntryView(
            time=entry.time,
            actor=entry.actor,
            verb=entry.verb,
            noun=entry.noun,
            object_id=entry.object_id,
            object_name=entry.object_name,
            before=shown(entry.before),
            after=shown(entry.after),
        )
        for entry in entries
    ]
