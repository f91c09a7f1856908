"""Celery tasks. Rows are the queue, so a task that is lost or runs twice does no harm."""

import time
from dataclasses import dataclass
from uuid import UUID

from celery import Task, shared_task

from scheduler.actions.accounting import clock_jumps, retention
from scheduler.actions.fleet import heartbeats
from scheduler.actions.load import policies
from scheduler.actions.moves import move_reports
from scheduler.actions.planning import plan_runs, studies
from scheduler.actions.recovery import coverage_checks, crashes, failover_rounds, failovers, fence_tests
from scheduler.actions.scheduling import shares, worker
from scheduler.actions.teams import lifetimes
from scheduler.actions.workloads import deadlines

SLICE_SECONDS = 2.0
STAND_ASIDE_SECONDS = 1.0


@dataclass
class _Pause:
    """Between two slices. Wake-ups that are queued ahead of the next slice must not take the other tasks' turn."""

    next_slice: str = ""
    until: float = 0


_pause = _Pause()


@shared_task(bind=True)
def schedule_pending(task: Task) -> None:
    """Through the broker it works for one slice, and then goes to the back of the queue."""
    if task.request.called_directly:
        worker.schedule_pending()
    elif task.request.id == _pause.next_slice or time.monotonic() >= _pause.until:
        _pause.until = 0
        # A worker whose broker is away calls it every second by itself.
        if not worker.schedule_pending(SLICE_SECONDS) and not task.request.is_eager:
            _pause.next_slice, _pause.until = task.apply_async(expires=5).id, time.monotonic() + STAND_ASIDE_SECONDS


@shared_task
def keep_time() -> None:
    clock_jumps.watch()
    heartbeats.update_states()
    deadlines.time_out_deploys()
    move_reports.time_out_unstarted()
    deadlines.delete_expired()
    lifetimes.warn_of_expiries()


@shared_task
def recover() -> None:
    """Fence agents run in threads of their own, so this returns at once."""
    failovers.watch()
    failover_rounds.start_due()
    fence_tests.start_due()
    crashes.restart_due()


@shared_task
def sample_shares() -> None:
    shares.sample()


@shared_task
def watch_load() -> None:
    policies.watch()


@shared_task
def check_coverage() -> None:
    coverage_checks.advance()


@shared_task
def prune() -> None:
    retention.prune()


@shared_task
def advance_plans() -> None:
    plan_runs.advance()
    for run in studies.take_up():
        continue_study.delay(str(run))


@shared_task
def continue_study(run: str) -> None:
    """One slice, and then to the back of the queue."""
    if studies.is_here(UUID(run)):
        more = studies.go_on(UUID(run))
    elif more := studies.is_wanted(UUID(run)):
        # Another worker has it in memory. The pause keeps this one from spinning while that one is busy.
        time.sleep(0.01)
    if more:
        continue_study.delay(run)
