"""Capacity and use over many hosts at once, from the snapshot's arrays."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from scheduler.engine import columns
from scheduler.engine import metadata as keys
from scheduler.engine.decide import Verdict, verdict
from scheduler.engine.demand import Demand
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology

Slots = NDArray[np.intp]


class Totals(TypedDict):
    hosts: int
    capacity: dict[str, int]
    used: dict[str, int]


class Usage:
    """Each root's amounts, summed over its tree."""

    def __init__(self, snapshot: Snapshot) -> None:
        topology = self.topology = snapshot.topology
        self.classes = columns.resource_classes(topology)
        self.capacity, self.used = np.zeros((2, len(self.classes), topology.size))
        for index, name in enumerate(self.classes):
            self.capacity[index] = columns.sum_over_trees(topology, columns.capacity(topology, name))
            self.used[index] = columns.sum_over_trees(topology, snapshot.used(name))

    def totals(self, roots: Slots) -> Totals:
        capacity, used = self.capacity[:, roots].sum(axis=1).tolist(), self.used[:, roots].sum(axis=1).tolist()
        present = [index for index in range(len(self.classes)) if capacity[index] or used[index]]
        return Totals(
            hosts=int(np.count_nonzero(columns.hosts(self.topology)[roots])),
            capacity={self.classes[index]: int(capacity[index]) for index in present},
            used={self.classes[index]: int(used[index]) for index in present},
        )

    def share(self, resource_class: str | None = None) -> NDArray[np.float64]:
        """Used over capacity at each root: in one class, or else in the root's fullest."""
        rows = [index for index, name in enumerate(self.classes) if resource_class in (None, name)]
        return (self.used[rows] / np.maximum(self.capacity[rows], 1)).max(axis=0, initial=0)


def fullest_share(totals: Totals) -> float:
    return max((used / max(totals["capacity"][name], 1) for name, used in totals["used"].items()), default=0)


def roots(topology: Topology) -> Slots:
    """Hosts and shared pools."""
    is_root = columns.hosts(topology) | topology.flags(columns.attribute, "is_pool")
    is_root[columns.children(topology)[0]] = False
    return np.flatnonzero(is_root)


def roots_by_aggregate(topology: Topology) -> dict[str, Slots]:
    def compute() -> dict[str, Slots]:
        members = defaultdict(list)
        for slot in roots(topology).tolist():
            for aggregate_id in topology.at(slot).aggregates:
                members[aggregate_id].append(slot)
        return {each: np.array(members[each], np.intp) for each in topology.aggregates}

    return topology.memo("roots_by_aggregate", compute)


def hosts_by_zone(topology: Topology) -> dict[str, Slots]:
    column, hosts = topology.column(columns.zone), columns.hosts(topology)
    codes = np.unique(column.codes[hosts]).tolist()
    return dict(sorted((column.values[code], np.flatnonzero(hosts & (column.codes == code))) for code in codes))


def over_capacity(snapshot: Snapshot) -> Mask:
    over = np.zeros(snapshot.topology.size, np.bool_)
    for name in columns.stocked_classes(snapshot.topology):
        over |= snapshot.unclaimed(name) < 0
    return columns.any_in_tree(snapshot.topology, over) & columns.hosts(snapshot.topology)


def down(topology: Topology) -> Mask:
    return topology.where("down".__eq__, columns.attribute, "state") & columns.hosts(topology)


def disabled(topology: Topology) -> Mask:
    return columns.with_trait(topology, DISABLED_TRAIT) & columns.hosts(topology)


def with_conflicts(topology: Topology) -> Mask:
    """The hosts whose aggregates disagree on a key that can have only one value."""

    def compute() -> Mask:
        values: dict[str, set[str]] = defaultdict(set)
        for aggregate in topology.aggregates.values():
            for key, text in aggregate.metadata.items():
                values[key].update(keys.split(text))
        found = np.zeros(topology.size, np.bool_)
        for key in (key for key in values if keys.in_conflict(key, tuple(values[key]))):
            found |= topology.where(lambda own, key=key: keys.in_conflict(key, own), columns.metadata_values, key)  # type: ignore[misc]
        return found & columns.hosts(topology)

    return topology.memo("with_conflicts", compute)


def verdict_if_empty(topology: Topology, demand: Demand) -> Verdict:
    """The hosts that allow the demand and are large enough for it, whatever they hold now."""
    empty = Snapshot()
    empty.topology = topology
    return verdict(empty, demand)


def ids_of(topology: Topology, mask: Mask) -> list[str]:
    return [topology.at(slot).id for slot in np.flatnonzero(mask).tolist()]
