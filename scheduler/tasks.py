"""Celery tasks. Rows are the queue, so a task that is lost or runs twice does no harm."""

import time
from uuid import UUID

from celery import shared_task

from scheduler.actions.accounting import retention
from scheduler.actions.fleet import heartbeats
from scheduler.actions.moves import move_reports
from scheduler.actions.planning import plan_runs, studies
from scheduler.actions.scheduling import worker
from scheduler.actions.workloads import deadlines


@shared_task
def schedule_pending() -> None:
    worker.schedule_pending()


@shared_task
def keep_time() -> None:
    heartbeats.update_states()
    deadlines.time_out_deploys()
    move_reports.time_out_unstarted()
    deadlines.delete_expired()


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
