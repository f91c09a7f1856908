from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from uuid import UUID

from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.db import prepared
from scheduler.errors import Invalid
from scheduler.models import Project
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters, StrictBooleanFilter

SETTINGS = ("confined", "share", "max_priority", "queue_over_quota", "approval_above", "max_lifetime")


class ProjectView(TypedDict):
    id: UUID
    name: str
    quota: dict[str, int]
    used: dict[str, int]
    confined: bool
    share: float
    max_priority: int
    queue_over_quota: bool
    approval_above: dict[str, int]
    max_lifetime: int | None
    created_at: datetime


class Filters(NamedFilters):
    confined = StrictBooleanFilter()


def visible(actor: Actor) -> QuerySet[Project]:
    return Project.objects.all() if actor.sees_fleet else Project.objects.filter(id__in=list(actor.projects))


def find(actor: Actor, reference: str) -> Project:
    return lookup.find(visible(actor), reference, "project")


def chosen(actor: Actor, reference: str | None) -> Project:
    """The project that an input names, or else the caller's only one."""
    if reference:
        return lookup.resolve(visible(actor), reference, "project")
    own = [project for each in islice(actor.projects, 2) if (project := prepared.with_id(Project, each))]
    if not own and actor.is_admin:
        own = list(Project.objects.filter(name="admin"))
    if len(own) != 1:
        raise Invalid(f"Name the project: you belong to {'several' if own else 'none'}.", field="project")
    return own[0]


def settings_of(project: Project) -> dict[str, object]:
    return {name: getattr(project, name) for name in SETTINGS}


def describe(actor: Actor, projects: Sequence[Project]) -> list[ProjectView]:
    return [
        ProjectView(
            id=project.id,
            name=project.name,
            quota=project.quota,
            used=dict.fromkeys(["requests", *project.quota], 0) | project.used,
            **settings_of(project),  # type: ignore[typeddict-item]
            created_at=project.created_at,
        )
        for project in projects
    ]
