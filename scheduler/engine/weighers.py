"""Scores the hosts that pass every rule. A score is the sum of multiplier times value, each value from 0 to 1."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import columns, fragmentation
from scheduler.engine import metadata as keys
from scheduler.engine.demand import Demand
from scheduler.engine.hardware import parts as host_parts
from scheduler.engine.load.heat import Weighed
from scheduler.engine.records import BUSY, GUESTS, Group
from scheduler.engine.rules import groups
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Mask, Topology

Scores = NDArray[np.float64]
Weigher = Callable[[Snapshot, Demand], Counts | None]


def _free(resource_class: str) -> Weigher:
    def weigh(snapshot: Snapshot, demand: Demand) -> Counts:
        topology, free = snapshot.topology, snapshot.free(resource_class)
        # Huge pages are no room for a guest with ordinary memory, nor the other way round.
        sources = host_parts.sources(topology, demand, resource_class)
        return columns.free_over_trees(topology, resource_class, free if sources is None else free * sources)

    return weigh


def _neighbours(policy: str) -> Weigher:
    def weigh(snapshot: Snapshot, demand: Demand) -> Counts | None:
        group = snapshot.groups.get(demand.group or "")
        if group is None or group.policy != policy:
            return None
        counts = groups.neighbours(snapshot, group)
        return counts if policy == "soft-affinity" else counts.max() - counts

    return weigh


def _under_way(snapshot: Snapshot, demand: Demand) -> Counts | None:
    group = snapshot.groups.get(demand.group or "")
    # The deploys of a group's first members would push the rest away from them.
    return None if group and group.policy == "soft-affinity" else snapshot.used(BUSY)


WEIGHERS: dict[str, Weigher] = {
    "ram": _free("MEMORY_MB"),
    "cpu": _free("VCPU"),
    "disk": _free("DISK_GB"),
    "io_ops": _under_way,
    "num_instances": lambda snapshot, demand: snapshot.used(GUESTS),
    "soft_affinity": _neighbours("soft-affinity"),
    "soft_anti_affinity": _neighbours("soft-anti-affinity"),
}
_REVERSED_BY_PACK = ("ram", "cpu", "disk")
# Scaled by its top value alone, a single deploy would count as much as a whole host's memory.
_FULL_SCALE = {"io_ops": 8}
_RANGED = ("soft_affinity", "soft_anti_affinity")


@columns.kept
def packing(topology: Topology) -> Mask:
    return topology.where(lambda policies: "pack" in policies, columns.metadata_values, keys.POLICY)


@columns.kept
def any_packing(topology: Topology) -> bool:
    return bool(packing(topology).any())


def _devices_in_use(snapshot: Snapshot, demand: Demand, slots: NDArray[np.intp]) -> Scores | None:
    """Best fit in the classes that have no weigher of their own."""
    topology, shares = snapshot.topology, []
    for name in columns.resource_classes(topology):
        if name not in keys.RATIOS:
            free = np.maximum(columns.sum_over_trees(topology, snapshot.free(name))[slots], 0)
            if top := free.max():
                shares.append(1 - free / top)
    return np.mean(shares, axis=0) if shares else None


def _room_spoiled(snapshot: Snapshot, demand: Demand, slots: NDArray[np.intp]) -> Scores | None:
    group = snapshot.groups.get(demand.group or "")
    # It would outweigh what the owner of a soft group asked for.
    return None if group and group.policy.startswith("soft-") else fragmentation.spoiled(snapshot, demand, slots)


PACK_WEIGHERS = {"devices": _devices_in_use, "fragmentation": _room_spoiled}
"""These are given the hosts that pack, and give values from 0 to 1. Other hosts get 0."""


@columns.kept
def _multipliers(topology: Topology) -> dict[str, Any]:
    """For each weigher an array, or one number when every host has the same, which is usual and saves a pass."""
    found = {}
    for weigher in (*WEIGHERS, *PACK_WEIGHERS, "load"):
        default, key = keys.MULTIPLIERS[weigher], keys.multiplier_key(weigher)
        each = columns.metadata_numbers(topology, key, default)
        if weigher in ("io_ops", "load") and any_packing(topology):
            # Avoiding busy hosts would undo packing, so there it counts only if an admin set it.
            each = np.where(packing(topology) & ~topology.flags(columns.metadata_values, key), 0, each)
        found[weigher] = default if (each == default).all() else each
    return found


def score_parts(snapshot: Snapshot, demand: Demand, slots: NDArray[np.intp]) -> dict[str, Scores]:
    """Each weigher's share of the score of the given hosts. One that cannot tell them apart may be left out."""
    topology = snapshot.topology
    packs = packing(topology)[slots] if any_packing(topology) else None
    by_weigher = _multipliers(topology)
    # Hosts that lie side by side need no copy.
    run = slice(slots[0], slots[-1] + 1) if slots[-1] - slots[0] + 1 == len(slots) else None
    parts: dict[str, Any] = {}
    for name, weigher in WEIGHERS.items():
        multipliers = by_weigher[name]
        uniform = isinstance(multipliers, float)
        if (uniform and not multipliers) or (raw := weigher(snapshot, demand)) is None:
            continue
        values = raw[run] if run else raw.take(slots)
        if (lowest := values.item(values.argmin())) < 0 or name in _RANGED:
            values = values - lowest if name in _RANGED else np.maximum(values, 0)
        if not (top := values.item(values.argmax())):
            continue
        normalised = values * (1 / max(top, _FULL_SCALE.get(name, 1)))
        if packs is not None and name in _REVERSED_BY_PACK:
            normalised = np.where(packs, 1 - normalised, normalised)
        if not uniform or multipliers != 1:
            normalised *= multipliers if uniform else multipliers[slots]
        parts[name] = normalised
    if packs is not None and packs.any():
        for name, weigh in PACK_WEIGHERS.items():
            multipliers = by_weigher[name]
            if np.any(multipliers) and (shares := weigh(snapshot, demand, slots[packs])) is not None:
                parts[name] = np.zeros(len(slots))
                parts[name][packs] = shares
                parts[name] *= multipliers if isinstance(multipliers, float) else multipliers[slots]
    if (group := snapshot.groups.get(demand.group or "")) and _weigher_of(group) in parts:
        scores = np.sum(list(parts.values()), axis=0)
        parts[_weigher_of(group)] -= _soft_rule_penalty(snapshot, demand, group, slots, scores)
    return parts


