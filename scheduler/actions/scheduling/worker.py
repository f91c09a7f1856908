"""What a worker does when it is woken: passes, until nothing is left to decide."""

import logging
import time
from contextlib import nullcontext
from dataclasses import replace
from math import inf

from django.conf import settings

from scheduler.actions.accounting import ledger
from scheduler.actions.leases import lease_clock
from scheduler.actions.scheduling import backlog, commits, overlap, passes
from scheduler.actions.scheduling.placements import FAILED, OUTAGES, Decided
from scheduler.actions.scheduling.retries import Sweep
from scheduler.actors import SCHEDULER
from scheduler.models import SchedulerState
from scheduler.queries.scheduling import liveness, queue

logger = logging.getLogger(__name__)

_sweep, _left_over = Sweep(), overlap.LeftOver()


def schedule_pending(seconds: float = inf) -> bool:
    """False if the time ran out before the queue did."""
    deadline = time.monotonic() + seconds
    # A worker that finds the backlog taken drops its wake-up, so whoever had it looks once more after letting go.
    while not backlog.is_taken(state := liveness.state()):
        if following := _left_over.take():
            _work_off_backlog(state, deadline, following)
        else:
            done = _decide(settings.SCHEDULER_BATCH_SIZE, state, hasty=True)
            _store(done, state)
            if done.cut_short:
                _work_off_backlog(state, deadline)
            elif not done.outcomes:
                break
        if time.monotonic() >= deadline:
            return False
    return True


def _work_off_backlog(state: SchedulerState, deadline: float, following: passes.Pass | None = None) -> None:
    with backlog.turn() as turn, overlap.next_passes() as next_pass:
        limit = passes.LARGEST_PASS
        while turn.goes_on() and time.monotonic() < deadline:
            done = _decide(limit, state, ready=following)
            limit, following = passes.limit_after(done), _store(done, state, next_pass)
            if not (done.outcomes or done.cut_short):
                return
        _left_over.keep(following)


def _decide(limit: int, state: SchedulerState, *, hasty: bool = False, ready: passes.Pass | None = None) -> passes.Pass:
    try:
        lease_clock.advance()
    except OUTAGES:
        raise
    except Exception:
        logger.exception("Leases could not be brought up to date. Requests are placed all the same")
    review = backlog.take_review(state)
    return ready if ready and not review else passes.decide_pass(limit, _sweep, review=review, hasty=hasty)


def _store(done: passes.Pass, state: SchedulerState, next_pass: overlap.NextPass | None = None) -> passes.Pass | None:
    """Returns the pass after it, if that has been decided meanwhile."""
    committed = _commit(done, next_pass) if done.changes_anything else False
    _sweep.note(done.tried_shapes, done.head.opened_revision, finished=done.tried_all_waiting)
    backlog.note_pass(state)
    return next_pass.take(committed=committed) if next_pass else None


def _commit(done: passes.Pass, next_pass: overlap.NextPass | None = None) -> bool:
    """False if the write failed. Halves are then tried until the unit that causes it is alone, and that one fails."""
    try:
        with ledger.write(SCHEDULER) as tx, next_pass.beside(tx, done) if next_pass else nullcontext():
            commits.commit(tx, done)
        return True
    except OUTAGES:
        raise
    except Exception:
        if done.hold_changes:
            logger.exception("Storing a pass failed, so it is stored without its holds")
        elif not done.outcomes or (len(done.outcomes) == 1 and done.outcomes[0].failure):
            raise
        # The failed write has changed the rows in memory.
        outcomes = [
            replace(each, unit=unit, victims=[]) for each in done.outcomes if (unit := queue.as_stored(each.unit))
        ]
        if len(done.outcomes) == len(outcomes) == 1 and not (done.new_reasons or done.hold_changes):
            logger.exception("Storing the decision on request %s failed", outcomes[0].unit[0].id)
            parts = [[Decided(outcomes[0].unit, failure=FAILED)]]
        else:
            parts = [outcomes[: len(outcomes) // 2], outcomes[len(outcomes) // 2 :]]
        for part in filter(None, parts):
            _commit(passes.Pass(done.head, part, snapshot=done.snapshot, now=done.now))
        return False
