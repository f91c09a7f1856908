from django.db import models

from scheduler.models.base import where_set
from scheduler.models.catalog import Project
from scheduler.models.sized import Sized


class Lease(Sized):
    class Status(models.TextChoices):
        PENDING_APPROVAL = "PENDING_APPROVAL"
        PENDING = "PENDING"
        ACTIVE = "ACTIVE"
        ENDED = "ENDED"
        CANCELLED = "CANCELLED"

    name = models.CharField(max_length=255, db_index=True)
    sequence = models.BigIntegerField(unique=True)
    """The revision that created it. Where two leases cannot both be kept, the older one is."""
    project = models.ForeignKey(Project, models.PROTECT, related_name="leases")
    owner = models.CharField(max_length=255)
    start = models.DateTimeField()
    end = models.DateTimeField()
    count = models.IntegerField(default=1)
    whole_hosts = models.BooleanField(default=False)

    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    slots = models.JSONField(default=list)
    """The engine's slots: where each instance or host is reserved."""
    charge = models.JSONField(default=dict)
    """What it counts against quota during its window."""
    degraded = models.BooleanField(default=False)
    reason = models.TextField(null=True)
    """Why it is degraded, which names hosts and is not for tenants. Otherwise, why it is not booked."""
    explanation = models.JSONField(null=True)
    warned = models.BooleanField(default=False)
    due_at = models.DateTimeField(null=True, db_index=True)
    """When it next starts, warns or ends. Null once it is over."""
    mended_revision = models.BigIntegerField(default=0)
    """While degraded: replacements have been sought in the fleet as it was up to here."""
    revision = models.BigIntegerField(default=0)

    class Meta:
        indexes = where_set("lease", "flavor", "image")
        constraints = [
            models.UniqueConstraint(
                fields=["project", "name"],
                condition=models.Q(status__in=["PENDING", "ACTIVE"]),
                name="one_live_lease_name_per_project",
            )
        ]


LIVE = (Lease.Status.PENDING, Lease.Status.ACTIVE)
"""Booked."""
NOT_OVER = (Lease.Status.PENDING_APPROVAL, *LIVE)
