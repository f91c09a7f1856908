"""The networks that requests ask for and the addresses that they have, as callers and as agents see them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NotRequired
from uuid import UUID

from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.agent import protocol
from scheduler.db.chunks import chunked
from scheduler.models import Interface, Network, Request, UnknownGuest
from scheduler.network_names import OVERLAY_ADDRESS_FACT
from scheduler.queries.accounting import held_orders, reviews, snapshots

AWAITING_HOSTS = (
    "The ledger was restored, so a guest that it does not know may have an address that seems free. None is given "
    "until every host has reported its guests, or an admin has finished the review."
)


class InterfaceView(TypedDict):
    network: str
    address: str
    mac: str


class AskedNetwork(TypedDict):
    network: str
    address: NotRequired[str]
    min_kbps: NotRequired[int]


class AddressView(TypedDict):
    address: str
    mac: str
    request: UUID | None
    """Null for an unknown guest."""
    name: str
    project: str | None


def _held(requests: Iterable[Request]) -> dict[UUID, list[Interface]]:
    held = defaultdict(list)
    for some in chunked([request.id for request in requests if request.networks and request.host_id]):
        for row in Interface.objects.filter(holder_id__in=some).select_related("network").order_by("position"):
            held[row.holder_id].append(row)
    return held


def describe(requests: Iterable[Request]) -> dict[UUID, list[InterfaceView]]:
    return {
        request_id: [InterfaceView(network=row.network.name, address=row.address, mac=row.mac) for row in rows]
        for request_id, rows in _held(requests).items()
    }


def asked(requests: Iterable[Request]) -> dict[UUID, list[str | AskedNetwork]]:
    """As they can be written back. A network that has been deleted since keeps its id."""
    wired = {request.id: request.networks for request in requests if request.networks}
    ids, names = {each["network"] for entries in wired.values() for each in entries}, dict[str, str]()
    for some in chunked(ids):
        names |= {str(id): name for id, name in Network.objects.filter(id__in=some).values_list("id", "name")}

    def shown(entry: dict) -> str | AskedNetwork:
        name = names.get(entry["network"], entry["network"])
        more = {key: entry[key] for key in ("address", "min_kbps") if key in entry}
        return AskedNetwork(network=name, **more) if more else name  # type: ignore[typeddict-item]

    return {request_id: list(map(shown, entries)) for request_id, entries in wired.items()}


def on_network(actor: Actor, network: Network) -> QuerySet[Interface]:
    """On a shared network tenants see only their own."""
    if actor.sees_fleet:
        return network.interfaces.all()
    own = Request.objects.filter(project_id__in=list(actor.projects)).exclude(host=None)
    return network.interfaces.filter(holder_id__in=own.values("id"))


def describe_addresses(found: Sequence[Interface]) -> list[AddressView]:
    ids = [row.holder_id for row in found]
    requests = Request.objects.select_related("project").only("name", "project__name").in_bulk(ids)
    unknown = UnknownGuest.objects.in_bulk([id for id in ids if id not in requests])
    return [
        AddressView(
            address=row.address,
            mac=row.mac,
            request=request.id if (request := requests.get(row.holder_id)) else None,
            name=(request or unknown[row.holder_id]).name,
            project=request.project.name if request else None,
        )
        for row in found
        if row.holder_id in requests or row.holder_id in unknown
    ]


def for_agent(requests: Iterable[Request]) -> dict[UUID, list[protocol.Interface]]:
    return {request_id: list(map(_for_agent, rows)) for request_id, rows in _held(requests).items()}


def _for_agent(row: Interface) -> protocol.Interface:
    network = row.network
    own = {"network": network.id, "address": f"{row.address}/{network.cidr.partition('/')[2]}", "mac": row.mac}
    shared = {name: getattr(network, name) for name in ("gateway", "dns", "mtu", "bridge", "vni")}
    return protocol.Interface.model_validate(own | shared)


def overlay_peers(
    host_id: UUID, guests: Sequence[protocol.Assignment | protocol.Holding]
) -> dict[int, list[IPv4Address | IPv6Address]]:
    """For each overlay that the ledger has on this host, the other hosts that have or await a guest on it."""
    ids = {str(each.network) for guest in guests for each in guest.interfaces if each.vni}
    if not ids:
        return {}
    snapshot, peers = snapshots.current(), dict[int, list[IPv4Address | IPv6Address]]()
    for network in filter(None, map(snapshot.networks.get, ids)):
        if network.vni and str(host_id) in (hosts := snapshot.plugs.get(network.id, {})):
            peers[network.vni] = []
            for host in map(snapshot.topology.provider, sorted(hosts.keys() - {str(host_id)})):
                with suppress(ValueError):
                    peers[network.vni].append(ip_address(host.facts.get(OVERLAY_ADDRESS_FACT, "")))
    return peers


def awaiting_hosts() -> bool:
    head = snapshots.head()
    review = reviews.of(head)
    return bool(review and review.orders_revision) and held_orders.unheard_hosts(head).exists()
