"""Celery tasks. Rows are the queue, so a task that is lost or runs twice does no harm."""

from celery import shared_task

from scheduler.actions import deadlines, heartbeats, move_reports, retention, scheduling


@shared_task
def schedule_pending() -> None:
    scheduling.schedule_pending()


@shared_task
def keep_time() -> None:
    heartbeats.update_states()
    deadlines.time_out_deploys()
    move_reports.time_out_unstarted()
    deadlines.delete_expired()


@shared_task
def prune() -> None:
    retention.prune()
