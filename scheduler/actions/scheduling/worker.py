"""The scheduler's second half: under the lock, check that a plan still holds and write it."""

import time
from collections.abc import Iterator

from django.conf import settings

from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.leases import lease_clock
from scheduler.actions.scheduling import backlog
from scheduler.actions.scheduling.decisions import DecisionWriter
from scheduler.actions.scheduling.passes import Decided, Pass, decide_pass, decide_unit
from scheduler.actions.workloads.requests import MAX_BULK
from scheduler.actors import SCHEDULER
from scheduler.db.chunks import chunked
from scheduler.engine import decide
from scheduler.engine.snapshot import Snapshot
from scheduler.models.requests import PENDING
from scheduler.queries.scheduling import queue
from scheduler.queries.workloads import demands

# Well short of the time after which the other workers take this one to have stalled.
LONGEST_PASS_SECONDS = 2


def schedule_pending() -> None:
    if (holder := backlog.holder()) == "working":
        return
    while decided := schedule_batch():
        if decided >= settings.SCHEDULER_BATCH_SIZE:
            with backlog.taken(stalled=holder == "stalled") as ours:
                if not ours:
                    return
                _work_through_backlog()
            # The others ignored their wake-ups until this moment, so the loop looks once more.


def _work_through_backlog() -> None:
    """Passes grow while they stay quick. A whole bulk call is then decided while the next one holds the lock."""
    limit, began = settings.SCHEDULER_BATCH_SIZE, time.monotonic()
    while decided := schedule_batch(limit):
        now = time.monotonic()
        limit = MAX_BULK if (now - began) / decided * MAX_BULK < LONGEST_PASS_SECONDS else settings.SCHEDULER_BATCH_SIZE
        began = now


def schedule_batch(limit: int | None = None) -> int:
    """One pass. Returns how many requests it decided."""
    lease_clock.advance()
    plan = decide_pass(limit or settings.SCHEDULER_BATCH_SIZE)
    if plan.outcomes or plan.new_reasons or plan.tried_all_waiting:
        with ledger.write(SCHEDULER) as tx:
            commit(tx, plan)
    return sum(len(outcome.unit) for outcome in plan.outcomes)


def commit(tx: Write, plan: Pass) -> None:
    head, outcomes = plan.head, plan.outcomes
    if tx.began_at_revision != head.revision:
        outcomes = _still_true(tx, plan)
    writer = DecisionWriter(tx)
    for outcome in outcomes:
        writer.add(outcome)
    for outcome in plan.new_reasons:
        writer.give_new_reason(outcome)
    writer.store()
    if plan.tried_all_waiting:
        tx.ledger.retried_revision = max(tx.ledger.retried_revision, head.opened_revision)
    # Room that opened during the pass, or that a dropped pick did not take, has not been offered to those who wait.
    if len(outcomes) < len(plan.outcomes) or (writer.parked and tx.ledger.opened_revision > head.opened_revision):
        tx.retry_waiting()


def _still_true(tx: Write, plan: Pass) -> list[Decided]:
    """Others wrote since the plan was made. What is dropped here stays pending, and the next pass decides it again."""
    touched = queue.touched_since(plan.head.revision)
    if touched is None:
        outcomes = list(_with_stored_rows(plan.outcomes))
    else:
        outcomes = [each for each in plan.outcomes if touched.isdisjoint(str(request.id) for request in each.unit)]
    if tx.snapshot.stamp == plan.stamp and len(outcomes) == len(plan.outcomes):
        return outcomes
    snapshot, kept = tx.snapshot.fork(), []
    for outcome in outcomes:
        if not outcome.placed and not outcome.failure and not all(request.wait for request in outcome.unit):
            # Giving up is for good, so it must be true now.
            outcome = decide_unit(snapshot, outcome.unit)
        if outcome.placed:
            trial = snapshot.fork() if len(outcome.unit) > 1 else snapshot
            if not all(_retake(trial, *pick) for pick in zip(outcome.demands, outcome.decisions, strict=True)):
                continue
            snapshot = trial
        kept.append(outcome)
    return kept


def _with_stored_rows(outcomes: list[Decided]) -> Iterator[Decided]:
    """Those whose requests still ask for the same, with their rows as they are now."""
    ids = (request.id for outcome in outcomes for request in outcome.unit)
    stored = {row.id: row for some in chunked(ids) for row in queue.rows().filter(id__in=some, status__in=PENDING)}
    for outcome in outcomes:
        if all(each.id in stored and stored[each.id].revision == each.revision for each in outcome.unit):
            outcome.unit = [stored[request.id] for request in outcome.unit]
            if outcome.failure or outcome.demands == [demands.demand(request) for request in outcome.unit]:
                yield outcome


def _retake(snapshot: Snapshot, demand: decide.Demand, decision: decide.Decision) -> bool:
    if holds := decide.still_holds(snapshot, demand, decision):
        decide.take(snapshot, demand, decision)
    return holds
