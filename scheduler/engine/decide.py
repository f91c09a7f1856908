"""One demand against one snapshot: every hard rule, then scores, then the layout within the best host."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from scheduler.engine import columns, weighers
from scheduler.engine import explanation as explain
from scheduler.engine.budget import Budget, spend
from scheduler.engine.demand import Demand
from scheduler.engine.explanation import Explanation, Ranked, Step
from scheduler.engine.hardware import layout as hardware_layout
from scheduler.engine.hardware import parts as host_parts
from scheduler.engine.load.heat import Weighed
from scheduler.engine.records import DISK, GUESTS, Allocation, Delta
from scheduler.engine.rules import FIXED_RULES, LIVE_RULES, Check, networks
from scheduler.engine.rules.leases import obstacle, seen_by
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology

BEST_SHOWN = 3
SCORE_STEPS = 10_000
"""Scores are shown to four places. Rounding to a whole number is several times quicker than to places."""
STEPS_PER_VERDICT = 150


@dataclass(frozen=True, slots=True)
class Decision:
    explanation: Explanation
    tenant_reason: str | None = None
    host: str | None = None
    allocation: Allocation = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Verdict:
    checks: list[Check]
    steps: list[Step]
    passing: Mask


def fixed_verdict(topology: Topology, demand: Demand) -> Verdict:
    """The hosts that the demand may use, however full they are."""

    def compute() -> Verdict:
        hosts = columns.hosts(topology)
        every = (check for _, rule in FIXED_RULES for check in rule(topology, demand))
        checks = [check for check in every if (hosts & ~check.passes).any()]
        passing, steps = explain.narrow(hosts, checks)
        return Verdict(checks, steps, passing)

    return topology.memo(replace(demand, until=None) if demand.until else demand, compute)


def lasting_verdict(snapshot: Snapshot, demand: Demand) -> Verdict:
    """The fixed verdict, less the hosts that its networks do not reach. Networks are no part of the topology."""
    fixed = fixed_verdict(snapshot.topology, demand)
    if not (checks := list(networks.reach(snapshot, demand))):
        return fixed
    passing, steps = explain.narrow(fixed.passing, checks)
    return Verdict(fixed.checks + checks, fixed.steps + steps, passing)


def verdict(snapshot: Snapshot, demand: Demand, also: Sequence[Check] = ()) -> Verdict:
    """The hosts that pass every rule, and the caller's checks. One with children or pools must still pass `layout`."""
    snapshot, fixed = seen_by(snapshot, demand), fixed_verdict(snapshot.topology, demand)
    checks = [check for _, rule in LIVE_RULES for check in rule(snapshot, demand)] + list(also)
    spend(STEPS_PER_VERDICT + 15 * len(checks) + _width(demand))
    passing, steps = explain.narrow(fixed.passing, checks)
    return Verdict(fixed.checks + checks, fixed.steps + steps, passing)


def _width(demand: Demand) -> int:
    """The steps that it takes to find a demand's fixed verdict among those that are kept."""
    specs = demand.specs
    return 2 * (len(specs.metadata) + len(specs.facts)) + 5 * len(specs.query.parts)


def layout(snapshot: Snapshot, demand: Demand, slot: int, budget: Budget) -> Allocation | None:
    """The claims that the demand would make on a host that passed every rule."""
    allocation, disk = _on_host(snapshot, demand, slot, budget), demand.root_disk
    return allocation | {disk.pool: {DISK: disk.gb}} if disk and disk.gb and allocation else allocation


def _on_host(snapshot: Snapshot, demand: Demand, slot: int, budget: Budget) -> Allocation | None:
    topology, query = snapshot.topology, demand.specs.query
    if len(query.parts) == 1 and (
        columns.standalone(topology)[slot] or host_parts.on_host_alone(topology, demand)[slot]
    ):
        return {topology.at(slot).id: dict(query.parts[0].resources)}
    # Within a lease the emptiest devices go first, or the last instance could be left with two halves of one.
    pack = not demand.lease and bool(weighers.packing(topology)[slot])
    return hardware_layout.first_allocation(seen_by(snapshot, demand), demand, slot, budget, pack=pack)


