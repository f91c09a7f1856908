from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.models import Flavor
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters
from scheduler.queries.workloads import demands, implied_specs


class FlavorView(TypedDict):
    id: UUID
    name: str
    resources: dict[str, int]
    extra_specs: dict[str, str]
    specs_without_effect: list[str]
    """Passed to the host. Neither placement nor Moorage's drivers heed them."""
    created_at: datetime


Filters = NamedFilters


def visible(actor: Actor) -> QuerySet[Flavor]:
    return Flavor.objects.all()


def find(actor: Actor, reference: str) -> Flavor:
    return lookup.find(visible(actor), reference, "flavor")


def describe(actor: Actor, flavors: Sequence[Flavor]) -> list[FlavorView]:
    aliases = implied_specs.Aliases()
    return [
        FlavorView(
            id=flavor.id,
            name=flavor.name,
            resources=flavor.resources,
            extra_specs=flavor.extra_specs,
            specs_without_effect=list(demands.specs_of_flavor(flavor, aliases).inert),
            created_at=flavor.created_at,
        )
        for flavor in flavors
    ]
