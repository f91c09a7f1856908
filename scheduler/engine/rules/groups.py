"""Affinity and anti-affinity. A group's scope cuts the fleet into places: hosts, or the values of a metadata key."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import columns
from scheduler.engine.columns import HOST_SCOPE, places
from scheduler.engine.demand import Demand
from scheduler.engine.records import Group
from scheduler.engine.rules.registry import Check, live_rule
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Topology

_NO_PLACE = ("",)


def _members_by_place(topology: Topology, scope: str, members: Mapping[str, int]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for host_id, count in members.items():
        counts.update(dict.fromkeys(places(topology, topology.provider(host_id), scope), count))
    return counts


def is_soft(group: Group) -> bool:
    return group.policy.startswith("soft-")


def is_affine(group: Group) -> bool:
    return group.policy in ("affinity", "soft-affinity")


@dataclass(frozen=True, slots=True)
class PlaceIndex:
    """Pairs of a host's slot and the number of a place that it is in. A host may be in several."""

    slots: NDArray[np.intp]
    numbers: NDArray[np.intp]
    size: int

    def sum_by_place(self, by_host: Counts) -> Counts:
        sums = np.zeros(self.numbers.max(initial=0) + 1, np.int64)
        np.add.at(sums, self.numbers, by_host[self.slots])
        return sums

    def most_by_host(self, by_place: Counts) -> Counts:
        most = np.zeros(self.size, np.int64)
        np.maximum.at(most, self.slots, by_place[self.numbers])
        return most


def place_index(topology: Topology, group: Group) -> PlaceIndex:
    """For a soft group the hosts that lack its key count as one place. A hard group cannot use them."""
    return topology.memo(("places", group.scope, is_soft(group)), _place_index, topology, group)


def _place_index(topology: Topology, group: Group) -> PlaceIndex:
    hosts = np.flatnonzero(columns.hosts(topology))
    if group.scope == HOST_SCOPE:
        return PlaceIndex(hosts, np.arange(len(hosts)), topology.size)
    column, known = topology.column(places, group.scope), dict[str, int]()
    named = [some or (_NO_PLACE if is_soft(group) else ()) for some in column.values]
    numbered = [[known.setdefault(place, len(known)) for place in some] for some in named]
    codes = zip(hosts.tolist(), column.codes[hosts].tolist(), strict=True)
    pairs = np.array([(slot, number) for slot, code in codes for number in numbered[code]], np.intp).reshape(-1, 2)
    return PlaceIndex(pairs[:, 0].copy(), pairs[:, 1].copy(), topology.size)


def members_by_host(snapshot: Snapshot, group: Group) -> Counts:
    members, counts = snapshot.members.get(group.id, {}), np.zeros(snapshot.topology.size, np.int64)
    counts[[snapshot.topology.slots[host_id] for host_id in members]] = list(members.values())
    return counts


def neighbours(snapshot: Snapshot, group: Group) -> Counts:
    """For each host, the most members in any one of its places."""
    counts = members_by_host(snapshot, group)
    if group.scope == HOST_SCOPE:
        return counts
    index = place_index(snapshot.topology, group)
    return index.most_by_host(index.sum_by_place(counts))


def strain(snapshot: Snapshot, demand: Demand) -> Counts:
    """For each host, how many members of a soft group the demand would join there, or be apart from, against its rule.

    Added up over the members as they are placed, it counts the pairs for which the rule does not hold.
    """
    group = snapshot.groups.get(demand.group or "")
    if group is None or not is_soft(group):
        return np.zeros(snapshot.topology.size, np.int64)
    near = neighbours(snapshot, group)
    return sum(snapshot.members.get(group.id, {}).values()) - near if is_affine(group) else near


def total_strain(snapshot: Snapshot, group: Group) -> int:
    """The pairs of its present members for which a soft group's rule does not hold."""
    counts = members_by_host(snapshot, group)
    together = int(counts @ (neighbours(snapshot, group) - 1)) // 2
    return math.comb(int(counts.sum()), 2) - together if is_affine(group) else together


def breach(snapshot: Snapshot, group: Group) -> str | None:
    """How the group's present members break its policy, if they do."""
    topology, members = snapshot.topology, snapshot.members.get(group.id, {})
    if not members or is_soft(group):
        return None
    if not all(places(topology, topology.provider(host_id), group.scope) for host_id in members):
        return f"a member is on a host with no {group.scope}"
    most = max(_members_by_place(topology, group.scope, members).values())
    if group.policy == "affinity" and most < sum(members.values()):
        return f"its members are not all in one {group.scope}"
    if group.policy == "anti-affinity" and most > group.max_per_scope:
        return f"{most} members share one {group.scope}, and the limit is {group.max_per_scope}"
    return None


@live_rule(5)
def group_policy(snapshot: Snapshot, demand: Demand) -> Iterator[Check]:
    group = snapshot.groups.get(demand.group or "")
    if group is None or is_soft(group):
        return
    topology = snapshot.topology
    placed = columns.hosts(topology) if group.scope == HOST_SCOPE else topology.flags(places, group.scope)
    if group.scope != HOST_SCOPE:
        yield Check("group_scope", placed, f"no {group.scope}, which group {group.name} needs")
    counts = neighbours(snapshot, group)
    if group.policy == "affinity":
        together = counts == sum(snapshot.members.get(group.id, {}).values())
        yield Check("group", together | ~placed, f"not in the same {group.scope} as affinity group {group.name}")
    else:
        summary = f"anti-affinity group {group.name} allows no more members in that {group.scope}"
        yield Check("group", counts < group.max_per_scope, summary)
