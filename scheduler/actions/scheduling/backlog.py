"""Several workers would decide the same rows, so one alone works through a backlog.

This only saves work. If that worker stalls the others take over, and every pick is checked under the ledger's lock.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import inf

from django.conf import settings
from django.utils import timezone

from scheduler.models import SchedulerState
from scheduler.queries.scheduling import liveness

STALLED_AFTER = timedelta(seconds=3)
RENEWED_EVERY = timedelta(seconds=1)
# An idle worker would otherwise write to the disk every second.
PASS_NOTED_EVERY = timedelta(seconds=10)
REVIEW_SECONDS = 60


def is_taken(state: SchedulerState) -> bool:
    return bool(state.backlog_worker) and liveness.is_within(STALLED_AFTER, state.backlog_seen_at)


def note_pass(state: SchedulerState) -> None:
    if not liveness.is_within(PASS_NOTED_EVERY, state.passed_at):
        state.passed_at = timezone.now()
        _store(state, "passed_at")


def take_review(state: SchedulerState) -> bool:
    """Whether it is time to try the waiting requests because time has passed. If so, that is noted."""
    # So a hold comes at most a tenth late.
    every = timedelta(seconds=min((settings.HOLD_AFTER_SECONDS or inf) / 10, REVIEW_SECONDS))
    if due := not liveness.is_within(every, state.reviewed_at):
        state.reviewed_at = timezone.now()
        _store(state, "reviewed_at")
    return due


def _store(state: SchedulerState, field: str) -> None:
    SchedulerState.objects.bulk_create([state], update_conflicts=True, update_fields=[field], unique_fields=["id"])


@dataclass
class Turn:
    worker: str = field(default_factory=lambda: secrets.token_hex(16))
    renewed_at: datetime | None = None

    def goes_on(self) -> bool:
        """Call it before each pass. False if another worker has the backlog."""
        if liveness.is_within(RENEWED_EVERY, self.renewed_at):
            return True
        state, self.renewed_at = liveness.state(), timezone.now()
        if state.backlog_worker != self.worker and is_taken(state):
            return False
        unchanged = SchedulerState.objects.filter(pk=1, backlog_worker=state.backlog_worker)
        return bool(unchanged.update(backlog_worker=self.worker, backlog_seen_at=self.renewed_at))


@contextmanager
def turn() -> Iterator[Turn]:
    ours = Turn()
    try:
        yield ours
    finally:
        SchedulerState.objects.filter(backlog_worker=ours.worker).update(backlog_worker="")
