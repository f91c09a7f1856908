"""The scheduler's second half: under the lock, check that a pass's picks still hold, and write them."""

from collections.abc import Iterator

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.scheduling.decisions import DecisionWriter
from scheduler.actions.scheduling.passes import Pass
from scheduler.actions.scheduling.placements import Decided, Placements
from scheduler.db.chunks import chunked
from scheduler.db.prepared import with_id
from scheduler.engine import decide
from scheduler.models import Project
from scheduler.models.requests import PENDING
from scheduler.queries.scheduling import queue
from scheduler.queries.workloads import demands


def commit(tx: Write, decided: Pass) -> None:
    head, outcomes = decided.head, decided.outcomes
    if tx.began_at_revision != head.revision:
        outcomes = _still_true(tx, decided)
    writer = DecisionWriter(tx)
    for outcome in outcomes:
        writer.add(outcome)
    for outcome in decided.new_reasons:
        writer.give_new_reason(outcome)
    writer.store()
    if decided.tried_all_waiting:
        tx.ledger.retried_revision = max(tx.ledger.retried_revision, head.opened_revision)
    # Room that opened during the pass, or that a dropped pick did not take, has not been offered to those who wait.
    if len(outcomes) < len(decided.outcomes) or (writer.parked and tx.ledger.opened_revision > head.opened_revision):
        tx.retry_waiting()


def _still_true(tx: Write, decided: Pass) -> list[Decided]:
    """Others wrote since the pass began. What is dropped here stays pending, and the next pass decides it again."""
    touched = queue.touched_since(decided.head.revision)
    if touched is None:
        outcomes = list(_with_stored_rows(decided.outcomes))
    else:
        outcomes = [each for each in decided.outcomes if touched.isdisjoint(str(request.id) for request in each.unit)]
    _read_projects_again(outcomes)
    unchanged = tx.snapshot.stamp == decided.stamp and len(outcomes) == len(decided.outcomes)
    placements, kept = Placements(tx.snapshot.fork()), []
    for outcome in outcomes:
        if outcome.placed:
            still_fits = unchanged or _take_again(placements, outcome)
            if not still_fits or placements.charge(outcome.unit):
                continue
        elif not unchanged and not outcome.failure and not all(request.wait for request in outcome.unit):
            # Giving up is for good, so it must be true now.
            outcome = placements.place(outcome.unit)
        kept.append(outcome)
    return kept


def _read_projects_again(outcomes: list[Decided]) -> None:
    """Their use may have changed."""
    limited = [request for outcome in outcomes for request in outcome.unit if request.project.quota]
    projects = {project_id: with_id(Project, project_id) for project_id in {each.project_id for each in limited}}
    for request in limited:
        request.project = projects[request.project_id] or request.project


def _take_again(placements: Placements, outcome: Decided) -> bool:
    trial = placements.snapshot.fork() if len(outcome.unit) > 1 else placements.snapshot
    for demand, decision in zip(outcome.demands, outcome.decisions, strict=True):
        if not decide.still_holds(trial, demand, decision):
            return False
        decide.take(trial, demand, decision)
    placements.snapshot = trial
    return True


def _with_stored_rows(outcomes: list[Decided]) -> Iterator[Decided]:
    """Those whose requests still ask for the same, with their rows as they are now."""
    ids = (request.id for outcome in outcomes for request in outcome.unit)
    stored = {row.id: row for some in chunked(ids) for row in queue.rows().filter(id__in=some, status__in=PENDING)}
    for outcome in outcomes:
        if all(each.id in stored and stored[each.id].revision == each.revision for each in outcome.unit):
            outcome.unit = [stored[request.id] for request in outcome.unit]
            if outcome.failure or outcome.demands == [demands.demand(request) for request in outcome.unit]:
                yield outcome
