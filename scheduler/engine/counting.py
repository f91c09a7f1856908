"""The most that could fit, from sums alone. What it rules out needs no search; what it allows may still not fit."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scheduler.engine import columns, machines, units
from scheduler.engine import metadata as keys
from scheduler.engine.demand import Demand
from scheduler.engine.records import BUSY, GUESTS, Group
from scheduler.engine.rules import groups, storage
from scheduler.engine.rules.leases import seen_by
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Mask

_CAPS = {GUESTS: keys.MAX_GUESTS, BUSY: keys.MAX_BUSY}
_CAP_NOUNS = {GUESTS: "room under the limit of requests", BUSY: "room under the limit of deploys and moves"}


@dataclass(frozen=True, slots=True)
class Copies:
    """Equal demands, and the hosts that are open to them."""

    demand: Demand
    count: int
    hosts: Mask


def by_group(snapshot: Snapshot, wanted: Sequence[Copies]) -> dict[Group | None, list[Copies]]:
    found = defaultdict(list)
    for copies in wanted:
        found[snapshot.groups.get(copies.demand.group or "")].append(copies)
    return found


class Tally:
    """How many of some demands each host, each place and the whole fleet could take at most."""

    def __init__(self, snapshot: Snapshot, wanted: Sequence[Copies]) -> None:
        self.snapshot, topology = snapshot, snapshot.topology
        self.count = sum(each.count for each in wanted)
        self.hosts = np.logical_or.reduce([each.hosts for each in wanted])
        # Demands that leases treat differently are counted as if no lease held anything.
        terms = {(each.demand.until, each.demand.lease, each.demand.placed) for each in wanted}
        seen = seen_by(snapshot, wanted[0].demand) if len(terms) == 1 else snapshot.view({})
        sizes, counts = [each.demand.specs.query.totals() for each in wanted], [each.count for each in wanted]
        self._needed: dict[str, Counts] = {}
        """Counter → what the smallest demand needs, what the two smallest need, and so on."""
        self._room: dict[str, Counts] = {}
        self._room_in_all: dict[str, int] = {}
        for name in sorted({name for size in sizes for name in size}):
            free = np.maximum(seen.free(name), 0)
            room = columns.sum_over_trees(topology, free) * self.hosts
            self._room_in_all[name] = int(room.sum())
            for pool, served in columns.pools(topology).items():
                room += free[pool] * (served & self.hosts)
                self._room_in_all[name] += free.item(pool)
            self._room[name] = room
            self._needed[name] = np.sort(np.repeat([size.get(name, 0) for size in sizes], counts)).cumsum()
        disks = [each.demand.root_disk for each in wanted]
        for pool_id in sorted({disk.pool for disk in disks if disk} & topology.slots.keys()):
            name, left = f"room in pool {topology.provider(pool_id).name}", storage.room_in(seen, pool_id)
            self._room[name], self._room_in_all[name] = left * self.hosts, left
            gigabytes = [disk.gb if disk and disk.pool == pool_id else 0 for disk in disks]
            self._needed[name] = np.sort(np.repeat(gigabytes, counts)).cumsum()
        for counter, key in _CAPS.items():
            if np.isfinite(limits := columns.metadata_numbers(topology, key, np.inf)).any():
                room = np.clip(limits - seen.promised(counter), 0, self.count).astype(np.int64) * self.hosts
                self._room[counter], self._room_in_all[counter] = room, int(room.sum())
                self._needed[counter] = np.arange(1, self.count + 1)
        whole = all(each.demand.kind == machines.BAREMETAL for each in wanted)
        self.by_host: Counts = self.hosts * (1 if whole else self.count)
        for name, room in self._room.items():
            self.by_host = np.minimum(self.by_host, self._fitting(name, room))

    def _fitting(self, counter: str, room: Counts | int) -> Counts:
        return np.asarray(self._needed[counter].searchsorted(room, "right"))

    def in_fleet(self) -> int:
        by_counter = (int(self._fitting(name, room)) for name, room in self._room_in_all.items())
        return min([self.count, int(self.by_host.sum()), *by_counter])

    def by_place(self, group: Group) -> Counts:
        index = groups.place_index(self.snapshot.topology, group)
        most = np.minimum(index.sum_by_place(self.by_host), self.count)
        for name, room in self._room.items() if group.scope != groups.HOST_SCOPE else ():
            most = np.minimum(most, self._fitting(name, index.sum_by_place(room)))
        return most

    def around_each_host(self, group: Group) -> Counts:
        """How many would fit in the roomiest place that the host is in."""
        return groups.place_index(self.snapshot.topology, group).most_by_host(self.by_place(group))

    def most(self, group: Group | None) -> int:
        """`group` is the one that all of the demands are in, if there is one."""
        if group is None or groups.is_soft(group):
            return self.in_fleet()
        if groups.is_affine(group):
            return int(self.by_place(group).max())
        allowed = np.clip(group.max_per_scope - self._present(group), 0, self.by_place(group))
        return min(self.in_fleet(), int(allowed.sum()))

    def least_strain(self, group: Group) -> int:
        """The fewest pairs of members that placing all the demands would add against their soft group's rule."""
        present, room = self._present(group), self.by_place(group)
        if groups.is_affine(group):
            # As if the places with the most members also had the most room.
            present, room = np.sort(present[room > 0])[::-1], np.sort(room[room > 0])[::-1]
            added = np.clip(self.count - (room.cumsum() - room), 0, room)
            members = sum(self.snapshot.members.get(group.id, {}).values())
            return int(_pairs(members, self.count) - _pairs(present, added).sum())

        # Each member takes the emptiest place that has room, so the places fill up to one level.
        def up_to(level: int) -> Counts:
            return np.clip(level - present, 0, room)

        level = bisect_right(range(int(present.max()) + self.count), self.count, key=lambda each: up_to(each).sum()) - 1
        return int(_pairs(present, up_to(level)).sum() + level * (self.count - up_to(level).sum()))

    def _present(self, group: Group) -> Counts:
        index = groups.place_index(self.snapshot.topology, group)
        return index.sum_by_place(groups.members_by_host(self.snapshot, group))

    def scarcest(self) -> str:
        """What runs out first, as a noun."""

        def most(name: str) -> int:
            by_host = int(self._fitting(name, self._room[name]).sum())
            return min(by_host, int(self._fitting(name, self._room_in_all[name])))

        name = min(self._room, key=most)
        return _CAP_NOUNS.get(name) or units.noun(name)


def _pairs(present: Counts | int, added: Counts | int) -> Counts:
    """The new pairs when some join others."""
    return np.asarray(present * added + added * (added - 1) // 2)


def roomiest_places(snapshot: Snapshot, group: Group, wanted: Sequence[Copies]) -> Mask:
    """The hosts in the places where the most of an affinity group, with these new members, could be together."""
    tally = Tally(snapshot, wanted)
    together = (tally.around_each_host(group) + groups.neighbours(snapshot, group)) * tally.hosts
    return tally.hosts & (together == together.max(initial=0))
