"""New hosts for the guests of hosts that are drained or lost. Drains, evacuations and studies all use this search.

The hardest to place go first, each where the scheduler would put it. If that strands a guest, takes one off its
candidate hosts or strains a soft group, a search within a budget proposes better hosts. Whatever chose a host, the move
is made on a fork, so each step is one that the move action would accept.

A drain's moves end one by one. Evacuations all start at once, and hold both ends until they are confirmed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from scheduler.engine import assignment, columns, counting, moves
from scheduler.engine import metadata as keys
from scheduler.engine.assignment import Item
from scheduler.engine.budget import OutOfSteps
from scheduler.engine.counting import Copies
from scheduler.engine.decide import Decision, add_terms
from scheduler.engine.moves import MoveSpec
from scheduler.engine.planning import relocation
from scheduler.engine.planning.relocation import Guest, Step
from scheduler.engine.planning.resumable import Resumable, stage
from scheduler.engine.records import BUSY, Delta, Group
from scheduler.engine.rules import groups
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask

SEARCH_STEPS = 2000
OUT_OF_STEPS = "The search for another arrangement reached its limit, so one may exist."
Unit = list[Guest]
"""A guest, or an affinity group that is whole on one host and so can only leave as one."""


@dataclass
class Emptied:
    snapshot: Snapshot
    """With every step made, or for evacuations started."""
    steps: list[Step] = field(default_factory=list)
    stuck: list[tuple[Guest, str]] = field(default_factory=list)
    under_way: list[tuple[MoveSpec, Decision]] = field(default_factory=list)

    @property
    def destinations(self) -> dict[str, str]:
        """Guest id → host id, in the order of the steps."""
        return {step.guest.id: step.destination for step in self.steps}

    def confirmed(self) -> Snapshot:
        fork = self.snapshot.fork()
        for move_spec, decision in self.under_way:
            moves.finish(fork, move_spec, decision)
        return fork


def search(snapshot: Snapshot, guests: Sequence[Guest]) -> Resumable[Emptied]:
    """A new host for as many as it can. The hosts that they leave must already be closed to them."""
    units, hopeless = yield from stage(_hardest_first(snapshot, _units(snapshot, guests)), 0, 0.1)
    best = yield from stage(_attempt(snapshot, units), 0.1, 0.7)
    moved = best.destinations
    hopeful = [guest for unit in units for guest in unit if guest.id not in hopeless or guest.id in moved]
    lifted = _lifted(snapshot, hopeful)
    items = [Item(moves.arriving(guest.move_spec), guest.move_spec.listed_hosts) for guest in hopeful]

    def cost(result: Emptied) -> int:
        return assignment.cost_of(lifted, items, list(map(result.destinations.get, (guest.id for guest in hopeful))))

    for order, start in ((units, 0.7), (sorted(units, key=lambda unit: unit[0].id in moved), 0.8)):
        if len(best.steps) < len(hopeful):
            other = yield from stage(_attempt(snapshot, order, tightly=True), start, start + 0.1)
            best = min(best, other, key=cost)
    if hopeful and (to_beat := cost(best)):
        found = yield from stage(assignment.search(lifted, items, cheaper_than=to_beat, steps=SEARCH_STEPS), 0.9, 0.95)
        if found.picks:
            planned = {hopeful[index].id: host for index, host in found.picks}
            best = min(best, (yield from stage(_follow(snapshot, guests, planned), 0.95, 1)), key=cost)
        if not found.complete:
            unsure = {guest.id for guest in hopeful}
            best.stuck = [(guest, f"{why} {OUT_OF_STEPS}" if guest.id in unsure else why) for guest, why in best.stuck]
    return _noting_soft_rules(snapshot, best)


def follow(snapshot: Snapshot, guests: Sequence[Guest], planned: Mapping[str, str]) -> Resumable[Emptied]:
    """Each guest to its planned host, in the plan's order. One that has none, or no longer fits, goes where it can."""
    return _noting_soft_rules(snapshot, (yield from _follow(snapshot, guests, planned)))


def _follow(snapshot: Snapshot, guests: Sequence[Guest], planned: Mapping[str, str]) -> Resumable[Emptied]:
    position = {guest_id: index for index, guest_id in enumerate(planned)}
    units = sorted(_units(snapshot, guests), key=lambda unit: position.get(unit[0].id, len(position)))
    return _attempt(snapshot, units, planned=planned)


