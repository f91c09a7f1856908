"""Gives addresses and takes them back, in the transaction that changes their holder's claim."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count
from uuid import UUID

from scheduler import ports
from scheduler.actions.accounting.ledger import Write
from scheduler.agent.protocol import Holding
from scheduler.db import rows
from scheduler.db.chunks import chunked
from scheduler.engine.records import Delta
from scheduler.engine.rules.networks import in_reach
from scheduler.errors import Conflict
from scheduler.models import Consumer, Interface, Network, Request, UnknownGuest
from scheduler.models.requests import PENDING
from scheduler.queries.fleet import unknown_guests
from scheduler.queries.networks import networks


def give(tx: Write, requests: Sequence[Request]) -> None:
    """For requests that the engine has just placed, and so has found enough addresses for."""
    given = [
        Interface.new(holder_id=request.id, position=position, network_id=UUID(each["network"]))
        for request in requests
        for position, each in enumerate(request.networks or ())
    ]
    if not given:
        return
    named, unnamed = defaultdict(set), defaultdict(list)
    for row, each in zip(given, (each for request in requests for each in request.networks or ()), strict=True):
        if "address" in each:
            row.address = each["address"]
            named[row.network_id].add(row.address)
        else:
            unnamed[row.network_id].append(row)
    awaited = _awaited() if unnamed else {}
    for network_id, network in Network.objects.in_bulk(unnamed).items():
        free = _free(tx, network, named[network_id], awaited.get(str(network_id), set()))
        for row in unnamed[network_id]:
            row.address = next(free)
    _give_macs(given)
    _store(tx, given)


def _awaited() -> dict[str, set[str]]:
    """By network, the addresses that requests in the queue have named."""
    naming = Request.objects.filter(status__in=PENDING, networks__isnull=False, networks__icontains='"address"')
    awaited = defaultdict(set)
    for asked in naming.order_by("sequence").values_list("networks", flat=True)[:1000]:
        for each in (each for each in asked or () if "address" in each):
            awaited[each["network"]].add(each["address"])
    return awaited


def _free(tx: Write, network: Network, named: set[str], awaited: set[str]) -> Iterator[str]:
    """Those that a request waits for come last. Skipping as many as are taken passes most of those without a look."""
    taken = named.union(held := tx.snapshot.addresses.get(str(network.id), {}))
    pool = networks.pool(network)
    return chain(pool.others_than(taken | awaited, len(held)), filter(pool.__contains__, sorted(awaited - taken)))


def _give_macs(given: list[Interface]) -> None:
    """From the request's id, so that they differ between installations, and are the same again after a restore."""
    taken, left = set[str](), given
    for attempt in count():
        for row in left:
            seed = f"{row.holder_id} {row.position} {attempt}".encode()
            row.mac = "5a:" + hashlib.blake2b(seed, digest_size=5).digest().hex(":")
        for some in chunked([row.mac for row in left]):
            taken.update(Interface.objects.filter(mac__in=some).values_list("mac", flat=True))
        tried, left = left, []
        for row in tried:
            left += [row] * (row.mac in taken)
            taken.add(row.mac)
        if not left:
            return


def _store(tx: Write, given: Sequence[Interface]) -> None:
    rows.insert(given)
    delta = Delta()
    delta.add_addresses((str(row.network_id), row.address) for row in given)
    tx.change(delta)


def take_back(tx: Write, holder_ids: Collection[UUID], guest_ids: Collection[UUID]) -> None:
    """What another copy of one of these guests still has goes over to that copy."""
    _drop(tx, holder_ids)
    for some in chunked(guest_ids) if tx.snapshot.networks else ():
        hold_reported(tx, list(UnknownGuest.objects.filter(guest_id__in=some)))


def _drop(tx: Write, holder_ids: Collection[UUID]) -> None:
    for some in chunked(holder_ids) if tx.snapshot.addresses else ():
        held, delta = Interface.objects.filter(holder_id__in=some), Delta()
        delta.add_addresses(((str(id), address) for id, address in held.values_list("network_id", "address")), -1)
        held.delete()
        tx.change(delta)


def _reported(tx: Write, holder_id: UUID, holding: Holding) -> list[Interface]:
    """Without those on a network that the ledger does not have."""
    known = (each for each in holding.interfaces if str(each.network) in tx.snapshot.networks)
    return [
        Interface(holder_id=holder_id, position=at, network_id=each.network, address=str(each.address.ip), mac=each.mac)
        for at, each in enumerate(known)
    ]


def _is_free(tx: Write, row: Interface) -> bool:
    in_use = row.address in tx.snapshot.addresses.get(str(row.network_id), ())
    return not in_use and row.address in networks.pool(row.network)


def hold_reported(tx: Write, guests: Sequence[UnknownGuest]) -> None:
    """Keeps the addresses of unknown guests from being given again."""
    for guest in (guest for guest in guests if "interfaces" in guest.report):
        _drop(tx, [guest.id])
        for row in _reported(tx, guest.id, unknown_guests.holding_of(guest)):
            if _is_free(tx, row):
                _store_under_a_free_mac(tx, row)


def _store_under_a_free_mac(tx: Write, row: Interface) -> None:
    # Two copies of one guest have the same MAC, and may have been given different addresses.
    if Interface.objects.filter(mac=row.mac).exists():
        _give_macs([row])
    _store(tx, [row])


def reported_plugs(tx: Write, guest: UnknownGuest) -> list[str] | None:
    holding = unknown_guests.holding_of(guest)
    joined = (str(each.network) for each in holding.interfaces if str(each.network) in tx.snapshot.networks)
    return [*dict.fromkeys(joined), *ports.claims(holding.ports)] or None


def adopt(tx: Write, request: Request, host_id: UUID, holding: Holding) -> None:
    """The request takes the addresses and ports that its guest has. It must hold no claim just now."""
    if request.host_id == host_id and not holding.attempt:
        return  # Its agent has lost the record, so the ledger knows more.
    copies = list(UnknownGuest.objects.filter(guest_id=request.id))
    _drop(tx, [request.id, *(copy.id for copy in copies)])
    had, topology = _reported(tx, request.id, holding), tx.snapshot.topology
    for row in had:
        network, has = row.network, f"{request.name} has the address {row.address} on network {row.network.name}"
        if network.project_id not in (None, request.project_id):
            raise Conflict(f"{has}, which is another project's.", code="other_project", field="project")
        if not in_reach(topology, networks.record(network))[topology.slots[str(host_id)]]:
            raise Conflict(f"{has}, and its host is not in that network's aggregate.", code="network_unreachable")
        if not _is_free(tx, row) or Interface.objects.filter(mac=row.mac).exists():
            raise Conflict(f"{has}, which is excluded or has been given to another guest.", code="address_taken")
        _store(tx, [row])
    others = Consumer.objects.filter(host_id=host_id, plugs__isnull=False).values_list("plugs", flat=True)
    for port in (port for port in ports.claims(holding.ports) if any(port in (plugs or ()) for plugs in others)):
        raise Conflict(f"{request.name} publishes port {port}, which another guest has claimed.", code="port_taken")
    asked = request.networks or []
    same = len(asked) == len(had) and all(
        (each["network"], each.get("address", row.address)) == (str(row.network_id), row.address)
        for each, row in zip(asked, had, strict=True)
    )
    if not same:
        request.networks = [{"network": str(row.network_id), "kind": row.network.kind} for row in had] or None
    request.ports = holding.ports
    hold_reported(tx, copies)
