from django.db import models

from scheduler.models.requests import Request


class SchedulerState(models.Model):
    """The one row that tells whether the workers are getting on. It is written outside the ledger's lock."""

    passed_at = models.DateTimeField(null=True)
    """When a pass last ran to its end, to within a few seconds."""
    backlog_worker = models.CharField(max_length=32, default="")
    """The worker that is working through a backlog, if one is."""
    backlog_seen_at = models.DateTimeField(null=True)
    reviewed_at = models.DateTimeField(null=True)
    """When the waiting requests were last tried because time had passed."""


class Hold(models.Model):
    """Room that is kept for a waiting request, or for the atomic batch that it leads."""

    request = models.OneToOneField(Request, models.CASCADE, primary_key=True, related_name="hold")
    name = models.CharField(max_length=255)
    project_id = models.UUIDField()
    since = models.DateTimeField()
    start = models.DateTimeField(null=True)
    """Null if the room is kept from now on."""
    end = models.DateTimeField(null=True)
    start_is_known = models.BooleanField()
    preempting = models.BooleanField()
    slots = models.JSONField()
    """Empty for a request that waits for quota, which the hold keeps instead."""


class ShareSample(models.Model):
    """What each project had, and was due, at one time. It is written outside the ledger's lock."""

    minute = models.BigIntegerField(primary_key=True)
    """Since 1970."""
    projects = models.JSONField()
    """Id → the part of the fleet that it held, and the part that it was due, or null if it had nothing waiting."""