def in_stages(first: Emptied) -> Resumable[Emptied]:
    """What evacuating again and again would reach, each time after confirming the moves before."""
    steps, last = list(first.steps), first
    while last.stuck and last.under_way:
        snapshot = last.confirmed()
        last = yield from _attempt(snapshot, _units(snapshot, [guest for guest, _ in last.stuck]))
        steps += last.steps
    reasons = {guest.id: reason for guest, reason in first.stuck}
    return Emptied(last.confirmed(), steps, [(guest, reasons[guest.id]) for guest, _ in last.stuck])


def _affine_group(snapshot: Snapshot, guest: Guest) -> Group | None:
    group = snapshot.groups.get(guest.move_spec.demand.group or "")
    return group if group and groups.is_affine(group) else None


def _units(snapshot: Snapshot, guests: Sequence[Guest]) -> list[Unit]:
    fellows: dict[tuple[Group | None, str], list[Guest]] = defaultdict(list)
    for guest in guests:
        group = _affine_group(snapshot, guest)
        fellows[group, guest.move_spec.host if group else guest.id].append(guest)
    units = []
    for (group, host_id), members in fellows.items():
        if not group or len(members) == 1:
            units += [[each] for each in members]
            continue
        members.sort(key=lambda guest: guest.size, reverse=True)
        leaving = [replace(each, move_spec=replace(each.move_spec, with_group=True)) for each in members]
        if groups.is_soft(group):
            units += [[each] for each in leaving]
        elif snapshot.members.get(group.id) == {host_id: len(members)}:
            units.append(leaving)
        else:
            units += [[each] for each in members]
    return units


def _hardest_first(snapshot: Snapshot, units: list[Unit]) -> Resumable[tuple[list[Unit], set[str]]]:
    """Fewest good hosts first, and then the largest. Also gives the ids of the guests that no host would take now."""
    known, hopeless = dict[tuple, tuple[int, bool]](), set[str]()
    difficulty, keys_of = dict[object, tuple](), list[object]()
    for index, unit in enumerate(units):
        lead = unit[0].move_spec
        if (kind := (moves.arriving(lead), lead.listed_hosts, lead.with_group)) not in known:
            hosts = good = moves.destinations(snapshot, lead)
            if lead.demand.group:
                good = hosts & ~moves.worsening(moves.apart_from_group(snapshot, lead), lead)
            known[kind] = int(np.count_nonzero(good)), bool(hosts.any())
            yield index / len(units)
        if not known[kind][1]:
            hopeless.update(guest.id for guest in unit)
        # An affinity group's members follow each other, before other guests take the room beside the first.
        keys_of.append(key := _affine_group(snapshot, unit[0]) or unit[0].id)
        own = known[kind][0], [-amount for amount in unit[0].size], index
        difficulty[key] = min(difficulty.get(key, own), own)
    return [units[index] for index in sorted(range(len(units)), key=lambda at: difficulty[keys_of[at]])], hopeless


def _lifted(snapshot: Snapshot, guests: Sequence[Guest]) -> Snapshot:
    """As if the guests had left and were yet to arrive, so that they can be placed like a batch."""
    lifted, delta = snapshot.fork(), Delta()
    for move_spec in (guest.move_spec for guest in guests):
        if move_spec.demand.group:
            delta.add_member(move_spec.demand.group, move_spec.host, -1)
        if not move_spec.evacuate:
            delta.add_allocation(move_spec.allocation, -1)
            add_terms(delta, snapshot, move_spec.demand, move_spec.host, move_spec.allocation, -1)
    lifted.apply(delta)
    if guests and not guests[0].move_spec.evacuate:
        # One move at a time never reaches a cap on moves under way that is not reached already.
        below_cap = lifted.used(BUSY) < columns.metadata_numbers(lifted.topology, keys.MAX_BUSY, np.inf)
        lifted.add_used(BUSY, -len(guests) * below_cap)
    return lifted


def _noting_soft_rules(before: Snapshot, result: Emptied) -> Emptied:
    after, moving = result.confirmed(), {step.guest.move_spec.demand.group for step in result.steps}
    soft = (group for each in moving if (group := before.groups.get(each or "")) and groups.is_soft(group))
    weakened = {
        group.id: moves.weakens(group)
        for group in soft
        if groups.total_strain(after, group) > groups.total_strain(before, group)
    }
    for index, step in enumerate(result.steps):
        if note := weakened.get(step.guest.move_spec.demand.group or ""):
            result.steps[index] = replace(step, note=f"{step.note} {note}" if step.note else note)
    return result


