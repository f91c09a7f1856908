from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine.nova_specs import PCI_ALIAS
from scheduler.models import Flavor, PciAlias
from scheduler.queries import lookup
from scheduler.queries.catalog import flavors as flavor_queries
from scheduler.queries.filters import NamedFilters
from scheduler.queries.workloads import implied_specs

FIELDS = ("name", "vendor_id", "product_id", "device_type", "resource_class", "traits", "numa_policy")


class PciAliasView(TypedDict):
    id: UUID
    name: str
    vendor_id: str
    product_id: str
    device_type: str
    resource_class: str
    traits: list[str]
    numa_policy: str
    claimed_class: str
    """The class of which each device claims one, and against whose quota it counts."""
    required_traits: list[str]
    flavors: list[str]
    created_at: datetime


Filters = NamedFilters


def visible(actor: Actor) -> QuerySet[PciAlias]:
    return PciAlias.objects.all()


def find(actor: Actor, reference: str) -> PciAlias:
    return lookup.find(visible(actor), reference, "PCI alias")


def fields_of(alias: PciAlias) -> dict[str, object]:
    return {field: getattr(alias, field) for field in FIELDS}


def flavors_by_alias(actor: Actor) -> dict[str, list[Flavor]]:
    found: dict[str, list[Flavor]] = {}
    for flavor in flavor_queries.visible(actor).filter(extra_specs__has_key=PCI_ALIAS).order_by("name"):
        for name in dict(implied_specs.named_aliases(flavor.extra_specs)):
            found.setdefault(name, []).append(flavor)
    return found


def describe(actor: Actor, aliases: Sequence[PciAlias]) -> list[PciAliasView]:
    flavors = flavors_by_alias(actor)
    return [
        PciAliasView(
            id=alias.id,
            **fields_of(alias),  # type: ignore[typeddict-item]
            claimed_class=alias.claimed_class,
            required_traits=alias.required_traits,
            flavors=[flavor.name for flavor in flavors.get(alias.name, ())],
            created_at=alias.created_at,
        )
        for alias in aliases
    ]
