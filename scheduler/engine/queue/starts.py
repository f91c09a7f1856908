"""When waiting units are expected to start, if each takes the earliest room that those before it leave.

It counts on every guest running to its limit and on nothing new arriving, so it is a forecast and no promise.
"""

from collections.abc import Iterable

from scheduler.engine import columns
from scheduler.engine.budget import Budget
from scheduler.engine.calendar import NEVER
from scheduler.engine.queue import holds
from scheduler.engine.queue.order import Policy
from scheduler.engine.queue.units import Unit
from scheduler.engine.records import Booking, Delta, Moment
from scheduler.engine.snapshot import Snapshot

STEPS = 400_000


def start_of(hold: Booking, now: Moment) -> Moment | None:
    return max(hold.start, now) if hold.hold and hold.hold.start_is_known else None


def expected(snapshot: Snapshot, in_order: Iterable[Unit], policy: Policy, now: Moment) -> dict[str, Moment]:
    """By unit id. Those whose start is unknown, or that lie past the budget, are left out."""
    starts = {id: start for id, hold in snapshot.calendar.holds.items() if (start := start_of(hold, now))}
    fork, hosts = snapshot.fork(), columns.hosts(snapshot.topology)

    def book_in_turn() -> None:
        for unit in in_order:
            own = snapshot.calendar.holds.get(unit.id)
            if unit.demands[0].lease or (own and own.hold and own.hold.preempting):
                continue
            # A hold keeps off the hosts of other holds, but its unit still takes their room if that comes first.
            if own:
                fork.apply(Delta(bookings={unit.id: None}))
            room = holds.soonest(fork, unit, hosts, now, policy.linger)
            if room and room.start and room.start < starts.get(unit.id, NEVER):
                starts[unit.id] = room.start
                # As of a moment ago, so that one which starts now has an end too.
                fork.apply(Delta(bookings={unit.id: holds.booking(unit, room, now - 1)}))
            elif own:
                fork.apply(Delta(bookings={unit.id: own}))

    if snapshot.calendar.endings or snapshot.calendar.is_booked:
        Budget(STEPS).attempt(book_in_turn)
    return starts
