"""The scheduler's second half: under the lock, check that a pass's picks still hold, and write them."""

from collections.abc import Iterator

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.leases.lease_guard import LeaseNotes
from scheduler.actions.scheduling import holds
from scheduler.actions.scheduling.decisions import DecisionWriter
from scheduler.actions.scheduling.passes import Pass
from scheduler.actions.scheduling.placements import Decided
from scheduler.db.chunks import chunked
from scheduler.db.prepared import with_id
from scheduler.engine import decide
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Project
from scheduler.models.requests import PENDING
from scheduler.queries.accounting import quotas
from scheduler.queries.scheduling import queue
from scheduler.queries.workloads import demands


def commit(tx: Write, done: Pass) -> None:
    head, outcomes, reasons, hold_changes = done.head, done.outcomes, done.new_reasons, done.hold_changes
    tx.notes(LeaseNotes).by_the_queue = True
    if tx.began_at_revision != head.revision:
        if done.snapshot and not _same_or_fewer_holds(tx.snapshot, done.snapshot):
            tx.retry_waiting()  # Another worker's pass came between.
            return
        outcomes = _still_true(tx, done)
    writer = DecisionWriter(tx, done.now)
    for outcome in outcomes:
        writer.add(outcome)
    writer.give_new_reasons(reasons)
    writer.store()
    lost = _dropped(done, outcomes) if hold_changes else set()
    holds.store(tx, {id: booking for id, booking in hold_changes.items() if id not in lost}, outcomes, done.now)
    if done.tried_all_waiting:
        tx.ledger.retried_revision = max(tx.ledger.retried_revision, head.opened_revision)
    # Room that opened during the pass, or that a dropped pick did not take, has not been offered to those who wait.
    if len(outcomes) < len(done.outcomes) or (writer.parked and tx.ledger.opened_revision > head.opened_revision):
        tx.retry_waiting()


def _dropped(done: Pass, kept: list[Decided]) -> set[str]:
    acted_on = {str(each.unit[0].id) for each in done.outcomes if each.victims or each.placed}
    return acted_on - {str(each.unit[0].id) for each in kept}


def _same_or_fewer_holds(now: Snapshot, then: Snapshot) -> bool:
    return all(then.calendar.holds.get(id) == hold for id, hold in now.calendar.holds.items())


def _still_true(tx: Write, done: Pass) -> list[Decided]:
    """Others wrote since the pass began. What is dropped here stays pending, and the next pass decides it again."""
    touched = queue.touched_since(done.head.revision)
    if touched is None:
        outcomes = list(_with_stored_rows(done))
    elif not touched:
        outcomes = done.outcomes
    else:
        outcomes = [each for each in done.outcomes if touched.isdisjoint(str(request.id) for request in each.unit)]
    _read_projects_again(outcomes)
    unchanged = done.snapshot and tx.snapshot.stamp == done.snapshot.stamp and len(outcomes) == len(done.outcomes)
    # The pass has weighed the holds already.
    fork, running, kept = tx.snapshot.without_holds().fork(), quotas.Running(), list[Decided]()
    for index, outcome in enumerate(outcomes):
        if outcome.placed:
            if running.lacking(outcome.unit) or not (taken := fork if unchanged else _taken_again(fork, outcome)):
                continue
            fork = taken
            running.add(outcome.unit)
        elif outcome.victims:
            if not holds.can_still_preempt(tx, done, outcome):
                continue
        elif not unchanged and _gives_up(outcome) and (len(kept) < index or _may_fit_now(fork, outcome, done.snapshot)):
            continue  # Giving up is for good, so it must be true now.
        kept.append(outcome)
    return kept


def _gives_up(outcome: Decided) -> bool:
    return not outcome.failure and not all(request.wait for request in outcome.unit)


def _may_fit_now(fork: Snapshot, outcome: Decided, then: Snapshot | None) -> bool:
    """Whether a host passes the rules that did not when the pass began. Searching again is left to the next pass."""
    for demand in set(outcome.demands):
        passing = decide.verdict(fork, demand).passing
        before = decide.verdict(then.without_holds(), demand).passing if then else passing[:0]
        if passing[len(before) :].any() or (passing[: len(before)] & ~before[: len(passing)]).any():
            return True
    return False


def _read_projects_again(outcomes: list[Decided]) -> None:
    """Their use may have changed."""
    limited = [request for outcome in outcomes for request in outcome.unit if request.project.quota]
    projects = {project_id: with_id(Project, project_id) for project_id in {each.project_id for each in limited}}
    for request in limited:
        request.project = projects[request.project_id] or request.project


def _taken_again(fork: Snapshot, outcome: Decided) -> Snapshot | None:
    trial = fork.fork() if len(outcome.unit) > 1 else fork
    for demand, decision in zip(outcome.demands, outcome.decisions, strict=True):
        if not decide.still_holds(trial, demand, decision):
            return None
        decide.take(trial, demand, decision)
    return trial


def _with_stored_rows(done: Pass) -> Iterator[Decided]:
    """Those whose requests still ask for the same, with their rows as they are now."""
    ids = (request.id for outcome in done.outcomes for request in outcome.unit)
    stored = {row.id: row for some in chunked(ids) for row in queue.rows().filter(id__in=some, status__in=PENDING)}
    for outcome in done.outcomes:
        if all(each.id in stored and stored[each.id].revision == each.revision for each in outcome.unit):
            outcome.unit = [stored[request.id] for request in outcome.unit]
            if outcome.failure or outcome.demands == [demands.demand(request, done.now) for request in outcome.unit]:
                yield outcome
