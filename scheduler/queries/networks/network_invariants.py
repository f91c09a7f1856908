"""The audit's checks of addresses and published ports."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from uuid import UUID

from django.db.models import F

from scheduler.engine.rules.networks import in_reach
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Consumer, Interface, Move, Network, Request, UnknownGuest
from scheduler.models.moves import OPEN
from scheduler.queries.fleet import unknown_guests
from scheduler.queries.networks import networks, wiring


def addresses_follow_their_holders(snapshot: Snapshot) -> Iterator[str]:
    held: dict[UUID, list[Interface]] = defaultdict(list)
    pools = {network.id: networks.pool(network) for network in Network.objects.all()}
    for row in Interface.objects.order_by("position").iterator():
        held[row.holder_id].append(row)
    for request in Request.objects.exclude(host=None).filter(networks__isnull=False).only("name", "networks"):
        rows, asked = held.pop(request.id, []), request.networks or []
        has = [(str(row.network_id), row.address) for row in rows]
        wanted = [(each["network"], each.get("address", got)) for each, (_, got) in zip(asked, has, strict=False)]
        if len(asked) != len(has) or wanted != has:
            yield f"Request {request.name} does not hold the addresses that it asked for."
        for row in rows:
            if row.address not in pools[row.network_id]:
                yield f"Request {request.name} has the address {row.address}, which its network does not give."
    for id in UnknownGuest.objects.values_list("id", flat=True):
        held.pop(id, None)
    for row in (row for rows in held.values() for row in rows):
        yield f"The address {row.address} on network {row.network.name} is held, and no guest has it."


def unknown_guests_share_no_address(snapshot: Snapshot) -> Iterator[str]:
    for guest in UnknownGuest.objects.filter(report__has_key="interfaces"):
        for each in unknown_guests.holding_of(guest).interfaces:
            same = Interface.objects.filter(network_id=each.network, address=str(each.address.ip))
            if same.exclude(mac=each.mac).exists():
                yield f"Unknown guest {guest.name} has the address {each.address.ip}, which another guest has too."


def hosts_hold_what_their_guests_plug_into(snapshot: Snapshot) -> Iterator[str]:
    ours = Consumer.objects.filter(kind__in=[Consumer.Kind.REQUEST, Consumer.Kind.MOVE], plugs__isnull=False)
    held = {id: (str(host_id), plugs or []) for id, host_id, plugs in ours.values_list("id", "host_id", "plugs")}
    in_place = Move.objects.filter(status__in=OPEN, source=F("destination"))
    staying = set(in_place.values_list("id", flat=True))
    wired = Request.objects.exclude(host=None).filter(wiring.IS_WIRED)
    for request in wired.only("name", "networks", "ports", "host_id", "move_id").iterator():
        for id in {request.id, request.move_id} - {None, *staying}:
            if id not in held or held[id][1] != wiring.plugs(request):
                yield f"Request {request.name} does not hold its networks and ports on each of its hosts."
    topology = snapshot.topology
    for (host, plug), count in Counter((host, plug) for host, plugs in held.values() for plug in plugs).items():
        if plug not in snapshot.networks and count > 1:
            yield f"Port {plug} of {topology.provider(host).name} is claimed {count} times."
        if (network := snapshot.networks.get(plug)) and not in_reach(topology, network)[topology.slots[host]]:
            yield f"{topology.provider(host).name} has a guest on network {network.name}, and does not reach it."


CHECKS = [addresses_follow_their_holders, unknown_guests_share_no_address, hosts_hold_what_their_guests_plug_into]
