"""Periodic work while the wall clock jumps."""

import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from portal import celery


@pytest.mark.parametrize("jump", [-3600, 0, 86400])
@pytest.mark.parametrize("scheduler", [celery.Sender, celery.Standby])
def test_periodic_tasks_keep_their_pace_when_the_clock_jumps(scheduler, jump, monkeypatch):
    elapsed, start, started = 0.0, datetime.now(UTC), Counter()

    def wall_clock():
        return start + timedelta(seconds=elapsed + (jump if elapsed > 5 else 0))

    monkeypatch.setattr(time, "monotonic", lambda: elapsed)
    monkeypatch.setattr(time, "time", lambda: wall_clock().timestamp())
    monkeypatch.setattr(celery.app, "now", wall_clock)
    monkeypatch.setattr(scheduler, "apply_entry", lambda self, entry, producer=None: started.update([entry.name]))
    beat = scheduler(celery.app, max_interval=1)
    while elapsed <= 700:
        elapsed += beat.tick()
    monkeypatch.undo()
    assert (started["schedule_pending"], started["keep_time"], started["prune"]) == (700, 700, 1)
