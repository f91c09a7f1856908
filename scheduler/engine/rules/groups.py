"""Affinity and anti-affinity. A group's scope cuts the fleet into places: hosts, or the values of a metadata key."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from scheduler.engine import columns
from scheduler.engine import metadata as keys
from scheduler.engine.demand import Demand
from scheduler.engine.records import Group, Provider
from scheduler.engine.rules.registry import Check, live_rule
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Topology

HOST_SCOPE = "host"


def places(topology: Topology, host: Provider, scope: str) -> tuple[str, ...]:
    if scope == HOST_SCOPE:
        return (host.id,)
    return topology.zones(host) if scope == keys.ZONE else topology.metadata(host).get(scope, ())


def _members_by_place(topology: Topology, scope: str, members: Mapping[str, int]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for host_id, count in members.items():
        counts.update(dict.fromkeys(places(topology, topology.provider(host_id), scope), count))
    return counts


def neighbours(snapshot: Snapshot, group: Group) -> Counts:
    """For each host, the most members in any one of its places."""
    topology, members = snapshot.topology, snapshot.members.get(group.id, {})
    if group.scope == HOST_SCOPE:
        counts = np.zeros(topology.size, np.int64)
        counts[[topology.slots[host_id] for host_id in members]] = list(members.values())
        return counts
    by_place = _members_by_place(topology, group.scope, members)
    column = topology.column(places, group.scope)
    most = [max((by_place[place] for place in some or ()), default=0) for some in column.values]
    return np.array(most, np.int64)[column.codes]


def breach(snapshot: Snapshot, group: Group) -> str | None:
    """How the group's present members break its policy, if they do."""
    topology, members = snapshot.topology, snapshot.members.get(group.id, {})
    if not members or group.policy.startswith("soft-"):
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
    if group is None or group.policy.startswith("soft-"):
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