def decide(snapshot: Snapshot, demand: Demand, also: Sequence[Check] = ()) -> Decision:
    snapshot = seen_by(snapshot, demand)
    topology, found = snapshot.topology, verdict(snapshot, demand, also)
    budget, load = Budget(), weighers.load_part(snapshot)
    best: list[tuple[int, Ranked, Allocation]] = []
    unfit = []
    for slot, ranked in _ranking(snapshot, demand, found.passing, load):
        if allocation := layout(snapshot, demand, slot, budget):
            best.append((slot, ranked, allocation))
            if len(best) == BEST_SHOWN:
                break
        else:
            unfit.append(slot)
    checks, steps = found.checks, found.steps
    if unfit:
        passes = np.ones(topology.size, np.bool_)
        passes[unfit] = False
        check = Check("layout", passes, "no set of its devices has the amounts and traits together")
        checks, steps = [*checks, check], steps + explain.narrow(found.passing, [check])[1]
    explanation = Explanation(
        fits=bool(best),
        host=best[0][1]["host"] if best else None,
        reason=None if best else explain.refusal_reason(topology, checks),
        revision=snapshot.revision,
        hosts=columns.host_count(topology),
        rules=steps,
        best=[ranked for _, ranked, _ in best],
        nearest_misses=[] if best else explain.nearest_misses(topology, checks),
    )
    if best and load and (avoided := load.among(found.passing)):
        explanation["load"] = avoided
    if not best and (cause := obstacle(snapshot, demand)):
        explanation.update({"reason": f"It cannot be placed yet: {cause}.", "nearest_misses": []})
        return Decision(explanation, explanation["reason"])
    if not best and (lack := next((step for step in steps if step["rule"] == "address" and step["removed"]), None)):
        # No other host would do either, so what is wrong with those is left out.
        explanation.update({"reason": f"No host fits: {lack['summary']}.", "nearest_misses": []})
        return Decision(explanation, explanation["reason"])
    if not best:
        return Decision(explanation, explain.tenant_reason(explanation))
    return Decision(explanation, host=topology.at(best[0][0]).id, allocation=best[0][2])


def _ranking(snapshot: Snapshot, demand: Demand, passing: Mask, load: Weighed | None) -> Iterator[tuple[int, Ranked]]:
    """Hosts from best to worst; among equals, the oldest first."""
    slots = passing.nonzero()[0]
    if not len(slots):
        return
    parts = weighers.score_parts(snapshot, demand, slots)
    each = list(parts.values())
    # Starting from zeros would cost two more passes over the hosts.
    scores = each.pop(0) + each.pop(0) if len(each) > 1 else np.zeros(len(slots))
    for part in each:
        scores += part
    if demand.failed_hosts:
        failed = columns.among(snapshot.topology, demand.failed_hosts)[slots]
        scores -= (weighers.widest_gap(snapshot, scores) + 1) * failed
    owed = load
    for _ in range(len(slots)):
        index = scores.argmax()
        # While load only takes points away, a host that leads and loses none would lead in any case.
        if owed and (owed.highest or owed.parts.item(slots.item(index))):
            scores += owed.parts.take(slots)
            index, owed = scores.argmax(), None
        scores[index] = -np.inf
        slot, shares = (
            slots.item(index),
            {name: round(part.item(index) * SCORE_STEPS) / SCORE_STEPS for name, part in parts.items()},
        )
        if load:
            shares["load"] = load.parts.item(slot)
        score = round(sum(shares.values()) * SCORE_STEPS) / SCORE_STEPS
        yield slot, {"host": snapshot.topology.at(slot).name, "score": score, "parts": shares}


def still_holds(snapshot: Snapshot, demand: Demand, decision: Decision) -> bool:
    """Whether a pick made on an older snapshot passes every rule on this one, with the very same claims."""
    slots = snapshot.topology.slots
    if decision.host not in slots or not verdict(snapshot, demand).passing[slots[decision.host]]:
        return False
    return layout(snapshot, demand, slots[decision.host], Budget()) == decision.allocation


def add_terms(
    delta: Delta, snapshot: Snapshot, demand: Demand, host: str, allocation: Allocation, sign: int = 1
) -> None:
    """Count when a guest ends and which lease it draws from, beside its claims and presence."""
    if demand.until or demand.lease:
        booking = snapshot.calendar.bookings.get(demand.lease or "")
        for amounts in (allocation, {host: {GUESTS: 1}}):
            delta.add_terms(amounts, booking.end if booking else demand.until, demand.lease, sign)


def take(snapshot: Snapshot, demand: Demand, decision: Decision) -> None:
    """Make the pick count in a private snapshot, for the decisions that follow."""
    assert decision.host
    hold(snapshot, demand, decision.host, decision.allocation)


def hold(snapshot: Snapshot, demand: Demand, host: str, allocation: Allocation) -> None:
    delta = Delta()
    delta.add_allocation(allocation)
    delta.add_presence(host, guest=True, busy=True, group=demand.group)
    add_terms(delta, snapshot, demand, host, allocation)
    if demand.wiring:
        delta.add_plugs(host, demand.wiring.plugs)
        delta.add_addresses(demand.wiring.addresses)
    snapshot.apply(delta)
