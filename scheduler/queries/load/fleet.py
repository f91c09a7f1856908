"""Measured use against claims, over all the hosts that have fresh figures."""

from uuid import UUID

import numpy as np
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine import columns
from scheduler.engine.load.history import size_of
from scheduler.queries.accounting import snapshots, usage
from scheduler.queries.load import levels
from scheduler.queries.load.levels import LoadView

HOTTEST_SHOWN = 8


class Claimed(TypedDict):
    claimed_cpus: int
    claimed_memory_mb: int


class BusyHost(Claimed):
    id: UUID
    name: str
    load: LoadView


class FleetLoad(Claimed):
    """The amounts are sums over the measured hosts."""

    measured_hosts: int
    unknown_hosts: int
    hot_hosts: int
    simulated_hosts: int
    cpus: float
    total_cpus: int
    memory_mb: int
    total_memory_mb: int
    hottest: list[BusyHost]


def summary(actor: Actor) -> FleetLoad:
    actor.require_fleet_view()
    snapshot = snapshots.current()
    topology, claims = snapshot.topology, usage.Usage(snapshot)
    loads = levels.of_hosts(topology)

    def claimed(*ids: UUID) -> Claimed:
        cpus, memory_mb = size_of(claims.totals(np.array([topology.slots[str(id)] for id in ids], np.intp))["used"])
        return Claimed(claimed_cpus=cpus, claimed_memory_mb=memory_mb)

    hottest = sorted(loads, key=lambda id: (-loads[id]["level"], id))[:HOTTEST_SHOWN]
    return {
        "measured_hosts": len(loads),
        "unknown_hosts": int(np.count_nonzero(columns.hosts(topology))) - len(loads),
        "hot_hosts": sum(each["hot"] for each in loads.values()),
        "simulated_hosts": sum(each["simulated"] for each in loads.values()),
        "cpus": round(sum(each["cpus"] for each in loads.values()), 3),
        "total_cpus": sum(each["total_cpus"] for each in loads.values()),
        "memory_mb": sum(each["memory_mb"] for each in loads.values()),
        "total_memory_mb": sum(each["total_memory_mb"] for each in loads.values()),
        **claimed(*loads),
        "hottest": [
            {"id": id, "name": topology.provider(str(id)).name, "load": loads[id], **claimed(id)} for id in hottest
        ],
    }
