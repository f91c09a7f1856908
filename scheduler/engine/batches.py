"""Placing several demands all together or not at all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scheduler.engine import columns
from scheduler.engine.decide import Decision, decide, take, verdict
from scheduler.engine.demand import Demand
from scheduler.engine.snapshot import Snapshot

# Exact packing is NP-hard. Past this many decisions the batch waits, and its reason is that of the first attempt.
MAX_DECISIONS = 3000
MAX_ATTEMPTS = 40


def decide_together(snapshot: Snapshot, demands: Sequence[Demand], names: Sequence[str]) -> list[Decision]:
    """A host for each demand, or a refusal for each. The snapshot is left as it was."""
    order = sorted(range(len(demands)), key=lambda index: _difficulty(snapshot, demands[index]))
    first, stuck = _attempt(snapshot, demands, order, tightly=False)
    decisions, tried = first, set[str]()
    for _ in range(min(MAX_ATTEMPTS, MAX_DECISIONS // len(demands)) if stuck not in (None, order[0]) else 0):
        # Start on another host each time: a group's first member decides where all the rest may go.
        lead = _without(snapshot, demands[order[0]], tried)
        varied = [lead if index == order[0] else demand for index, demand in enumerate(demands)]
        decisions, blocked = _attempt(snapshot, varied, order, tightly=True)
        if blocked is None:
            stuck = None
        if blocked in (None, order[0]):
            break
        tried.add(str(decisions[order[0]].host))
    if stuck is None:
        return [decisions[index] for index in range(len(demands))]
    prefix = f"The whole batch waits for {names[stuck]}. "
    explanation = first[stuck].explanation.copy()
    explanation["reason"] = f"{prefix}{explanation['reason']}"
    return [Decision(explanation, f"{prefix}{first[stuck].tenant_reason}")] * len(demands)


def _difficulty(snapshot: Snapshot, demand: Demand) -> tuple[int, list[int]]:
    """Fewest possible hosts first, and then the largest."""
    totals = demand.specs.query.totals()
    size = [-totals.get(name, 0) for name in ("MEMORY_MB", "VCPU", "DISK_GB")]
    return int(np.count_nonzero(verdict(snapshot, demand).passing)), size


def _attempt(
    snapshot: Snapshot, demands: Sequence[Demand], order: list[int], *, tightly: bool
) -> tuple[dict[int, Decision], int | None]:
    trial, decisions = snapshot.fork(), {}
    for index in order:
        demand = demands[index]
        decision = decisions[index] = _tightest(trial, demand) if tightly else decide(trial, demand)
        if not decision.host:
            return decisions, index
        take(trial, demand, decision)
    return decisions, None


def _tightest(snapshot: Snapshot, demand: Demand) -> Decision:
    """The host that would have the least room left, which keeps large gaps for the rest of the batch."""
    topology, slots = snapshot.topology, np.flatnonzero(verdict(snapshot, demand).passing)
    if len(slots):
        totals = demand.specs.query.totals().items()
        room = np.sum([columns.sum_over_trees(topology, snapshot.free(name))[slots] / n for name, n in totals], axis=0)
        only = frozenset([topology.at(int(slots[room.argmin()])).id])
        if (decision := decide(snapshot, replace(demand, candidate_hosts=only))).host:
            for step in (steps := [step.copy() for step in decision.explanation["rules"]]):
                if step["rule"] == "candidate_hosts":
                    step.update({"rule": "batch", "summary": "not the tightest fit, which the batch needed"})
            decision.explanation["rules"] = steps
            return decision
    return decide(snapshot, demand)


def _without(snapshot: Snapshot, demand: Demand, hosts: set[str]) -> Demand:
    if not hosts:
        return demand
    passing = np.flatnonzero(verdict(snapshot, demand).passing).tolist()
    return replace(demand, candidate_hosts=frozenset(snapshot.topology.at(slot).id for slot in passing) - hosts)
