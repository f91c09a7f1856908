"""Does the host reach the request's networks, has each an address left, and are the ports to publish free there?"""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from scheduler.engine import columns
from scheduler.engine.demand import Demand
from scheduler.engine.records import ANY_ADDRESS, Network, Provider
from scheduler.engine.rules.drivers import lacks_feature
from scheduler.engine.rules.registry import Check, live_rule
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology
from scheduler.network_names import BRIDGE_FEATURE, BRIDGE_MTU_FACT, OVERLAY_FEATURE, OVERLAY_MTU_FACT


def addresses_used(snapshot: Snapshot, network_id: str) -> int:
    held = snapshot.addresses.get(network_id, {})
    return len(held) - (ANY_ADDRESS in held) + held.get(ANY_ADDRESS, 0)


def addresses_free(snapshot: Snapshot, network_id: str) -> int:
    network = snapshot.networks.get(network_id)
    return max(network.size - addresses_used(snapshot, network_id), 0) if network else 0


def in_reach(topology: Topology, network: Network) -> Mask:
    return columns.in_aggregate(topology, network.aggregate) if network.aggregate else columns.hosts(topology)


def _largest_mtu(topology: Topology, host: Provider, kind: str, feature: str, fact: str) -> int | None:
    """None where no real agent vouches for the host's links, or where the driver's rule refuses the host anyway."""
    if host.state == "unmanaged" or "simulated" in host.facts or lacks_feature(host.facts, kind, feature):
        return None
    told = host.facts.get(fact, "")
    return int(told) if told.isascii() and told.isdigit() else 0


@live_rule(3)
def reach(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    topology = snapshot.topology
    for network_id in demand.wiring.networks if demand.wiring else ():
        if (network := snapshot.networks.get(network_id)) is None:
            yield Check("network", np.zeros(topology.size, np.bool_), "not on a network that has been deleted")
            continue
        yield Check(f"network:{network.name}", in_reach(topology, network), f"not on network {network.name}")
        link = (OVERLAY_FEATURE, OVERLAY_MTU_FACT)
        if network.bridge:
            link = BRIDGE_FEATURE, BRIDGE_MTU_FACT.format(network.bridge)
        mtus = topology.numbers(np.inf, _largest_mtu, demand.kind, *link)
        if (mtus == 0).any():
            summary = f"no {'bridge' if network.bridge else 'link'} for network {network.name}"
            yield Check(f"link:{network.name}", mtus > 0, summary)
        if network.mtu and (mtus < network.mtu).any():
            summary = f"unable to carry the MTU of network {network.name}, {network.mtu:,}"
            yield Check(f"mtu:{network.name}", (mtus >= network.mtu) | (mtus == 0), summary)


@live_rule(4)
def free_addresses(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    if demand.wiring and (cause := address_shortage(snapshot, demand.wiring.addresses)):
        yield Check("address", np.zeros(snapshot.topology.size, np.bool_), cause)


def address_shortage(snapshot: Snapshot, wanted: Iterable[tuple[str, str]]) -> str | None:
    """Why these addresses cannot all be given, whatever the host."""
    counts, named = Counter[str](), set[tuple[str, str]]()
    for network_id, address in wanted:
        if network := snapshot.networks.get(network_id):
            counts[network_id] += 1
            if address != ANY_ADDRESS and address in snapshot.addresses.get(network_id, ()):
                return f"the address {address} is in use on network {network.name}"
            if address != ANY_ADDRESS and (network_id, address) in named:
                return f"the address {address} on network {network.name} is asked for twice"
            named.add((network_id, address))
    for network_id, count in counts.items():
        if (free := addresses_free(snapshot, network_id)) < count:
            lack = f"too few free addresses, {count:,} wanted" if free else "no free address"
            return f"network {snapshot.networks[network_id].name} has {lack}"
    return None


@live_rule(25)
def free_ports(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    for port in demand.wiring.ports if demand.wiring else ():
        passes = np.ones(snapshot.topology.size, np.bool_)
        passes[[snapshot.topology.slots[host] for host in snapshot.plugs.get(port, ())]] = False
        yield Check(f"port:{port}", passes, f"port {port} is taken")
