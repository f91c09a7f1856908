"""Is the host in service, and is it where the request asked to be?"""

from collections.abc import Iterator

from scheduler.engine import columns, machines
from scheduler.engine.demand import Demand
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.engine.rules.registry import Check, fixed_rule
from scheduler.engine.topology import Topology


@fixed_rule(10)
def named_hosts(topology: Topology, demand: Demand) -> Iterator[Check]:
    if demand.candidate_hosts is not None:
        yield Check("candidate_hosts", columns.among(topology, demand.candidate_hosts), "not among the hosts named")


@fixed_rule(20)
def kind(topology: Topology, demand: Demand) -> Iterator[Check]:
    wanted = "baremetal" if demand.kind == "baremetal" else "hypervisor"
    summary = "not bare metal" if wanted == "baremetal" else "bare metal, for kind baremetal only"
    yield Check("kind", topology.where(lambda kind: kind == wanted, columns.attribute, "kind"), summary)


@fixed_rule(30)
def in_service(topology: Topology, demand: Demand) -> Iterator[Check]:
    off = "in maintenance" if demand.kind == machines.BAREMETAL else "disabled"
    yield Check("enabled", ~columns.with_trait(topology, DISABLED_TRAIT), off)
    yield Check("up", topology.where(lambda state: state != "down", columns.attribute, "state"), "down")


@fixed_rule(35)
def machine_ready(topology: Topology, demand: Demand) -> Iterator[Check]:
    for state, summary in machines.NOT_READY.items() if demand.kind == machines.BAREMETAL else ():
        yield Check(state, topology.where(state.__ne__, columns.attribute, "state"), summary)


@fixed_rule(40)
def not_novas(topology: Topology, demand: Demand) -> Iterator[Check]:
    novas = columns.with_trait(topology, "OWNER_NOVA")
    if novas.any():
        enrolled = topology.where(lambda state: state != "unmanaged", columns.attribute, "state")
        yield Check("owner", ~novas | enrolled | topology.flags(columns.attribute, "opted_in"), "run by Nova alone")


@fixed_rule(50)
def zone(topology: Topology, demand: Demand) -> Iterator[Check]:
    if demand.zone:
        yield Check(
            "zone",
            topology.where(lambda zone: zone == demand.zone, columns.zone),
            f"not in zone {demand.zone}",
            lambda slot: f"in zone {columns.zone(topology, topology.at(slot))}",
        )
