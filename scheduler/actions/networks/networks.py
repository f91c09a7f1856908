import secrets
from ipaddress import ip_address, ip_network
from typing import Annotated, Any, Literal

from django.db.models import QuerySet
from pydantic import AfterValidator, Field

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.networks.inputs import Address, Cidr, Excluded
from scheduler.agent.protocol import check_bridge
from scheduler.engine import addresses
from scheduler.engine.records import Delta
from scheduler.engine.rules.networks import in_reach
from scheduler.errors import Conflict, Forbidden, Invalid
from scheduler.inputs import MAX_KEYS, Amount, Input, Name, Reference
from scheduler.models import Aggregate, Network, Request, Status
from scheduler.queries import lookup
from scheduler.queries.accounting import projects
from scheduler.queries.accounting.events import EVERYONE
from scheduler.queries.networks import networks, wiring

MAX_PER_PROJECT = 200
OVERLAY_MTU = 1450
"""What VXLAN over IPv4 leaves of 1,500."""
# Drawn at random, so that no restore gives one twice, and high, so that they miss those that an operator picks.
_VNIS = range(2**20, 2**24)
_PLAIN = ("name", "cidr", "gateway", "dns", "excluded", "mtu", "bridge")
_FIXED_WHILE_USED = ("cidr", "mtu", "bridge")


class NetworkChange(Input):
    name: Name = ""
    cidr: Cidr = ""
    gateway: Address | None = None
    """A router of yours. Without one, guests get no default route from this network."""
    dns: Annotated[list[Address], Field(max_length=3)] = []
    excluded: Annotated[list[Excluded], Field(max_length=MAX_KEYS)] = []
    """Addresses that are never given: single ones, prefixes, or ranges such as 10.0.0.1-10.0.0.9."""
    mtu: Annotated[Amount, Field(ge=576, le=9000)] | None = None
    """By default 1,450 on an overlay, and otherwise that of the host's bridge."""
    bridge: Annotated[Name, AfterValidator(check_bridge)] | None = None
    """For the kind bridge: the name of a bridge that the hosts have."""
    aggregate: Reference | None = None
    """For admins: the hosts that reach it. By default all do."""


class NewNetwork(NetworkChange):
    name: Name
    kind: Literal["bridge", "overlay"]
    cidr: Cidr
    project: Reference | None = None
    """Null shares it with every project, which only an admin may do. That is also an admin's default."""


def create(tx: Write, data: NewNetwork) -> Network:
    shared = data.project is None and (tx.actor.is_admin or data.gives("project"))
    network = Network(kind=data.kind, project=None if shared else projects.chosen(tx.actor, data.project))
    _require_owner(tx, network)
    if network.project and network.project.networks.count() >= MAX_PER_PROJECT:
        raise Conflict(f"A project may have {MAX_PER_PROJECT} networks.", code="too_many")
    while network.kind == Network.Kind.OVERLAY and network.vni is None:
        vni = secrets.choice(_VNIS)
        network.vni = None if Network.objects.filter(vni=vni).exists() else vni
    return update(tx, network, data)


def update(tx: Write, network: Network, data: NetworkChange) -> Network:
    _require_owner(tx, network)
    before = None if network._state.adding else _audited(network)
    data.copy_to(network, *_PLAIN)
    if data.aggregate and not tx.actor.is_admin:
        raise Forbidden("Only an admin may choose the hosts of a network.", field="aggregate")
    if data.gives("aggregate") and tx.actor.is_admin:
        named = data.aggregate
        network.aggregate = lookup.resolve(Aggregate.objects.all(), named, "aggregate") if named else None
    if network.kind == Network.Kind.OVERLAY:
        network.mtu = network.mtu or OVERLAY_MTU
    if before == (after := _audited(network)):
        return network
    _check_values(network)
    lookup.require_free_name(Network.objects.filter(project=network.project), network, "network")
    if before:
        _keep_what_is_given(network, [name for name in after if before[name] != after[name]])
        tx.retry_waiting()
    _require_own_range(tx, network)
    network.save()
    tx.change(Delta(networks={str(network.id): networks.record(network)}))
    tx.announce("network", network, before, after, project_id=network.project_id or EVERYONE)
    return network


