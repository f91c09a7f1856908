"""Where a placed guest would go. The rules and scores are those of a first placement, plus `rules/moves.py`."""

from dataclasses import dataclass, replace

from scheduler.engine.decide import Decision, add_terms, decide, verdict
from scheduler.engine.demand import Demand, Departure
from scheduler.engine.records import Allocation, Delta
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask


@dataclass(frozen=True, slots=True)
class Mover:
    demand: Demand
    """What it asks for once it has moved. `candidate_hosts` narrows the destinations."""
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


def decide_move(snapshot: Snapshot, mover: Mover) -> Decision:
    departure = _departure(mover)
    named = mover.demand.candidate_hosts
    if mover.resize and not mover.evacuate and (named is None or mover.host in named):
        staying = _decide_in_place(snapshot, mover)
        if staying.host or named == {mover.host}:
            return staying
        obstacle = next(step["summary"] for step in reversed(staying.explanation["rules"]) if step["removed"])
        departure = replace(departure, why=f"its present host ({obstacle})")
    return decide(_apart_from_group(snapshot, mover), replace(mover.demand, departure=departure))


def destinations(snapshot: Snapshot, mover: Mover) -> Mask:
    """The other hosts that pass every rule, for a caller that ranks them itself and then names one."""
    demand = replace(mover.demand, departure=_departure(mover))
    return verdict(_apart_from_group(snapshot, mover), demand).passing


def _departure(mover: Mover) -> Departure:
    return Departure(mover.host, carried=not mover.evacuate, live=mover.live)


def _decide_in_place(snapshot: Snapshot, mover: Mover) -> Decision:
    vacated, delta = snapshot.fork(), Delta()
    delta.add_allocation(mover.allocation, -1)
    delta.add_presence(mover.host, guest=True, busy=False, group=None, sign=-1)
    add_terms(delta, snapshot, mover.demand, mover.host, mover.allocation, -1)
    vacated.apply(delta)
    # Staying changes nothing for its group, and needs no image.
    demand = replace(mover.demand, candidate_hosts=frozenset([mover.host]), group=None, has_image=True)
    decision = decide(vacated, demand)
    steps = decision.explanation["rules"] = [step.copy() for step in decision.explanation["rules"]]
    for step in steps:
        if step["rule"] == "candidate_hosts" and mover.demand.candidate_hosts is None:
            step.update({"rule": "in_place", "summary": "not its present host, which a resize tries first"})
    return decision


def _apart_from_group(snapshot: Snapshot, mover: Mover) -> Snapshot:
    """A guest is no neighbour of its own."""
    group = snapshot.groups.get(mover.demand.group or "")
    if group is None:
        return snapshot
    all_leave = group.policy.removeprefix("soft-") == "affinity" and (mover.evacuate or mover.with_group)
    apart, delta = snapshot.fork(), Delta()
    delta.add_member(group.id, mover.host, -snapshot.members[group.id][mover.host] if all_leave else -1)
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


def begin(snapshot: Snapshot, mover: Mover, decision: Decision) -> None:
    """Make the move count in a private snapshot as it does while under way: at both ends."""
    snapshot.apply(_both_ends(snapshot, mover, decision, 1))


def finish(snapshot: Snapshot, mover: Mover, decision: Decision) -> None:
    """After `begin`, make it count as confirmed."""
    assert decision.host
    delta = _both_ends(snapshot, mover, decision, -1)
    for host, allocation, sign in ((mover.host, mover.allocation, -1), (decision.host, decision.allocation, 1)):
        delta.add_allocation(allocation, sign)
        delta.add_presence(host, guest=True, busy=False, group=mover.demand.group, sign=sign)
        add_terms(delta, snapshot, mover.demand, host, allocation, sign)
    snapshot.apply(delta)


def _both_ends(snapshot: Snapshot, mover: Mover, decision: Decision, sign: int) -> Delta:
    assert decision.host
    delta = Delta()
    if decision.host != mover.host:
        delta.add_allocation(decision.allocation, sign)
        delta.add_presence(decision.host, guest=True, busy=True, group=mover.demand.group, sign=sign)
        add_terms(delta, snapshot, mover.demand, decision.host, decision.allocation, sign)
    elif added := excess(decision.allocation, mover.allocation):
        delta.add_allocation(added, sign)
        delta.add_presence(decision.host, guest=False, busy=True, group=None, sign=sign)
    return delta
