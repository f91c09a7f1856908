"""Whether the scheduler is getting on."""

from datetime import datetime, timedelta

from django.utils import timezone

from scheduler.db.prepared import Prepared
from scheduler.models import Request, SchedulerState
from scheduler.models.requests import PENDING

STALLED_AFTER = timedelta(seconds=30)
_STATE = Prepared(lambda pk: SchedulerState.objects.filter(pk=pk).values_list(), 1)


def state() -> SchedulerState:
    return next((SchedulerState(*row) for row in _STATE(1)), SchedulerState(pk=1))


def is_within(span: timedelta, time: datetime | None) -> bool:
    """On either side of now, so that a clock which was set back does not make an old time look fresh for long."""
    return time is not None and abs(timezone.now() - time) < span


def is_stalled() -> bool:
    """Requests have been waiting for a while, and no pass has ended in that time."""
    waited = Request.objects.filter(status__in=PENDING, status_at__lt=timezone.now() - STALLED_AFTER)
    return not is_within(STALLED_AFTER, state().passed_at) and waited.exists()
