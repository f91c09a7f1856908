"""The steps of the idle benchmark that work in its database."""
# ruff: noqa: E402

import os
import sys
import time
from datetime import timedelta
from unittest.mock import patch
from uuid import UUID

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
django.setup()

from django.utils import timezone

from benchmarks.measured_load.idle import HOSTS, credential, frame
from scheduler.actions.load import histories, reports
from scheduler.db import rows
from scheduler.digests import digest
from scheduler.engine.load.history import HOUR, HOURLY, Point
from scheduler.models import Agent, GuestLoad, HostLoad, Project, Provider, Request, Status
from scheduler.queries.accounting import snapshots

SAMPLED_HOSTS = 100


def enrol() -> None:
    now = timezone.now()
    Provider.objects.update(state=Provider.State.UP)
    ids = Provider.objects.values_list("id", flat=True)
    Agent.objects.bulk_create(Agent(id, digest(credential(str(id))), now, now + timedelta(hours=1)) for id in ids)


def hour() -> None:
    """Each hour adds a point to each guest's history, which is full."""
    now, project, loads = timezone.now(), Project.objects.first(), list(HostLoad.objects.all()[:SAMPLED_HOSTS])
    assert project
    guests = [(UUID(id), load.pk) for load in loads for id in load.guests]
    placed = {"project_id": project.id, "status": Status.RUNNING, "resources": {"VCPU": 2, "MEMORY_MB": 4096}}
    rows.insert(
        [Request.new(id=id, name=str(id), sequence=-n, host_id=host, **placed) for n, (id, host) in enumerate(guests)]
    )
    starts = [HOURLY.start(now.timestamp()) - back * HOUR for back in range(HOURLY.points_kept, 0, -1)]
    week = [list(Point(start, 60, 0.512, 0.934, 2000, 0.01, None, 2, 4096)) for start in starts]
    histories.store([], [histories.judged(id, week, now, simulated=False) for id, _ in guests])
    snapshots.current()
    reports.GUEST_HISTORIES_PER_FLUSH = len(guests)
    with patch.object(timezone, "now", lambda: now + timedelta(hours=1)):
        for load in loads:
            reports.heard(load.pk, frame(str(load.pk)))
        started = time.process_time()
        reports.flush()
        seconds = (time.process_time() - started) * HOSTS / SAMPLED_HOSTS
    assert GuestLoad.objects.filter(measured_at__gt=now).count() == len(guests)
    print(f"Once an hour: {seconds:.1f} s of Moorage's CPU, scaled up from {SAMPLED_HOSTS} hosts")


if __name__ == "__main__":
    {"enrol": enrol, "hour": hour}[sys.argv[1]]()