def delete(tx: Write, network: Network) -> None:
    _require_owner(tx, network)
    if count := _asking(network).count():
        message = f"Network {network.name} still has {count:,} request{'s' * (count > 1)}."
        raise Conflict(message, code="network_in_use")
    if network.interfaces.exists() or str(network.id) in tx.snapshot.plugs:
        message = f"A host has an unknown guest on network {network.name}. An admin must adopt or remove it first."
        raise Conflict(message, code="network_in_use")
    tx.change(Delta(networks={str(network.id): None}))
    tx.announce("network", network, _audited(network), None, project_id=network.project_id or EVERYONE)
    Network.objects.filter(id=network.id).delete()


def _require_owner(tx: Write, network: Network) -> None:
    if network.project_id is None:
        tx.actor.require_admin("make or change a shared network")
    elif network.kind == Network.Kind.BRIDGE:
        tx.actor.require_admin("make or change a bridge network")
    else:
        tx.actor.require_member(network.project_id)


def _asking(network: Network) -> QuerySet[Request]:
    requests = network.project.requests.all() if network.project else Request.objects.all()
    return requests.filter(wiring.naming(network.id)).exclude(status=Status.DELETED)


def _check_values(network: Network) -> None:
    block = ip_network(network.cidr)
    if network.kind == Network.Kind.BRIDGE and not network.bridge:
        raise Invalid("Name the bridge that the hosts have, such as br0.", field="bridge")
    if network.kind == Network.Kind.OVERLAY and network.bridge:
        raise Invalid("An overlay takes no bridge: agents build their own.", field="bridge")
    if network.gateway:
        gateway = ip_address(network.gateway)
        is_inside = gateway.version == block.version and int(gateway) in addresses.assignable(block)
        # IPv6 routers are commonly named by a link-local address, or by the range's first.
        if not (is_inside or (gateway.version == block.version == 6 and (gateway.is_link_local or gateway in block))):
            raise Invalid(f"The gateway {gateway} is not a host's address in {block}.", field="gateway")
    for text in network.excluded:
        version, numbers = addresses.span(text)
        if version != block.version or numbers[0] < int(block[0]) or numbers[-1] > int(block[-1]):
            raise Invalid(f"{text} is not within {block}.", field="excluded")
    if block.version == 6 and network.mtu and network.mtu < 1280:
        raise Invalid("IPv6 needs an MTU of at least 1,280.", field="mtu")


def _keep_what_is_given(network: Network, changed: list[str]) -> None:
    if (fixed := [name for name in changed if name in _FIXED_WHILE_USED]) and network.interfaces.exists():
        message = f"The {fixed[0]} of network {network.name} cannot change while guests are on it."
        raise Conflict(message, code="network_in_use", field=fixed[0])
    for field in [name for name in changed if name in ("cidr", "excluded", "gateway", "dns")][:1]:
        pool, asking = networks.pool(network), _asking(network).filter(host=None).values_list("networks", flat=True)
        named = (each.get("address") for some in asking for each in some or () if each["network"] == str(network.id))
        for address in (*network.interfaces.values_list("address", flat=True), *filter(None, named)):
            if address not in pool:
                message = f"A request has or asks for {address}, which network {network.name} could no longer give."
                raise Conflict(message, code="network_in_use", field=field)


def _require_own_range(tx: Write, network: Network) -> None:
    """Two ranges on one bridge must not give the same address."""
    if not network.bridge:
        return
    topology, pool = tx.snapshot.topology, networks.pool(network)
    for other in Network.objects.filter(bridge=network.bridge).exclude(id=network.id):
        if other.aggregate_id and network.aggregate_id and other.aggregate_id != network.aggregate_id:
            reached = [in_reach(topology, networks.record(each)) for each in (network, other)]
            if not (reached[0] & reached[1]).any():
                continue
        if pool.overlaps(networks.pool(other)):
            message = f"Network {other.name} gives some of these addresses on bridge {network.bridge} already."
            raise Conflict(message, code="range_taken", field="cidr")


def _audited(network: Network) -> dict[str, Any]:
    related = {name: row.name if (row := getattr(network, name)) else None for name in ("project", "aggregate")}
    return {name: getattr(network, name) for name in ("kind", *_PLAIN)} | related
