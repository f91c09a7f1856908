"""What a stored request's networks and ports ask of the engine."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from uuid import UUID

import django_filters
from django.db.models import Q, QuerySet

from scheduler import ports
from scheduler.engine.demand import Demand, Need, Wiring
from scheduler.engine.records import ANY_ADDRESS
from scheduler.models import Interface, Network, Request
from scheduler.network_names import BRIDGE_FEATURE, OVERLAY_FEATURE, PORTS_FEATURE
from scheduler.queries.lookup import as_uuid

BANDWIDTH = "NET_BW_EGR_KILOBIT_PER_SEC"
IS_WIRED = Q(networks__isnull=False) | ~Q(ports=[])
_NEEDS = {
    "bridge": Need(BRIDGE_FEATURE, "connect it to a bridge network"),
    "overlay": Need(OVERLAY_FEATURE, "connect it to an overlay network"),
}


def of(request: Request) -> Wiring | None:
    if not (request.networks or request.ports):
        return None
    asked = [(each["network"], each.get("address", ANY_ADDRESS)) for each in request.networks or ()]
    return Wiring(
        networks=tuple(dict.fromkeys(network for network, _ in asked)),
        addresses=() if request.host_id else tuple(asked),
        ports=tuple(ports.claims(request.ports)),
    )


def reaching(demand: Demand, network: Network) -> Demand:
    """For hosts that could connect it to the network, whether or not an address is free."""
    return replace(demand, wiring=Wiring((str(network.id),)), needs=demand.needs | {_NEEDS[network.kind]})


def held(placed: QuerySet[Request]) -> dict[UUID, Wiring]:
    """What each would give back by ending."""
    wired, addresses = placed.filter(IS_WIRED).only("networks", "ports", "host_id"), defaultdict(list)
    given = Interface.objects.filter(holder_id__in=wired.values("id"))
    for holder_id, network_id, address in given.values_list("holder_id", "network_id", "address"):
        addresses[holder_id].append((str(network_id), address))
    return {each.id: replace(found, addresses=tuple(addresses[each.id])) for each in wired if (found := of(each))}


def plugs(request: Request) -> list[str] | None:
    """For the consumer that holds its room on a host."""
    return list(wiring.plugs) if (wiring := of(request)) else None


def needs(request: Request) -> Iterator[Need]:
    for each in request.networks or ():
        yield _NEEDS[each["kind"]]
    if request.ports:
        yield Need(PORTS_FEATURE, "publish a port")


def own_resources(request: Request) -> dict[str, int]:
    """With the bandwidth that its interfaces ask for, unless its size has as much, as when a total is sent back."""
    if not (kbps := request.networks and sum(each.get("min_kbps", 0) for each in request.networks)):
        return request.own_resources
    anyway = (request.flavor_resources | request.own_resources).get(BANDWIDTH, 0)
    return request.own_resources | {BANDWIDTH: max(anyway, kbps)}


def naming(network_id: UUID) -> Q:
    """The requests that ask for the network."""
    return Q(networks__isnull=False, networks__icontains=str(network_id))


class NetworkFilter(django_filters.CharFilter):
    def filter(self, rows: QuerySet, value: str) -> QuerySet:
        if not value:
            return rows
        theirs = Q(project=None) | Q(project__in=rows.values("project_id"))
        found = Network.objects.filter(theirs, Q(name=value) | Q(id=as_uuid(value))).values_list("id", flat=True)
        return rows.filter(Q(*map(naming, found[:500]), _connector=Q.OR)) if found else rows.none()
