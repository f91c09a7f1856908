"""Does the host reach the pools that hold the guest's disks, and has the root disk's pool room for it?"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from scheduler.engine import columns, units
from scheduler.engine.demand import Demand, Need
from scheduler.engine.records import DISK, Provider
from scheduler.engine.rules.registry import Check, fixed_rule, live_rule
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology

NEED = Need("pools", "use storage pools")
PATH, DIRECTORY = "path", "directory"
"""Facts of a pool: where hosts mount it, and the identity that the first agent to look found there."""
UNREPORTED = "Its agent has not reported on the pool."
OTHER_DIRECTORY = "It has another directory at the pool's path than the first host had, such as a copy."


def serves(pool: Provider, host: Provider) -> bool:
    return not pool.aggregates.isdisjoint(host.aggregates)


def mount_problem(pool: Provider, host: Provider) -> str | None:
    """Why the host may not be given the pool's disks. One with no agent is taken at the admin's word."""
    return _problem(None, host, pool.id, pool.facts[PATH], pool.facts[DIRECTORY])


def _problem(topology: Topology | None, host: Provider, pool_id: str, path: str, directory: str) -> str | None:
    if host.state == "unmanaged":
        return None
    mount: Mapping[str, str] = host.mounts.get(pool_id, {})
    if mount.get(PATH) != path or not (directory or mount["problem"]):
        return UNREPORTED
    return mount["problem"] or (None if mount[DIRECTORY] == directory else OTHER_DIRECTORY)


def served(topology: Topology, pool: Provider) -> Mask:
    """`serves` for all hosts that can run a VM."""
    hypervisors = topology.where("hypervisor".__eq__, columns.attribute, "kind") & columns.hosts(topology)
    return hypervisors & topology.where(pool.aggregates.intersection, columns.attribute, "aggregates")


def unproved(topology: Topology, pool: Provider) -> Mask:
    """The hosts that it serves, and that have a `mount_problem`."""
    return served(topology, pool) & topology.flags(_problem, pool.id, pool.facts[PATH], pool.facts[DIRECTORY])


def room_in(snapshot: Snapshot, pool_id: str) -> int:
    slot = snapshot.topology.slots.get(pool_id)
    return 0 if slot is None else max(snapshot.free(DISK).item(slot), 0)


def _detail(topology: Topology, pool: Provider, slot: int) -> str:
    return (mount_problem(pool, topology.at(slot)) or "").removesuffix(".")


@fixed_rule(27)
def pools_in_reach(topology: Topology, demand: Demand) -> Iterator[Check]:
    for pool_id in demand.pools:
        if pool_id not in topology.slots:
            yield Check("pool", columns.nowhere(topology), "not served by its pool, which is gone")
            continue
        pool = topology.provider(pool_id)
        yield Check(f"pool:{pool.name}", served(topology, pool), f"not served by pool {pool.name}")
        summary = f"pool {pool.name} is not mounted, or not proved to be"
        yield Check(f"pool_mounted:{pool.name}", ~unproved(topology, pool), summary, partial(_detail, topology, pool))


@live_rule(15)
def pool_room(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    disk, topology = demand.root_disk, snapshot.topology
    if disk is None or not disk.gb or disk.pool not in topology.slots:
        return
    pool, wanted = topology.provider(disk.pool), disk.gb
    free = room_in(snapshot, pool.id)
    yield Check(
        f"pool_room:{pool.name}",
        np.full(topology.size, free >= wanted),
        f"too little room in pool {pool.name}, {units.amount(DISK, wanted)} wanted",
        lambda slot: f"{units.amount(DISK, free)} free",
        lambda: np.full(topology.size, min(free / wanted, 1.0)),
    )
