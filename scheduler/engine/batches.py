"""Placing several demands all together or not at all.

Counting refuses what plainly cannot fit. Then each demand goes where the scheduler would put it. If that strands one,
or strains a soft group, a search within a budget looks for better.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from scheduler.engine import assignment, columns, counting
from scheduler.engine.assignment import LEFT_OUT, Item
from scheduler.engine.budget import Budget
from scheduler.engine.counting import Copies, Tally
from scheduler.engine.decide import Decision, decide, take, verdict
from scheduler.engine.demand import Demand
from scheduler.engine.planning.resumable import finished
from scheduler.engine.records import Group
from scheduler.engine.rules import Check, groups, networks
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask

BATCH_STEPS = 4_000_000
"""A batch of 1,000 may be gone through three times. Past this it fails."""
SEARCH_STEPS = 4000
"""Exact packing is NP-hard, so the search ends somewhere."""
MAX_REARRANGED = 100
"""A larger batch that fits is not searched again for its soft groups' sake, since the steps would not reach far."""
OUT_OF_STEPS = "The search for another arrangement reached its limit, so one may exist. Try a smaller batch."


@dataclass
class _Attempt:
    decisions: dict[int, Decision] = field(default_factory=dict)
    stuck: int | None = None


def decide_together(snapshot: Snapshot, demands: Sequence[Demand], names: Sequence[str]) -> list[Decision]:
    """A host for each demand, or a refusal for each. The snapshot is left as it was."""
    with Budget(BATCH_STEPS):
        return _decide_together(snapshot, demands, names)


def _decide_together(snapshot: Snapshot, demands: Sequence[Demand], names: Sequence[str]) -> list[Decision]:
    kinds = {each: Copies(each, count, verdict(snapshot, each).passing) for each, count in Counter(demands).items()}
    if shortage := _shortage(snapshot, list(kinds.values())):
        demand, check = shortage
        last = len(demands) - 1 - list(reversed(demands)).index(demand)
        return _refusals(decide(snapshot, demand, [check]), names[last], len(demands))
    difficulty = {demand: _difficulty(copies) for demand, copies in kinds.items()}
    order = sorted(range(len(demands)), key=lambda index: difficulty[demands[index]])
    best = first = _one_by_one(snapshot, demands, order, tightly=False)
    if first.stuck is not None:
        best = _one_by_one(snapshot, demands, order, tightly=True)
    items, complete = [Item(demand) for demand in demands], True
    cost = LEFT_OUT if best.stuck is not None else assignment.cost_of(snapshot, items, _hosts(best))
    if cost == LEFT_OUT or (cost and len(demands) <= MAX_REARRANGED):
        found = finished(assignment.search(snapshot, items, cheaper_than=cost, steps=SEARCH_STEPS))
        best, complete = _replay(snapshot, demands, found.picks) if found.picks else best, found.complete
    if best.stuck is None:
        return [best.decisions[index] for index in range(len(demands))]
    assert first.stuck is not None
    return _refusals(first.decisions[first.stuck], names[first.stuck], len(demands), "" if complete else OUT_OF_STEPS)


def _hosts(attempt: _Attempt) -> list[str | None]:
    return [decision.host for _, decision in sorted(attempt.decisions.items())]


def _refusals(cause: Decision, name: str, count: int, ending: str = "") -> list[Decision]:
    def said(reason: str | None) -> str:
        return f"The whole batch waits for {name}. {reason} {ending}".strip()

    explanation = cause.explanation.copy()
    explanation["reason"] = said(explanation["reason"])
    return [Decision(explanation, said(cause.tenant_reason))] * count


