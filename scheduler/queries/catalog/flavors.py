from collections.abc import Iterable, Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import Q, QuerySet, prefetch_related_objects
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.models import Flavor
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters, StrictBooleanFilter
from scheduler.queries.workloads import demands, implied_specs
from scheduler.redaction import Private, redacted


class FlavorView(TypedDict):
    id: UUID
    name: str
    resources: dict[str, int]
    extra_specs: dict[str, str]
    specs_without_effect: list[str]
    """Passed to the host. Neither placement nor Moorage's drivers heed them."""
    description: str
    public: bool
    projects: Private[list[str]]
    """Those that may use it, unless it is public."""
    compute_id: str
    created_at: datetime


class Filters(NamedFilters):
    public = StrictBooleanFilter()


def open_to(project_ids: Iterable[UUID]) -> QuerySet[Flavor]:
    shared = Flavor.projects.through.objects.filter(project_id__in=list(project_ids))
    return Flavor.objects.filter(Q(public=True) | Q(id__in=shared.values("flavor_id")))


def visible(actor: Actor) -> QuerySet[Flavor]:
    return Flavor.objects.all() if actor.sees_fleet else open_to(actor.projects)


def usable(actor: Actor, project_id: UUID) -> QuerySet[Flavor]:
    """For a request or lease of the project."""
    return Flavor.objects.all() if actor.sizes_as_admin else open_to([project_id])


def compute_id(flavor: Flavor) -> str:
    return flavor.compute_id or str(flavor.id)


def with_compute_id(flavors: QuerySet[Flavor], text: str) -> QuerySet[Flavor]:
    return flavors.filter(Q(compute_id=text) | Q(compute_id=None, id=lookup.as_uuid(text)))


def find(actor: Actor, reference: str) -> Flavor:
    return lookup.find(visible(actor), reference, "flavor")


@redacted
def describe(actor: Actor, flavors: Sequence[Flavor]) -> list[FlavorView]:
    aliases = implied_specs.Aliases()
    prefetch_related_objects([flavor for flavor in flavors if not flavor.public], "projects")
    return [
        FlavorView(
            id=flavor.id,
            name=flavor.name,
            resources=flavor.resources,
            extra_specs=flavor.extra_specs,
            specs_without_effect=list(demands.specs_of_flavor(flavor, aliases).inert),
            description=flavor.description,
            public=flavor.public,
            projects=[] if flavor.public else sorted(project.name for project in flavor.projects.all()),
            compute_id=compute_id(flavor),
            created_at=flavor.created_at,
        )
        for flavor in flavors
    ]
