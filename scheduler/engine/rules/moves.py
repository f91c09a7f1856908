"""Can the guest get there from where it is?"""

from collections.abc import Iterator

from scheduler.engine import columns
from scheduler.engine import metadata as keys
from scheduler.engine.demand import Demand
from scheduler.engine.records import Provider
from scheduler.engine.rules.drivers import driver_fact
from scheduler.engine.rules.registry import Check, fixed_rule
from scheduler.engine.topology import Mask, Topology


def _carrier(topology: Topology, provider: Provider, kind: str) -> str:
    """What would hand the guest over or take it in: a driver's name, or nothing for a host with no agent."""
    return "" if provider.state == "unmanaged" else provider.facts.get(driver_fact(kind), "unknown")


@fixed_rule(5)
def elsewhere(topology: Topology, demand: Demand) -> Iterator[Check]:
    if departure := demand.departure:
        yield Check("source", ~columns.among(topology, frozenset([departure.host])), departure.why)


@fixed_rule(55)
def reachable(topology: Topology, demand: Demand) -> Iterator[Check]:
    departure = demand.departure
    if departure is None or not departure.carried:
        return
    source = topology.provider(departure.host)
    carrier = _carrier(topology, source, demand.kind)
    summary = "not run by an agent with the same driver" if carrier else "run by an agent, unlike its present host"
    yield Check("same_driver", topology.where(lambda other: other == carrier, _carrier, demand.kind), summary)
    if departure.live:
        shared = sharing_a_pool(topology, source)
        yield Check("migration_pool", shared, "in another migration pool", lambda slot: _pools_of(topology, slot))


def sharing_a_pool(topology: Topology, host: Provider) -> Mask:
    """Hosts in no pool count as one, so that the way back is open whenever the way there is."""
    pools = set(columns.metadata_values(topology, host, keys.MIGRATION_POOL))
    return topology.where(
        lambda theirs: not pools.isdisjoint(theirs) if pools else not theirs,
        columns.metadata_values,
        keys.MIGRATION_POOL,
    )


def _pools_of(topology: Topology, slot: int) -> str:
    return f"in {', '.join(columns.metadata_values(topology, topology.at(slot), keys.MIGRATION_POOL)) or 'none'}"