def load_part(snapshot: Snapshot) -> Weighed | None:
    """The share of measured load. It is not in `score_parts`, since most decisions can be ranked without it."""
    return snapshot.heat.weighed(snapshot.topology, _load_multipliers) if snapshot.heat else None


def widest_gap(snapshot: Snapshot, scores: Scores) -> float:
    """The most by which two of these scores can differ, once measured load is added."""
    load = load_part(snapshot)
    return float(np.ptp(scores)) + (load.highest - load.lowest if load else 0)


def _load_multipliers(topology: Topology) -> Any:
    return _multipliers(topology)["load"]


def _weigher_of(group: Group) -> str:
    return group.policy.replace("-", "_")


def weighing_soft_rule(topology: Topology, group: Group) -> Mask:
    """The hosts on which an admin has given a soft rule a multiplier, so that other scores may outweigh it."""
    return topology.flags(columns.metadata_values, keys.multiplier_key(_weigher_of(group)))


def _soft_rule_penalty(
    snapshot: Snapshot, demand: Demand, group: Group, slots: NDArray[np.intp], scores: Scores
) -> Scores:
    """Each step away from the best that the rule can get costs more than all other scores could make up for."""
    strict, penalty = ~weighing_soft_rule(snapshot.topology, group)[slots], np.zeros(len(slots))
    steps = np.unique(groups.strain(snapshot, demand)[slots[strict]], return_inverse=True)[1]
    penalty[strict] = steps * (np.floor(widest_gap(snapshot, scores)) + 1)
    return penalty
