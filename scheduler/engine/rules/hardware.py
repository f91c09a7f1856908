"""Can the host hand the guest its cores, NUMA nodes, huge pages and devices?"""

from collections.abc import Iterator

import numpy as np

from scheduler.engine import columns, units
from scheduler.engine.demand import Demand, Need
from scheduler.engine.hardware import parts
from scheduler.engine.hardware.profiles import Profile
from scheduler.engine.records import NODE_MEMORY, NODE_THREADS
from scheduler.engine.rules import drivers
from scheduler.engine.rules.registry import Check, fixed_rule, live_rule
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Topology

# One class that no host can hand over settles the matter. A few more are named, and the rest cost nothing.
CLASSES_SHOWN = 5


def needs(profile: Profile, kind: str) -> Iterator[Need]:
    if profile.pinned:
        yield Need("dedicated_cpus", "pin it to dedicated cores")
    if profile.asks_for_cells:
        yield Need("numa", "tie it to NUMA nodes")
    if profile.page_kib:
        yield Need("huge_pages", "give it huge pages")
    if profile.topology and kind == "vm":
        yield Need("cpu_topology", "set its CPU topology")


@fixed_rule(26)
def arrangement(topology: Topology, demand: Demand) -> Iterator[Check]:
    if not (profile := parts.profile_of(demand)):
        return
    yield from drivers.features(topology, demand.kind, needs(profile, demand.kind))
    others = ~parts.hosts_with_parts(topology)
    if (wanted := len(profile.cells)) > 1:
        nodes = columns.sum_over_trees(topology, parts.of_type(topology, parts.NODE).astype(np.int64))
        summary = f"too few NUMA nodes, {wanted} wanted"
        yield Check("numa_nodes", others | (nodes >= wanted), summary, lambda slot: f"has {nodes[slot]}")
    if profile.page_kib:
        size = f" of {units.page_size(profile.page_kib)}" if profile.page_kib > 0 else ""
        pools = columns.any_in_tree(topology, parts.pages(topology, profile.page_kib))
        yield Check("huge_pages", others | pools, f"no huge pages{size}")


@fixed_rule(27)
def handed_over(topology: Topology, demand: Demand) -> Iterator[Check]:
    """Inventory that an admin entered stands for nothing that a real driver could pass on."""
    if not (real := parts.real(topology, demand.kind)).any():
        return
    for name in [name for name in demand.specs.query.totals() if parts.is_hardware(topology, name)][:CLASSES_SHOWN]:
        offered = parts.handed_over(topology, demand.kind) & columns.with_class(topology, name)
        summary = f"its agent has no {units.noun(name)} to give to a {'VM' if demand.kind == 'vm' else demand.kind}"
        yield Check(f"device:{name}", ~real | columns.any_in_tree(topology, offered), summary)


@live_rule(15)
def room_on_nodes(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    """Enough nodes for the smallest cell. The layout settles the rest."""
    topology, profile = snapshot.topology, parts.profile_of(demand)
    if not (profile and profile.cells and parts.classes(topology)):
        return
    least = {
        "PCPU": min(cell.dedicated for cell in profile.cells),
        NODE_THREADS: min(cell.shared for cell in profile.cells),
        NODE_MEMORY: 0 if profile.page_kib else min(cell.memory_mb for cell in profile.cells),
    }
    roomy = parts.of_type(topology, parts.NODE)
    for name, amount in least.items():
        roomy = roomy & snapshot.with_room(name, amount) if amount else roomy
    count: Counts = columns.sum_over_trees(topology, roomy.astype(np.int64))
    has_nodes = columns.any_in_tree(topology, parts.of_type(topology, parts.NODE))
    summary = f"too few NUMA nodes with room for its CPUs and memory, {len(profile.cells)} wanted"
    passes = ~has_nodes | (count >= len(profile.cells))
    yield Check("numa_room", passes, summary, lambda slot: f"has {count[slot]}")
