"""Where and when room is kept for a request that waits. A hold is a booking in the calendar of leases.

Its slots are short: they keep later claims off, and no lease yields to them.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scheduler.engine import columns
from scheduler.engine.booking import FutureLoad
from scheduler.engine.budget import Budget
from scheduler.engine.calendar import NEVER, NOW
from scheduler.engine.decide import Decision, layout, verdict
from scheduler.engine.demand import Demand
from scheduler.engine.queue.units import Unit
from scheduler.engine.records import SECOND, Allocation, Booking, Hold, Moment, Slot
from scheduler.engine.rules import Check
from scheduler.engine.rules.leases import seen_by
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology

MOMENTS_TRIED_IN_TURN = 40
DEVICES_SPARED = 32
WIDE_PART_OF_FLEET = 0.25
DAY = 86400 * SECOND


@dataclass(frozen=True, slots=True)
class Room:
    start: Moment | None
    """None if what is in the way has no end."""
    slots: tuple[Slot, ...]


def booking(unit: Unit, room: Room, now: Moment, *, preempting: bool = False) -> Booking:
    entry = unit.entry
    start = room.start if room.start and room.start > now else NOW
    end = start + entry.runtime if start != NOW and entry.runtime and not preempting else NEVER
    hold = Hold(entry.project, entry.held_since or now, start_is_known=room.start is not None, preempting=preempting)
    return Booking(unit.id, unit.names[0], start, end, active=start == NOW, slots=room.slots, hold=hold)


def slots_of(decisions: Sequence[Decision]) -> tuple[Slot, ...]:
    return tuple(Slot(str(decision.host), decision.allocation, short=True) for decision in decisions)


def usable_hosts(snapshot: Snapshot, unit: Unit) -> Mask:
    """Those on which one of its requests would fit if they were empty. None if any of its requests has none."""
    empty = _emptied(snapshot, np.ones(snapshot.topology.size, np.bool_))
    each = [verdict(empty, demand).passing for demand in set(unit.demands)]
    return np.logical_or.reduce(each) & all(passing.any() for passing in each)


def only(hosts: Mask) -> list[Check]:
    return [Check("hold", hosts, "not open to this hold")]


def find_room(
    snapshot: Snapshot, unit: Unit, hosts: Mask, now: Moment, linger: Moment, old: Booking | None = None
) -> Room | None:
    """Where it can start soonest, or else nearest to fitting. None if it could never fit."""
    return soonest(snapshot, unit, hosts, now, linger) or _nearest(snapshot, unit, hosts, old)


def soonest(snapshot: Snapshot, unit: Unit, hosts: Mask, now: Moment, linger: Moment) -> Room | None:
    if not snapshot.calendar.endings and not snapshot.calendar.bookings:
        return None
    future = FutureLoad(snapshot, now - linger)
    falls = {moment for demand in set(unit.demands) for moment in future.changes(demand, now, falls_only=True)}
    moments = [now, *sorted(falls - {NEVER})]
    found: dict[Moment, Room] = {}

    def works(start: Moment) -> bool:
        window = future.during(start, start + unit.entry.runtime if unit.entry.runtime else NEVER)
        # Most moments fail, and a verdict costs far less than a refusal's explanation.
        if verdict(window, unit.demands[0], only(hosts)).passing.any():
            decisions = unit.decide(window, only(hosts))
            found.update({start: Room(start, slots_of(decisions))} if decisions[0].host else {})
        return start in found

    # Past the first few, halving finds a start that works, and the first one unless it lies in a gap between bookings.
    first, later = moments[:MOMENTS_TRIED_IN_TURN], moments[MOMENTS_TRIED_IN_TURN:]
    if works(moments[-1]) and not any(map(works, first)):
        bisect_left(later, True, key=works)
    return found[min(found)] if found else None


def _nearest(snapshot: Snapshot, unit: Unit, hosts: Mask, old: Booking | None) -> Room | None:
    """Room on the fewest of the hosts that lack least. Among equals the hold stays where it is."""
    topology, seen = snapshot.topology, seen_by(snapshot, unit.demands[0])
    lacking = np.zeros(topology.size)
    for name, amount in unit.totals().items():
        lacking += np.maximum(1 - columns.sum_over_trees(topology, seen.free(name)) / amount, 0)
    stays = columns.among(topology, frozenset(slot.host for slot in old.slots) if old else frozenset())
    # This hold takes all that is free on its hosts, so none of that may be kept for failures.
    slots = np.flatnonzero(hosts & ~reserved.hosts() if (reserved := seen.kept_room()) else hosts)
    ranked = slots[np.lexsort((~stays[slots], lacking[slots]))]
    found: dict[int, list[Decision]] = {}

    def works(count: int) -> bool:
        chosen = np.zeros(topology.size, np.bool_)
        chosen[ranked[:count]] = True
        decisions = unit.decide(_emptied(seen, _with_reach(topology, chosen)), only(chosen))
        found.update({count: decisions} if decisions[0].host else {})
        return count in found

    if not len(ranked) or not (works(1) or works(len(ranked))):
        return None
    bisect_left(range(1, min(found)), True, key=works)
    kept = slots_of(found[min(found)])
    if len(kept) == 1 and not columns.standalone(topology)[topology.slots[kept[0].host]]:
        kept = (replace(kept[0], allocation=_on_freest_devices(seen, unit.demands[0], kept[0])),)
    return Room(None, kept)


def _on_freest_devices(snapshot: Snapshot, demand: Demand, slot: Slot) -> Allocation:
    """A layout that needs as few of the host's busy providers as it can."""
    topology, allocation = snapshot.topology, slot.allocation
    root, names = topology.slots[slot.host], demand.specs.query.totals()
    reach = columns.reach(topology, root)
    emptied = np.zeros(topology.size, np.bool_)
    emptied[reach] = True

    def fullness(provider: int) -> float:
        return max(snapshot.used(name)[provider] / max(columns.capacity(topology, name)[provider], 1) for name in names)

    for provider in sorted(filter(fullness, reach), key=fullness, reverse=True)[:DEVICES_SPARED]:
        emptied[provider] = False
        spared = layout(_emptied(snapshot, emptied), demand, root, Budget())
        allocation, emptied[provider] = spared or allocation, not spared
    return allocation


def _with_reach(topology: Topology, roots: Mask) -> Mask:
    reached = roots.copy()
    children, their_roots = columns.children(topology)
    reached[children] = roots[their_roots]
    for pool, served in columns.pools(topology).items():
        reached[pool] = (served & roots).any()
    return reached


def _emptied(snapshot: Snapshot, providers: Mask) -> Snapshot:
    """A view in which nothing is claimed or booked on these."""
    view = snapshot.view({name: snapshot.leased(name) * ~providers for name in snapshot.calendar.peaks})
    for counter in snapshot.counters():
        view.add_used(counter, -snapshot.used(counter) * providers)
    return view


def is_resting(room: Room, topology: Topology, waited: Moment) -> bool:
    """A wide hold with no known start could idle the fleet for ever. It is on and off by turns that double in length.

    So work that ends at all is outlasted in the end, and the room is never kept for good.
    """
    width = len({slot.host for slot in room.slots})
    is_wide = width > max(1, WIDE_PART_OF_FLEET * np.count_nonzero(columns.hosts(topology)))
    return room.start is None and is_wide and (1 + waited // DAY).bit_length() % 2 == 0