def _shortage(snapshot: Snapshot, wanted: list[Copies]) -> tuple[Demand, Check] | None:
    """If sums alone show that the batch cannot fit: a demand that it waits for, and why no host will do."""
    wired = [(each.demand, each.demand.wiring.addresses * each.count) for each in wanted if each.demand.wiring]
    if cause := networks.address_shortage(snapshot, (address for _, some in wired for address in some)):
        return wired[-1][0], Check("address", np.zeros(snapshot.topology.size, np.bool_), cause)
    for group, some in _parts(snapshot, wanted):
        tally = Tally(snapshot, some)
        if tally.most(group) == tally.count:
            continue
        if group is None or tally.most(None) < tally.count:
            room = "too few machines" if some[0].demand.kind == "baremetal" else f"too little {tally.scarcest()}"
            summary = f"{room} for {tally.count:,} requests of the batch together"
        elif groups.is_affine(group):
            summary = f"no {group.scope} has room for all {tally.count:,} new members of affinity group {group.name}"
        else:
            summary = f"too few to keep {tally.count:,} new members of anti-affinity group {group.name} apart"
        return some[-1].demand, Check("batch", ~tally.hosts, summary)
    return None


def _parts(snapshot: Snapshot, wanted: list[Copies]) -> Iterator[tuple[Group | None, list[Copies]]]:
    """Sets of the demands that must each fit, with the group that they share."""
    yield from ((None, [copies]) for copies in wanted)
    yield from ((group, some) for group, some in counting.by_group(snapshot, wanted).items() if group)
    if len(wanted) > 1:
        yield None, wanted


def _difficulty(copies: Copies) -> tuple[int, list[int]]:
    """Fewest possible hosts first, and then the largest."""
    totals = copies.demand.specs.query.totals()
    return int(np.count_nonzero(copies.hosts)), [-totals.get(name, 0) for name in ("MEMORY_MB", "VCPU", "DISK_GB")]


def _one_by_one(snapshot: Snapshot, demands: Sequence[Demand], order: list[int], *, tightly: bool) -> _Attempt:
    trial, attempt, begun = snapshot.fork(), _Attempt(), set[str]()
    for index in order:
        demand, scope = demands[index], list[Check]()
        if (group := trial.groups.get(demand.group or "")) and groups.is_affine(group) and group.id not in begun:
            begun.add(group.id)
            scope = _scope(trial, group, [each for each in demands if each.group == group.id])
        narrowed = [*scope, _tightest(trial, demand, scope)] if tightly else scope
        decision = decide(trial, demand, narrowed)
        if narrowed and not decision.host:
            decision = decide(trial, demand)
        attempt.decisions[index] = decision
        if not decision.host:
            attempt.stuck = index
            break
        take(trial, demand, decision)
    return attempt


def _scope(snapshot: Snapshot, group: Group, members: list[Demand]) -> list[Check]:
    """An affinity group's first member decides where the rest go, so it must pick a place with room for them."""
    if groups.is_soft(group) and not assignment.strict_groups(snapshot, members):
        return []
    wanted = [Copies(each, count, verdict(snapshot, each).passing) for each, count in Counter(members).items()]
    summary = f"its {group.scope} has too little room for the batch's other members of group {group.name}"
    return [Check("batch", counting.roomiest_places(snapshot, group, wanted), summary)]


def _tightest(snapshot: Snapshot, demand: Demand, scope: list[Check]) -> Check:
    """The host that would have the least room left, which keeps large gaps for the rest of the batch."""
    slots = np.flatnonzero(verdict(snapshot, demand, scope).passing)
    order = np.lexsort((assignment.room_left(snapshot, demand)[slots], groups.strain(snapshot, demand)[slots]))
    only = np.zeros(snapshot.topology.size, np.bool_)
    only[slots[order[:1]]] = True
    return _needed_by_batch(only)


def _needed_by_batch(only: Mask) -> Check:
    return Check("batch", only, "not where the batch as a whole needs this request")


def _replay(snapshot: Snapshot, demands: Sequence[Demand], picks: list[tuple[int, str]]) -> _Attempt:
    """Decides each pick of the search as any other, which gives it its explanation."""
    trial, attempt = snapshot.fork(), _Attempt()
    for index, host in picks:
        only = _needed_by_batch(columns.among(trial.topology, frozenset([host])))
        attempt.decisions[index] = decide(trial, demands[index], [only])
        take(trial, demands[index], attempt.decisions[index])
    return attempt
