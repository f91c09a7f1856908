"""What each inventory will hold in future: leases and holds start and end, and claims with an end let go.

It knows no clock. The present is the moment NOW, before every real time: there every claim counts, however overdue,
and so does every active lease. Time moves only when a write starts or ends a lease. Loads are given as the extra over
today's claims, so a claim with no end and no lease changes nothing here.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate, chain
from typing import Any

import numpy as np

from scheduler.engine import columns
from scheduler.engine.records import GUESTS, Allocation, Booking, Delta, Moment, Slot, add_nested
from scheduler.engine.topology import Counts, Topology

NOW: Moment = 0
NEVER: Moment = 2**62
Steps = list[tuple[Moment, int]]
"""From each moment on, the load over today's claims. The first moment is NOW."""


def amounts(topology: Topology, booking: Booking, slots: Iterable[Slot]) -> Allocation:
    """What these slots take of each provider. A whole host or a machine is all that it has, even after it grows."""
    total: Allocation = {}
    for slot in slots:
        if slot.host not in topology.slots:
            continue
        if booking.whole or topology.provider(slot.host).kind == "baremetal":
            for provider in map(topology.at, topology.tree(slot.host)):
                index = topology.slots[provider.id]
                total[provider.id] = {n: columns.capacity(topology, n).item(index) for n in provider.inventories}
            continue
        for provider_id, each in [*slot.allocation.items(), (slot.host, {GUESTS: 1})]:
            if provider_id in topology.slots:
                row = total.setdefault(provider_id, {})
                row.update({name: row.get(name, 0) + amount for name, amount in each.items()})
    return total


def highest(steps: Steps, start: Moment = NOW, end: Moment = NEVER) -> int:
    ends = [moment for moment, _ in steps[1:]] + [NEVER]
    return max(extra for (moment, extra), until in zip(steps, ends, strict=True) if moment < end and until > start)


