"""Gives a lease another window or count. It keeps the slots that it can, and always those that its guests use."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scheduler.engine import guarantees
from scheduler.engine.booking import FutureLoad, find
from scheduler.engine.demand import Demand
from scheduler.engine.explanation import Explanation
from scheduler.engine.records import Booking, Delta, Moment, Slot
from scheduler.engine.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Rebooking:
    slots: list[Slot]
    """Fewer than were wanted if it is refused for lack of room."""
    explanation: Explanation | None = None
    """Set if slots were looked for."""
    obstacle: str | None = None
    """Set if it is refused because of its own guests. It names no host."""
    found: Sequence[Slot] = ()
    """Those of the slots that the lease did not have before."""

    def grants(self, count: int) -> bool:
        return not self.obstacle and len(self.slots) == count


def rebook(
    snapshot: Snapshot, wanted: Booking, demand: Demand, count: int, now: Moment, earlier: Rebooking | None = None
) -> Rebooking:
    """`wanted` has the new window, and the old slots that may stay. A new lease has none.

    `earlier` is the answer to the same question on an older snapshot. What still holds of it is not searched for again.
    """
    old, slots = snapshot.calendar.bookings.get(wanted.id), list(wanted.slots)
    if len(slots) > count:
        needed = guarantees.in_use(snapshot, wanted)
        if sum(needed) > count:
            return Rebooking([], obstacle=f"Its requests use {sum(needed):,} of them. Delete some first.")
        spare = [index for index in range(len(slots)) if not needed[index]]
        dropped = set(sorted(spare, key=lambda index: slots[index].short)[count - len(slots) :])
        slots = [slot for index, slot in enumerate(slots) if index not in dropped]
    trial, delta = _with(snapshot, replace(wanted, slots=tuple(slots)))
    if old and (wanted.end > old.end or (wanted.start < old.start and not old.active)):
        kept = trial.calendar.bookings[wanted.id]
        faults = guarantees.faults(trial, kept, demand, edited_at=now)
        stuck = any(fault and needed for fault, needed in zip(faults, guarantees.in_use(trial, kept), strict=True))
        slots = [replace(slot, short=False) for slot, fault in zip(slots, faults, strict=True) if not fault]
        trial, delta = _with(snapshot, replace(wanted, slots=tuple(slots)))
        if stuck or guarantees.overbooked(snapshot, trial, delta):
            return Rebooking([], obstacle="Its requests are running where there is no room for that long.")
    if len(slots) == count:
        return Rebooking(slots)
    held: list[Slot] = []
    if earlier and earlier.found:
        held = still_free(snapshot, replace(wanted, slots=tuple(slots)), demand, earlier.found, count, now)
        slots += held
        if len(slots) == count:
            return Rebooking(slots, earlier.explanation, found=held)
        trial, _ = _with(snapshot, replace(wanted, slots=tuple(slots)))
    window = FutureLoad(trial, now).during(max(wanted.start, now), wanted.end)
    found = find(window, demand, count - len(slots), whole=wanted.whole)
    return Rebooking(slots + found.slots, found.explanation, found=held + found.slots)


def still_free(
    snapshot: Snapshot, booking: Booking, demand: Demand, found: Sequence[Slot], count: int, now: Moment
) -> list[Slot]:
    """Those of the slots that could be added to the booking, up to `count` in all."""
    kept = len(booking.slots)
    present = [slot for slot in found if not guarantees.is_gone(snapshot.topology, slot)][: count - kept]
    longer = replace(booking, slots=(*booking.slots, *present))
    faults = guarantees.faults(_with(snapshot, longer)[0], longer, demand, edited_at=now)
    return [slot for slot, fault in zip(present, faults[kept:], strict=True) if not fault]


def _with(snapshot: Snapshot, booking: Booking) -> tuple[Snapshot, Delta]:
    trial, delta = snapshot.fork(), Delta(bookings={booking.id: booking})
    if drawn := snapshot.calendar.drawn.get(booking.id):
        delta.add_terms(drawn, snapshot.calendar.bookings[booking.id].end, None, -1)
        delta.add_terms(drawn, booking.end, None)
    trial.apply(delta)
    return trial, delta


def latest_end(snapshot: Snapshot, wanted: Booking, demand: Demand, count: int, now: Moment) -> Moment | None:
    """For an extension that was refused: how far it could go. Room only ever shrinks where another lease starts."""
    bookings = snapshot.calendar.bookings
    ends = sorted({each.start for each in bookings.values() if bookings[wanted.id].end < each.start < wanted.end})

    def refused(end: Moment) -> bool:
        return end > wanted.start and not rebook(snapshot, replace(wanted, end=end), demand, count, now).grants(count)

    granted = ends[: bisect_left(ends, True, key=refused)]
    return granted[-1] if granted and granted[-1] > wanted.start else None
