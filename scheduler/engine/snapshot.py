"""The whole fleet at one revision. A snapshot that others can see is never changed: fork it, and change the fork."""

import copy
from collections.abc import Mapping

import numpy as np

from scheduler.engine import columns, reserves
from scheduler.engine.calendar import Calendar
from scheduler.engine.load.heat import Heat
from scheduler.engine.records import Delta, Group, Network
from scheduler.engine.reserves import KeptRoom, Layout
from scheduler.engine.size_mix import SizeMix
from scheduler.engine.topology import Counts, Mask, Topology


class Snapshot:
    def __init__(self) -> None:
        self.revision = 0
        self.stamp = ""
        """Names the ledger's state. Unlike a revision it is never used twice, even after a restore."""
        self.topology = Topology()
        self.groups: dict[str, Group] = {}
        self.members: dict[str, dict[str, int]] = {}
        """Group id → host id → members there."""
        self.networks: dict[str, Network] = {}
        self.addresses: dict[str, dict[str, int]] = {}
        self.plugs: dict[str, dict[str, int]] = {}
        """These two are keyed as in `Delta`."""
        self.calendar = Calendar()
        self.is_view = False
        self.size_mix: SizeMix | None = None
        """What has lately been requested. It bears on scores only, and is set on forks that are to decide."""
        self.heat: Heat | None = None
        """The hosts that are measured to be busy. It is used and set like `size_mix`."""
        self._leased: dict[str, Counts] = {}
        self._used: dict[str, Counts] = {}
        self._free: dict[str, Counts] = {}
        self._owned: set[str] = set()
        self._kept: KeptRoom | None = None
        self._kept_is_fixed = False
        self._layouts: Mapping[str, Layout] = {}
        """Those of the reserves that no change has touched since they were worked out."""

    def fork(self) -> "Snapshot":
        """A copy that shares each array until it first changes it."""
        fork = copy.copy(self)
        fork._used, fork._free = self._used.copy(), self._free.copy()
        self._owned, fork._owned = set(), set()
        fork.calendar = self.calendar.fork()
        return fork

    def view(self, leased: dict[str, Counts]) -> "Snapshot":
        """This snapshot with leases holding these amounts, whatever the calendar says.

        Unlike a fork it costs the original no copy, and so it is good only until the original changes.
        """
        view = copy.copy(self)
        view._kept, view._kept_is_fixed = self.kept_room(), True
        view._used, view._owned, view.calendar = self._used.copy(), set(), self.calendar.view()
        view.is_view, view._leased, view._free = True, leased, {}
        return view

    def kept_room(self) -> KeptRoom | None:
        """The part of `free` that aggregates keep for failures, if any does. A view has that of its original."""
        if self._kept is None and not self._kept_is_fixed and reserves.declared(self.topology):
            self._kept = KeptRoom.of(self.topology, self.free, self._layouts)
            self._layouts = self._kept.layouts
        return self._kept

    def fixing_kept_room(self, *, released: bool = False) -> "Snapshot":
        """A fork on which that room stays where it is whatever is claimed, or with `released` is open to all."""
        fork = self.fork()
        fork._kept, fork._kept_is_fixed = None if released else self.kept_room(), True
        return fork

    def without_holds(self) -> "Snapshot":
        if not self.calendar.holds:
            return self
        fork = self.fork()
        fork.apply(Delta(bookings=dict.fromkeys(self.calendar.holds)))
        return fork

    def held_hosts(self) -> Mask:
        hosts = frozenset(slot.host for hold in self.calendar.holds.values() for slot in hold.slots)
        return columns.among(self.topology, hosts)

    def used(self, counter: str) -> Counts:
        """What claims hold now."""
        used = self._used.get(counter)
        return columns.zeros(self.topology) if used is None else used

    def leased(self, counter: str) -> Counts:
        """What leases and holds add to `used` at the highest point from now on."""
        leased = self._leased.get(counter)
        return columns.zeros(self.topology) if leased is None else leased

    def has_leased(self, counter: str) -> bool:
        return counter in self._leased

    def promised(self, counter: str) -> Counts:
        """The highest total from now on."""
        return self.used(counter) + self._leased[counter] if counter in self._leased else self.used(counter)

    def unclaimed(self, resource_class: str) -> Counts:
        """Leases aside. Negative where a provider is over capacity."""
        free = self.free(resource_class)
        return free + self._leased[resource_class] if resource_class in self._leased else free

    def free(self, resource_class: str) -> Counts:
        """What a claim with no end may take: neither claimed nor needed by a lease. It may be negative."""
        if resource_class in self._free:
            return self._free[resource_class]
        free = columns.capacity(self.topology, resource_class) - self.promised(resource_class)
        if resource_class in columns.stocked_classes(self.topology):
            self._free[resource_class] = free
        return free

    def with_room(self, resource_class: str, amount: int) -> Mask:
        """The providers that could each grant the whole amount."""
        return (self.free(resource_class) >= amount) & columns.allowing(self.topology, resource_class, amount)

    def counters(self) -> list[str]:
        return list(self._used)

    def apply(self, delta: Delta) -> None:
        before = self.topology
        if delta.providers or delta.aggregates:
            self._replace_topology(before.changed(delta.providers, delta.aggregates))
        if delta.groups:
            self.groups = {key: group for key, group in {**self.groups, **delta.groups}.items() if group}
        for counter, differences in delta.used.items():
            self._own(counter)
            used, free = self._used[counter], self._free.get(counter)
            for provider_id, difference in differences.items():
                slot = self.topology.slots.get(provider_id, before.slots.get(provider_id))
                used[slot] += difference
                if free is not None:
                    free[slot] -= difference
        if delta.members:
            self.members = _added(self.members, delta.members)
        if delta.networks:
            self.networks = {key: each for key, each in {**self.networks, **delta.networks}.items() if each}
        if delta.addresses:
            self.addresses = _added(self.addresses, delta.addresses)
        if delta.plugs:
            self.plugs = _added(self.plugs, delta.plugs)
        if delta.is_dated or (self.topology is not before and self.calendar.is_booked):
            self._apply_calendar(delta, before)
        if self._layouts and not self._kept_is_fixed:
            self._kept = None
            if delta.is_dated or self.topology is not before:
                self._layouts = {}
            else:
                claimed = {provider for row in delta.used.values() for provider in row}
                self._layouts = reserves.untouched(self.topology, self._layouts, claimed)

    def _apply_calendar(self, delta: Delta, before: Topology) -> None:
        if self.calendar.apply(delta, before, self.topology) and not self.is_view:
            self._leased, self._free = self.calendar.leased(), {}

    def add_used(self, counter: str, amounts: Counts) -> None:
        """Claims with no end, on many providers at once."""
        self._used[counter] = self.used(counter) + amounts
        self._free.pop(counter, None)
        self._owned.add(counter)
        if not self._kept_is_fixed:
            self._kept, self._layouts = None, {}

    def _replace_topology(self, topology: Topology) -> None:
        if added := topology.size - self.topology.size:
            padding = np.zeros(added, np.int64)
            self._used = {counter: np.concatenate([used, padding]) for counter, used in self._used.items()}
        self.topology, self._free = topology, {}

    def _own(self, counter: str) -> None:
        if counter not in self._owned:
            self._owned.add(counter)
            self._used[counter] = self.used(counter).copy()
            if counter in self._free:
                self._free[counter] = self._free[counter].copy()


def _added(tables: dict[str, dict[str, int]], changes: dict[str, dict[str, int]]) -> dict[str, dict[str, int]]:
    """A copy that shares the tables which do not change, and has no count of 0."""
    tables = tables.copy()
    for key, differences in changes.items():
        counts = tables.pop(key, {}).copy()
        for name, difference in differences.items():
            if count := counts.pop(name, 0) + difference:
                counts[name] = count
        if counts:
            tables[key] = counts
    return tables
