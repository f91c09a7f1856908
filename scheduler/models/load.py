"""Measured load. It is written outside the ledger's lock, so a row may outlive its host or request until pruned."""

from typing import Any

from django.db import models

from scheduler.models.base import Plain
from scheduler.models.fleet import Provider
from scheduler.models.requests import Request

UNSTORED = "unstored"
"""In `open_points`: pairs of a guest's id and a complete point that is not in its history yet."""


def _of(model: type[models.Model]) -> Any:
    return models.OneToOneField(model, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="+")


class HostLoad(Plain):
    """A host's latest report. Its guests are in the same row, so that a report costs one write."""

    host = _of(Provider)
    measured_at = models.DateTimeField()
    measured_since = models.DateTimeField()
    """The start of its unbroken run of reports."""
    use = models.JSONField()
    """A `HostUse`, with its size."""
    cpu_level = models.FloatField()
    memory_level = models.FloatField()
    own_cpus = models.FloatField()
    """The recent mean of what the host uses beside its guests."""
    guests = models.JSONField()
    """Request id → `Reading`. It is the host's word, and counts only for a request that is on the host."""
    open_points = models.JSONField()
    """The `Point`s that are not complete: the host's under `recent` and `hourly`, and each guest's under its id."""
    announced_hot = models.BooleanField(default=False)


class HostLoadHistory(Plain):
    host = _of(Provider)
    measured_at = models.DateTimeField()
    recent = models.JSONField(default=list)
    hourly = models.JSONField(default=list)


class GuestLoad(Plain):
    """A guest's hourly `Point`s, and what they show."""

    class Finding(models.TextChoices):
        IDLE = "idle"
        OVERSIZED = "oversized"

    request = _of(Request)
    measured_at = models.DateTimeField()
    hourly = models.JSONField(default=list)
    simulated = models.BooleanField()
    claimed_cpus = models.IntegerField()
    claimed_memory_mb = models.IntegerField()
    hours = models.IntegerField()
    mean_cpus = models.FloatField()
    peak_cpus = models.FloatField()
    peak_memory_mb = models.IntegerField()
    finding = models.CharField(max_length=16, choices=Finding, null=True)