def _attempt(
    snapshot: Snapshot, units: list[Unit], *, tightly: bool = False, planned: Mapping[str, str] | None = None
) -> Resumable[Emptied]:
    result, pending, seen = Emptied(snapshot), units, 0
    yet_to_move = defaultdict(list)
    for guest in (guest for unit in units for guest in unit):
        yet_to_move[_affine_group(snapshot, guest)].append(guest)
    yet_to_move.pop(None, None)
    while True:
        failed = []
        for unit in pending:
            fellows = yet_to_move.pop(_affine_group(snapshot, unit[0]), [])
            if reason := _move(result, unit, _ways(result.snapshot, unit, fellows, tightly, planned or {})):
                failed.append((unit, reason))
            seen += 1
            yield min(seen / len(units), 1)
        # A later step may have cleared the rack or zone that a group's rule kept an earlier guest out of.
        again = [unit for unit, _ in failed if unit[0].move_spec.demand.group]
        settled = len(failed) == len(pending) or not again
        result.stuck += [
            (guest, reason)
            for unit, reason in failed
            if settled or not unit[0].move_spec.demand.group
            for guest in unit
        ]
        if settled:
            return result
        pending = again


def _ways(
    snapshot: Snapshot, unit: Unit, fellows: list[Guest], tightly: bool, planned: Mapping[str, str]
) -> Iterator[list[MoveSpec]]:
    """The unit's moves as they should be tried. `fellows` are all that move of an affinity group that it leads."""
    lead, *rest = (guest.move_spec for guest in unit)
    if all(guest.id in planned for guest in unit):
        yield [relocation.bound_for(guest.move_spec, planned[guest.id]) for guest in unit]
    preferred = _preferred(snapshot, lead, fellows)
    if tightly and not rest:
        tightest = relocation.tightest_first(snapshot, unit[0], preferred)
        yield from ([relocation.bound_for(lead, host_id)] for host_id in tightest)
    if preferred is not None:
        host_ids = frozenset(snapshot.topology.at(slot).id for slot in np.flatnonzero(preferred).tolist())
        yield [replace(lead, planned_hosts=host_ids), *rest]
    yield [lead, *rest]
    if rest:
        room = np.min(relocation.copies_that_fit(snapshot, unit[0].amounts), axis=0)
        roomiest = relocation.best_first(snapshot, moves.destinations(snapshot, lead), room)
        yield from ([relocation.bound_for(lead, host_id), *rest] for host_id in roomiest)


def _preferred(snapshot: Snapshot, lead: MoveSpec, fellows: list[Guest]) -> Mask | None:
    """The places with room for the rest of its affinity group, or else the hosts on which its lease keeps room."""
    if len(fellows) > 1:
        group = snapshot.groups[str(lead.demand.group)]
        if groups.is_soft(group) and not assignment.strict_groups(snapshot, [lead.demand]):
            return None
        kinds = {moves.arriving(guest.move_spec): guest.move_spec for guest in fellows}
        counts = Counter(moves.arriving(guest.move_spec) for guest in fellows)
        wanted = [Copies(demand, counts[demand], moves.destinations(snapshot, each)) for demand, each in kinds.items()]
        hosts = counting.roomiest_places(_lifted(snapshot, fellows), group, wanted)
    elif (booking := snapshot.calendar.bookings.get(lead.demand.lease or "")) and not lead.demand.group:
        hosts = columns.among(snapshot.topology, frozenset(slot.host for slot in booking.slots if not slot.short))
    else:
        return None
    hosts = hosts & moves.destinations(snapshot, lead)
    return hosts if hosts.any() else None


def _move(result: Emptied, unit: Unit, ways: Iterator[list[MoveSpec]]) -> str | None:
    """Adds the unit's steps, or returns why it cannot."""
    lead, reason = unit[0].move_spec, ""
    for way in ways:
        try:
            moved, decisions = (relocation.start_all if lead.evacuate else relocation.carry_out)(result.snapshot, way)
        except OutOfSteps as refusal:
            return refusal.message
        if decisions[-1].host:
            together, result.snapshot = lead.demand.group if len(unit) > 1 else None, moved
            for guest, decision in zip(unit, decisions, strict=True):
                note = moves.leaving_list(guest.move_spec, str(decision.host))
                result.steps.append(Step(guest, str(decision.host), together, note=note))
                result.under_way += [(guest.move_spec, decision)] if lead.evacuate else []
            return None
        if way[0] is lead:
            reason = str(decisions[-1].explanation["reason"])
    return f"Its affinity group of {len(unit)} must move as one. {reason}" if len(unit) > 1 else reason
