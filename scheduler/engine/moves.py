"""Where a placed guest would go. The rules and scores are those of a first placement, plus `rules/moves.py`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from scheduler.engine import columns
from scheduler.engine.budget import Budget
from scheduler.engine.decide import Decision, add_terms, decide, layout, verdict
from scheduler.engine.demand import Demand, Departure
from scheduler.engine.records import Allocation, Delta, Group
from scheduler.engine.rules import Check, groups
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask


@dataclass(frozen=True, slots=True)
class MoveSpec:
    demand: Demand
    """What it asks for once it has moved. Its `candidate_hosts` has the host that an admin named for the move."""
    host: str
    allocation: Allocation
    """What it holds now."""
    live: bool = True
    resize: bool = False
    """It stays on its host if the new size fits there."""
    evacuate: bool = False
    """Its host is off, so it is built anew rather than carried over."""
    with_group: bool = False
    """The rest of its affinity group is leaving the host too, and so does not hold it back."""
    listed_hosts: frozenset[str] | None = None
    """The request's own candidate hosts. It leaves them only if none of them fits."""
    planned_hosts: frozenset[str] | None = None
    """Set by a search that has weighed this move together with others."""
    optional: bool = False
    """The guest could as well stay, so the move may not worsen a soft rule or leave a lease's whole hosts."""

    @property
    def plugs(self) -> tuple[str, ...]:
        return self.demand.wiring.plugs if self.demand.wiring else ()


def decide_move(snapshot: Snapshot, move_spec: MoveSpec) -> Decision:
    departure = _departure(move_spec)
    named = move_spec.demand.candidate_hosts
    if move_spec.resize and not move_spec.evacuate and (named is None or move_spec.host in named):
        staying = _decide_in_place(snapshot, move_spec)
        if staying.host or named == {move_spec.host}:
            return staying
        obstacle = next(step["summary"] for step in reversed(staying.explanation["rules"]) if step["removed"])
        departure = replace(departure, why=f"its present host ({obstacle})")
    apart, demand = apart_from_group(snapshot, move_spec), replace(move_spec.demand, departure=departure)
    decision = decide(apart, demand, list(_narrowing(apart, demand, move_spec)))
    if decision.host and (notes := list(_notes(apart, move_spec, decision.host))):
        decision.explanation["note"] = " ".join(notes)
    return decision


def destinations(snapshot: Snapshot, move_spec: MoveSpec) -> Mask:
    """The other hosts that it may go to, for a caller that ranks them itself and then names one."""
    apart, demand = apart_from_group(snapshot, move_spec), arriving(move_spec)
    return verdict(apart, demand, list(_narrowing(apart, demand, move_spec))).passing


def arriving(move_spec: MoveSpec) -> Demand:
    """What it asks of another host."""
    return replace(move_spec.demand, departure=_departure(move_spec))


def _narrowing(apart: Snapshot, demand: Demand, move_spec: MoveSpec) -> Iterator[Check]:
    topology, listed = apart.topology, move_spec.listed_hosts
    if move_spec.planned_hosts is not None:
        planned = columns.among(topology, move_spec.planned_hosts)
        yield Check("plan", planned, "not where the moves as a whole need this request")
    elif listed is not None and demand.candidate_hosts is None:
        on_list = Check("candidate_hosts", columns.among(topology, listed), "not among the request's candidate hosts")
        # A list of one host only says where to start. Any other choice of hosts outranks a move that is not needed.
        binding = move_spec.optional and move_spec.host in listed and len(listed) > 1
        slots, budget = np.flatnonzero(verdict(apart, demand, [on_list]).passing).tolist(), Budget()
        if binding or budget.attempt(lambda: any(layout(apart, demand, slot, budget) for slot in slots)):
            yield on_list
    if move_spec.optional and (booking := apart.calendar.bookings.get(demand.lease or "")) and booking.whole:
        # Elsewhere it would count against its project's quota a second time.
        leased = columns.among(topology, frozenset(slot.host for slot in booking.slots))
        yield Check("lease", leased, f"not reserved by lease {booking.name}")
    if move_spec.optional and demand.group:
        yield Check("soft_group", ~worsening(apart, move_spec), "worse for the soft rule of its group")


def worsening(apart: Snapshot, move_spec: MoveSpec) -> Mask:
    """The hosts on which a soft rule would hold less well than it does. `apart` comes from `apart_from_group`."""
    strain = groups.strain(apart, move_spec.demand)
    return strain > strain[apart.topology.slots[move_spec.host]]


def _notes(apart: Snapshot, move_spec: MoveSpec, host: str) -> Iterator[str]:
    if note := leaving_list(move_spec, host):
        yield note
    # Among several moves, one may part a group that the next brings together again.
    alone = move_spec.planned_hosts is None and not move_spec.with_group
    if alone and move_spec.demand.group and worsening(apart, move_spec)[apart.topology.slots[host]]:
        yield weakens(apart.groups[move_spec.demand.group])


