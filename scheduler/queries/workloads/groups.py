from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine import metadata
from scheduler.engine.rules.groups import HOST_SCOPE
from scheduler.models import Group, Request, Status
from scheduler.queries import lookup
from scheduler.queries.accounting import snapshots, usage
from scheduler.queries.filters import NamedFilters, ReferenceFilter, referring


class GroupView(TypedDict):
    id: UUID
    name: str
    project: str
    policy: str
    scope: str
    max_per_scope: int
    members: list[str]
    hint: str | None
    """Set while no host has the scope."""
    created_at: datetime


class Filters(NamedFilters):
    project = ReferenceFilter()
    policy = django_filters.ChoiceFilter(choices=Group.Policy.choices)
    scope = django_filters.CharFilter()


def visible(actor: Actor) -> QuerySet[Group]:
    groups = Group.objects.select_related("project")
    return groups if actor.sees_fleet else groups.filter(project_id__in=list(actor.projects))


def find(actor: Actor, reference: str, project: str | None = None) -> Group:
    groups = visible(actor).filter(referring("project", project)) if project else visible(actor)
    return lookup.find(groups, reference, "group")


def _scope_hints(actor: Actor, scopes: set[str]) -> dict[str, str | None]:
    hints: dict[str, str | None] = dict.fromkeys(scopes)
    if keyed := scopes - {HOST_SCOPE, metadata.ZONE}:
        topology = snapshots.current().topology
        held = (topology.aggregates[id] for id, roots in usage.roots_by_aggregate(topology).items() if len(roots))
        in_use = {key for aggregate in held for key in aggregate.metadata}
        # Which keys the fleet has is not a tenant's to know.
        offered = {HOST_SCOPE, metadata.ZONE, *(in_use if actor.sees_fleet else ())}
        for scope in keyed - in_use:
            advice = f" Did you mean {meant}?" if (meant := metadata.near_miss(scope, offered)) else ""
            hints[scope] = f"No host has the key '{scope}', so this group's rule cannot be kept.{advice}"
    return hints


def describe(actor: Actor, groups: Sequence[Group]) -> list[GroupView]:
    members = defaultdict(list)
    live = Request.objects.filter(group__in=groups).exclude(status=Status.DELETED).order_by("sequence")
    for group_id, name in live.values_list("group_id", "name"):
        members[group_id].append(name)
    hints = _scope_hints(actor, {group.scope for group in groups})
    return [
        GroupView(
            id=group.id,
            name=group.name,
            project=group.project.name,
            policy=group.policy,
            scope=group.scope,
            max_per_scope=group.max_per_scope,
            members=members[group.id],
            hint=hints[group.scope],
            created_at=group.created_at,
        )
        for group in groups
    ]
