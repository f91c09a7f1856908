"""Takes units in the queue's order, and for each places it, preempts for it, holds room for it or leaves it.

It starts with the holds lifted, and books each again when its unit's turn comes. So a hold binds exactly those behind
it in the order. One that victims are making room for is never lifted, and binds everyone.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from scheduler.engine import columns
from scheduler.engine.budget import CALL_STEPS, Budget
from scheduler.engine.decide import Decision, fixed_verdict, take
from scheduler.engine.queue import holds, preemption
from scheduler.engine.queue.holds import Room
from scheduler.engine.queue.order import Policy, Rank, Tier
from scheduler.engine.queue.preemption import Candidate, Guests
from scheduler.engine.queue.units import Unit
from scheduler.engine.records import Booking, Delta, Moment
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask

MAX_HOLDS = 50
MAX_PREEMPTING = 200
REPLANNING_ROWS = 20_000
"""Planning a hold reads the calendar. Past this many rows in a pass, the holds that are left stay as they are."""


@dataclass
class Dispatched:
    decisions: list[Decision]
    victims: list[Candidate] = field(default_factory=list)
    """Chosen for it just now."""


class Dispatcher:
    def __init__(
        self, fork: Snapshot, policy: Policy, now: Moment, guests: Guests, replanning_rows: int = REPLANNING_ROWS
    ) -> None:
        self.snapshot, self.policy, self.now, self.guests = fork, policy, now, guests
        self.holds_before = dict(fork.calendar.holds)
        self._rows_left = replanning_rows
        self._holding_projects: set[str] = set()
        self._chosen: set[str] = set()
        self._passed_over: list[Unit] = []
        self._wanted: dict[str, Mask] = {}
        """By project, the hosts that its units which were passed over could use."""
        self._book({id: None for id, old in self.holds_before.items() if not _is_preempting(old)})

    def hold_changes(self) -> dict[str, Booking | None]:
        now = self.snapshot.calendar.holds
        return {id: now.get(id) for id in {*now, *self.holds_before} if now.get(id) != self.holds_before.get(id)}

    def offer(self, unit: Unit, place: Rank) -> Dispatched:
        self.lift(unit.id)
        # What a lease has reserved is its own, whatever is held.
        decisions = unit.decide(self.snapshot.without_holds() if unit.demands[0].lease else self.snapshot)
        if decisions[0].host:
            for demand, decision in zip(unit.demands, decisions, strict=True):
                take(self.snapshot, demand, decision)
            return Dispatched(decisions)
        if any(demand.lease for demand in unit.demands) or not unit.may_wait:
            return Dispatched(decisions)
        # A search that runs out costs the unit its hold, and nothing else.
        return Dispatched(decisions, Budget(CALL_STEPS).attempt(lambda: self._make_room(unit, place)) or [])

    def hold_quota(self, unit: Unit) -> bool:
        """For a unit that only its quota stops: whether it gets its project's hold, which then takes no room."""
        self.lift(unit.id)
        if granted := self._may_hold(unit) and bool(holds.usable_hosts(self.snapshot, unit).any()):
            self._hold(holds.booking(unit, Room(None, ()), self.now))
        return granted

    def keep(self, *unit_ids: str) -> None:
        """For units that the pass does not decide. Each loses its hold only if one ahead of it has taken its place."""
        kept = []
        for old in map(self.holds_before.get, unit_ids):
            if old and old.hold:
                imminent = old.hold.start_is_known and old.start <= self.now + self.policy.grace
                if old.hold.preempting or imminent or self._has_a_hold_left(old.hold.project):
                    kept.append(old)
                    self._count(old)
        self._book({old.id: old for old in kept})

    def lift(self, unit_id: str) -> None:
        if unit_id in self.snapshot.calendar.holds:
            self._book({unit_id: None})

    def _make_room(self, unit: Unit, place: Rank) -> list[Candidate]:
        old = self.holds_before.get(unit.id)
        if old and _is_preempting(old) and self._still_awaits(unit, old):
            self._hold(old)
            return []
        if victims := self._preempt(unit):
            return victims
        if self._may_hold(unit) and (booking := self._planned(unit, place, old)):
            self._hold(booking)
        else:
            self._passed_over.append(unit)
        return []

    def _still_awaits(self, unit: Unit, hold: Booking) -> bool:
        """No more guests are stopped for a unit while it can still get the room that it was given."""
        failing = self._failing_rules(unit, hold)
        return failing == {"cleaning"} or (not failing and self.guests.any_going_for(unit.id))

    def _failing_rules(self, unit: Unit, hold: Booking) -> set[str]:
        topology = self.snapshot.topology
        if len(hold.slots) != len(unit.demands) or any(slot.host not in topology.slots for slot in hold.slots):
            return {"gone"}
        pairs = ((demand, topology.slots[slot.host]) for demand, slot in zip(unit.demands, hold.slots, strict=True))
        return {c.rule for demand, slot in pairs for c in fixed_verdict(topology, demand).checks if not c.passes[slot]}

    def _preempt(self, unit: Unit) -> list[Candidate]:
        candidates = [each for each in self.guests.below(unit.entry.priority) if each.id not in self._chosen]
        under_way = sum(map(_is_preempting, self.snapshot.calendar.holds.values()))
        if not candidates or under_way >= MAX_PREEMPTING:
            return []
        start, hosts = self.now + self.policy.grace, columns.hosts(self.snapshot.topology)
        room = holds.soonest(self.snapshot, unit, hosts, self.now, self.policy.linger)
        if room and room.start and room.start <= start:
            self._hold(holds.booking(unit, room, self.now))  # Room comes as soon by itself.
            return []
        if not (found := preemption.choose(self.snapshot, self._starting_later(unit), candidates, self.guests)):
            return []
        self._chosen.update(victim.id for victim in found.victims)
        self.snapshot.apply(preemption.ending(found.victims, self.guests, start))
        self._hold(holds.booking(unit, Room(start, holds.slots_of(found.decisions)), self.now, preempting=True))
        return found.victims

    def _starting_later(self, unit: Unit) -> Unit:
        delay = self.policy.grace if unit.entry.runtime else 0
        return replace(unit, demands=[replace(each, until=each.until and each.until + delay) for each in unit.demands])

    def _may_hold(self, unit: Unit) -> bool:
        entry, after = unit.entry, self.policy.hold_after
        if after is None or self.now - entry.since < after or unit.id in self.snapshot.calendar.holds:
            return False
        return self._has_a_hold_left(entry.project)

    def _has_a_hold_left(self, project: str) -> bool:
        return project not in self._holding_projects and len(self._holding_projects) < MAX_HOLDS

    def _planned(self, unit: Unit, place: Rank, old: Booking | None) -> Booking | None:
        calendar = self.snapshot.calendar
        if old and self._rows_left <= 0 and not _is_preempting(old) and not self._failing_rules(unit, old):
            return old
        hosts = holds.usable_hosts(self.snapshot, unit)
        if place.tier != Tier.AGED and hosts.any():
            open_hosts = self._not_claimed_ahead(unit, place, hosts)
            hosts = open_hosts if len(unit.demands) == 1 else hosts & open_hosts.any()
        if not hosts.any():
            return None
        self._rows_left -= len(calendar.endings) + len(calendar.bookings)
        room = holds.find_room(self.snapshot, unit, hosts, self.now, self.policy.linger, old)
        waited = self.now - unit.entry.since - (self.policy.hold_after or 0)
        if room is None or holds.is_resting(room, self.snapshot.topology, waited):
            return None
        return holds.booking(unit, room, self.now)

    def _not_claimed_ahead(self, unit: Unit, place: Rank, hosts: Mask) -> Mask:
        """A hold goes before the rest of its priority for good, so a unit earns one only when its turn has come."""
        hosts = hosts & ~self.snapshot.held_hosts()

        def narrow(project: str) -> None:
            # A project that is waiting on a hold already bars only those that are over their share.
            if project not in self._holding_projects or place.tier == Tier.OVER_SHARE:
                np.logical_and(hosts, ~self._wanted[project], out=hosts)

        for project in self._wanted:
            narrow(project)
        while self._passed_over and hosts.any():
            earlier = self._passed_over.pop()
            project = earlier.entry.project
            self._wanted[project] = holds.usable_hosts(self.snapshot, earlier) | self._wanted.get(project, False)
            narrow(project)
        return hosts

    def _hold(self, booking: Booking) -> None:
        self._book({booking.id: booking})
        self._count(booking)

    def _count(self, booking: Booking) -> None:
        if booking.hold and not booking.hold.preempting:
            self._holding_projects.add(booking.hold.project)

    def _book(self, bookings: dict[str, Booking | None]) -> None:
        if bookings:
            self.snapshot.apply(Delta(bookings=bookings))


def _is_preempting(booking: Booking) -> bool:
    return bool(booking.hold and booking.hold.preempting)