def leaving_list(move_spec: MoveSpec, host: str) -> str | None:
    if move_spec.listed_hosts is None or host in move_spec.listed_hosts:
        return None
    if move_spec.demand.candidate_hosts:
        cause = "the move names another host"
    elif move_spec.listed_hosts == {move_spec.host} and not move_spec.resize:
        cause = "the only one is the host that it leaves"
    else:
        cause = "none of them can take it"
    return f"It goes outside its candidate hosts, because {cause}."


def weakens(group: Group) -> str:
    return f"The {group.policy} rule of group {group.name} holds less well afterwards."


def _departure(move_spec: MoveSpec) -> Departure:
    return Departure(move_spec.host, carried=not move_spec.evacuate, live=move_spec.live)


def _decide_in_place(snapshot: Snapshot, move_spec: MoveSpec) -> Decision:
    # The room that it has is its own, even where a reserve is short.
    vacated, delta = snapshot.fixing_kept_room(), Delta()
    delta.add_allocation(move_spec.allocation, -1)
    delta.add_presence(move_spec.host, guest=True, busy=False, group=None, sign=-1)
    add_terms(delta, snapshot, move_spec.demand, move_spec.host, move_spec.allocation, -1)
    delta.add_plugs(move_spec.host, move_spec.plugs, -1)
    vacated.apply(delta)
    # Staying changes nothing for its group, and needs no image.
    demand = replace(move_spec.demand, candidate_hosts=frozenset([move_spec.host]), group=None, has_image=True)
    decision = decide(vacated, replace(demand, present_providers=frozenset(move_spec.allocation)))
    steps = decision.explanation["rules"] = [step.copy() for step in decision.explanation["rules"]]
    for step in steps:
        if step["rule"] == "candidate_hosts" and move_spec.demand.candidate_hosts is None:
            step.update({"rule": "in_place", "summary": "not its present host, which a resize tries first"})
    return decision


def apart_from_group(snapshot: Snapshot, move_spec: MoveSpec) -> Snapshot:
    """A guest is no neighbour of its own."""
    group = snapshot.groups.get(move_spec.demand.group or "")
    if group is None:
        return snapshot
    all_leave = groups.is_affine(group) and (move_spec.evacuate or move_spec.with_group)
    apart, delta = snapshot.fork(), Delta()
    delta.add_member(group.id, move_spec.host, -snapshot.members[group.id][move_spec.host] if all_leave else -1)
    apart.apply(delta)
    return apart


def excess(allocation: Allocation, over: Allocation) -> Allocation:
    """What must be added to `over` to hold the larger of the two in every inventory."""
    more = {
        provider: {name: added for name, amount in amounts.items() if (added := amount - held.get(name, 0)) > 0}
        for provider, amounts in allocation.items()
        for held in [over.get(provider, {})]
    }
    return {provider: amounts for provider, amounts in more.items() if amounts}


def begin(snapshot: Snapshot, move_spec: MoveSpec, decision: Decision) -> None:
    """Make the move count in a private snapshot as it does while under way: at both ends."""
    snapshot.apply(_both_ends(snapshot, move_spec, decision, 1))


def finish(snapshot: Snapshot, move_spec: MoveSpec, decision: Decision) -> None:
    """After `begin`, make it count as confirmed."""
    assert decision.host
    delta = _both_ends(snapshot, move_spec, decision, -1)
    for host, allocation, sign in ((move_spec.host, move_spec.allocation, -1), (decision.host, decision.allocation, 1)):
        delta.add_allocation(allocation, sign)
        delta.add_presence(host, guest=True, busy=False, group=move_spec.demand.group, sign=sign)
        delta.add_plugs(host, move_spec.plugs, sign)
        add_terms(delta, snapshot, move_spec.demand, host, allocation, sign)
    snapshot.apply(delta)


def _both_ends(snapshot: Snapshot, move_spec: MoveSpec, decision: Decision, sign: int) -> Delta:
    assert decision.host
    delta = Delta()
    if decision.host != move_spec.host:
        delta.add_allocation(decision.allocation, sign)
        delta.add_presence(decision.host, guest=True, busy=True, group=move_spec.demand.group, sign=sign)
        delta.add_plugs(decision.host, move_spec.plugs, sign)
        add_terms(delta, snapshot, move_spec.demand, decision.host, decision.allocation, sign)
    elif added := excess(decision.allocation, move_spec.allocation):
        delta.add_allocation(added, sign)
        delta.add_presence(decision.host, guest=False, busy=True, group=None, sign=sign)
    return delta
