from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import Count, Q, QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine import records
from scheduler.engine.addresses import AddressPool
from scheduler.errors import Invalid
from scheduler.models import Interface, Network
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters, ReferenceFilter, referring
from scheduler.redaction import Private, redacted

MOST_COUNTED = 2**53 - 1
"""The largest whole number that every reader of JSON keeps exactly."""


class NetworkView(TypedDict):
    id: UUID
    name: str
    kind: str
    project: str | None
    """Null for one that every project may use."""
    cidr: str
    gateway: str | None
    dns: list[str]
    excluded: list[str]
    mtu: int | None
    """Null for that of the host's bridge."""
    bridge: Private[str]
    aggregate: Private[str]
    vni: Private[int]
    used: int
    free: int
    """At most 2^53 - 1, however large the range."""
    created_at: datetime


class Filters(NamedFilters):
    project = ReferenceFilter()
    kind = django_filters.ChoiceFilter(choices=Network.Kind.choices)


def visible(actor: Actor) -> QuerySet[Network]:
    networks = Network.objects.select_related("project", "aggregate")
    if actor.host_id:
        return networks.none()
    return networks if actor.sees_fleet else networks.filter(Q(project=None) | Q(project_id__in=list(actor.projects)))


def find(actor: Actor, reference: str, project: str | None = None) -> Network:
    networks = visible(actor).filter(referring("project", project)) if project else visible(actor)
    return lookup.find(networks, reference, "network")


def usable(project_id: UUID | None, reference: str, field: str = "network") -> Network:
    """A project's own network goes before a shared one of the same name."""
    named = Q(name=reference) | Q(id=lookup.as_uuid(reference))
    found = Network.objects.filter(Q(project=None) | Q(project_id=project_id), named)
    for network in sorted(found, key=lambda each: (each.name == reference, each.project_id is None)):
        return network
    raise Invalid(f"There is no network '{reference}'.", code="unknown_reference", field=field)


def pool(network: Network) -> AddressPool:
    # On an overlay a name server can only be one of the guests, so its address must be there to give.
    servers = network.dns if network.kind == Network.Kind.BRIDGE else []
    return AddressPool.of(network.cidr, [*network.excluded, *servers, *filter(None, [network.gateway])])


def record(network: Network) -> records.Network:
    return records.Network(
        id=str(network.id),
        name=network.name,
        size=min(pool(network).size, 2 * MOST_COUNTED),
        aggregate=str(network.aggregate_id) if network.aggregate_id else None,
        bridge=network.bridge,
        vni=network.vni,
        mtu=network.mtu,
    )


@redacted
def describe(actor: Actor, networks: Sequence[Network]) -> list[NetworkView]:
    used = dict(Interface.objects.filter(network__in=networks).values_list("network_id").annotate(Count("id")))
    return [
        NetworkView(
            id=network.id,
            name=network.name,
            kind=network.kind,
            project=network.project.name if network.project else None,
            cidr=network.cidr,
            gateway=network.gateway,
            dns=network.dns,
            excluded=network.excluded,
            mtu=network.mtu,
            bridge=network.bridge,
            aggregate=network.aggregate.name if network.aggregate else None,
            vni=network.vni,
            used=used.get(network.id, 0),
            free=min(pool(network).size - used.get(network.id, 0), MOST_COUNTED),
            created_at=network.created_at,
        )
        for network in networks
    ]