class Calendar:
    """Forked with its snapshot. A fork copies a table when it first changes it, and replaces rows whole."""

    def __init__(self) -> None:
        self.bookings: dict[str, Booking] = {}
        """The leases."""
        self.holds: dict[str, Booking] = {}
        """By the id of the request that each is for."""
        self.booked: dict[str, Allocation] = {}
        """Lease or hold → what all its slots take."""
        self.backed: dict[str, Allocation] = {}
        """The same without the slots that are short."""
        self.drawn: dict[str, Allocation] = {}
        """Lease id → what its requests hold."""
        self.leases_on: dict[str, frozenset[str]] = {}
        self.holds_on: dict[str, frozenset[str]] = {}
        self.endings: dict[str, dict[str, dict[Moment, int]]] = {}
        """Provider id → counter → moment → the amount that claims mean to let go then."""
        self.peaks: dict[str, Counts] = {}
        """Counter → a column per provider of the moments at which its load sets a record, and one of those loads."""
        self._owned: set[str] = set()

    @property
    def is_booked(self) -> bool:
        return bool(self.bookings or self.holds)

    def booked_on(self, provider: str) -> frozenset[str]:
        """Its leases and holds."""
        leases = self.leases_on.get(provider, frozenset())
        return leases | self.holds_on[provider] if provider in self.holds_on else leases

    def fork(self) -> "Calendar":
        self._owned = set()
        return self.view()

    def view(self) -> "Calendar":
        view = copy.copy(self)
        view._owned = set()
        return view

    def undrawn(self, lease: str, provider: str, counter: str, *, backed: bool = False) -> int:
        booked = (self.backed if backed else self.booked)[lease].get(provider, {}).get(counter, 0)
        return max(booked - self.drawn.get(lease, {}).get(provider, {}).get(counter, 0), 0)

    def counters_on(self, provider: str) -> set[str]:
        booked = {counter for lease in self.booked_on(provider) for counter in self.booked[lease][provider]}
        return booked.union(self.endings.get(provider, ()))

    def steps(
        self, provider: str, counter: str, *, without: str | None = None, backed: bool = False, overdue: Moment = NOW
    ) -> Steps:
        """`without` leaves out a lease's undrawn part. Claims that should have ended by `overdue` are taken to stay."""
        changes: dict[Moment, int] = defaultdict(int, {NOW: 0})
        for moment, amount in self.endings.get(provider, {}).get(counter, {}).items():
            if moment > overdue:
                changes[moment] -= amount
        for lease in self.booked_on(provider):
            if lease != without and (amount := self.undrawn(lease, provider, counter, backed=backed)):
                booking = self.bookings.get(lease) or self.holds[lease]
                changes[NOW if booking.active else booking.start] += amount
                changes[booking.end] -= amount
        moments = sorted(changes)
        return list(zip(moments, accumulate(changes[moment] for moment in moments), strict=True))

    def spans(self, topology: Topology, overdue: Moment) -> dict[str, Counts]:
        """`steps` for all providers at once. Per counter four rows, in order of slot and time: slot, from, to, load."""
        changes: dict[str, list[int]] = defaultdict(list)
        for provider, counters in self.endings.items():
            slot = topology.slots[provider]
            for counter, endings in counters.items():
                for moment, amount in endings.items():
                    changes[counter] += (slot, moment, -amount) if moment > overdue else ()
        for lease, booking in chain(self.bookings.items(), self.holds.items()):
            start, drawn = NOW if booking.active else booking.start, self.drawn.get(lease, ())
            for provider, each in self.booked[lease].items():
                slot = topology.slots[provider]
                for counter, booked in each.items():
                    amount = self.undrawn(lease, provider, counter) if provider in drawn else booked
                    changes[counter] += slot, start, amount, slot, booking.end, -amount
        return {counter: _summed(np.array(flat, np.int64).reshape(-1, 3)) for counter, flat in changes.items() if flat}

    def leased(self, until: Moment = NEVER) -> dict[str, Counts]:
        """How far each provider's load will rise above today's claims before `until`, for the counters booked."""
        return {
            counter: (extras if until == NEVER else extras * (moments < until)).max(axis=0)
            for counter, (moments, extras) in self.peaks.items()
        }

    def apply(self, delta: Delta, before: Topology, topology: Topology) -> bool:
        """True if `leased` may have changed."""
        touched = set(delta.endings)
        counts: dict[str, Any] = {"endings": delta.endings, "drawn": delta.drawn}
        for name, changes in counts.items():
            for key, differences in changes.items():
                table = self._own(name)
                table[key] = {outer: dict(row) for outer, row in table.get(key, {}).items()}
                add_nested(table, key, differences)
        for providers in delta.drawn.values():
            touched.update(providers)
        touched = {provider for provider in touched if self.booked_on(provider)}
        rebooked = dict(delta.bookings)
        if topology is not before and self.is_booked:
            rebooked = self.holds | {lease: self.bookings[lease] for lease in self.reached(before, topology)} | rebooked
        for lease, booking in rebooked.items():
            touched.update(self._book(topology, lease, booking))
        if not touched and (topology.size == before.size or not self.is_booked):
            return False
        if self.is_booked:
            self._record_peaks(before, topology, touched)
        else:
            self.peaks = {}
        return True

    def reached(self, before: Topology, after: Topology) -> set[str]:
        """The leases on providers whose tree or metadata differs between two topologies."""
        slots = after.touched_since(before.version) if after is not before else []
        providers = (each for topology in (before, after) for each in _present(topology, slots))
        return {lease for provider in providers for lease in self.leases_on.get(provider, ())}

    def _own(self, table: str) -> dict[str, Any]:
        if table not in self._owned:
            self._owned.add(table)
            setattr(self, table, getattr(self, table).copy())
        return getattr(self, table)

    def _book(self, topology: Topology, lease: str, booking: Booking | None) -> set[str]:
        is_hold = bool(booking.hold) if booking else lease in self.holds
        bookings, leases_on = map(self._own, ("holds", "holds_on") if is_hold else ("bookings", "leases_on"))
        booked, backed = self._own("booked"), self._own("backed")
        old = set(booked.get(lease, ()))
        for table in (bookings, booked, backed):
            table.pop(lease, None)
        if booking:
            bookings[lease], booked[lease] = booking, amounts(topology, booking, booking.slots)
            backed[lease] = amounts(topology, booking, (slot for slot in booking.slots if not slot.short))
        new = set(booked.get(lease, ()))
        for provider in old - new:
            if left := leases_on.pop(provider) - {lease}:
                leases_on[provider] = left
        for provider in new - old:
            leases_on[provider] = leases_on.get(provider, frozenset()) | {lease}
        return old | new

    def _record_peaks(self, before: Topology, topology: Topology, touched: set[str]) -> None:
        rises: dict[str, dict[int, Steps]] = {counter: {} for counter in self.peaks}
        for provider in filter(self.booked_on, touched):
            for counter in {name for each in self.booked_on(provider) for name in self.booked[each][provider]}:
                rises.setdefault(counter, {})[topology.slots[provider]] = _rises(self.steps(provider, counter))
        cleared = [each.slots[provider] for each in (before, topology) for provider in touched & each.slots.keys()]
        for counter, by_slot in rises.items():
            peaks = self._own_peaks(counter, max(map(len, by_slot.values()), default=0), topology.size)
            peaks[:, :, cleared] = 0
            for slot, steps in by_slot.items():
                for row, step in enumerate(steps):
                    peaks[:, row, slot] = step

    def _own_peaks(self, counter: str, depth: int, width: int) -> Counts:
        table, name = self._own("peaks"), f"peaks of {counter}"
        old = table.get(counter, np.zeros((2, 1, 0), np.int64))
        if name not in self._owned or depth > old.shape[1] or width > old.shape[2]:
            self._owned.add(name)
            table[counter] = np.zeros((2, max(depth, old.shape[1]), width), np.int64)
            table[counter][:, : old.shape[1], : old.shape[2]] = old
        return table[counter]


def _summed(changes: Counts) -> Counts:
    """Rows of slot, moment and difference, as spans."""
    each = np.unique(changes[:, 0])
    changes = np.concatenate([changes, np.column_stack([each, np.full_like(each, NOW), np.zeros_like(each)])])
    slots, moments, differences = changes[np.lexsort((changes[:, 1], changes[:, 0]))].T
    running = differences.cumsum()
    loads = running - (running - differences)[np.searchsorted(slots, slots)]
    ends = np.append(np.where(slots[1:] == slots[:-1], moments[1:], NEVER), NEVER)
    return np.stack([slots, moments, ends, loads])[:, moments < ends]


def _present(topology: Topology, slots: list[int]) -> list[str]:
    providers = (topology.providers[slot] for slot in slots if slot < topology.size)
    return [provider.id for provider in providers if provider]


def _rises(steps: Steps) -> Steps:
    rises: Steps = []
    for moment, extra in steps:
        if extra > (rises[-1][1] if rises else 0):
            rises.append((moment, extra))
    return rises
