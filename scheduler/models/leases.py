from django.db import models

from scheduler.models.base import Named
from scheduler.models.catalog import Flavor, Image, Project


class Lease(Named):
    class Status(models.TextChoices):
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

    # What one instance asks for, in the fields of a request.
    by_admin = models.BooleanField(default=False)
    kind = models.CharField(max_length=16, default="vm")
    flavor = models.ForeignKey(Flavor, models.SET_NULL, null=True, related_name="leases")
    flavor_name = models.CharField(max_length=255, null=True)
    flavor_resources = models.JSONField(default=dict)
    flavor_specs = models.JSONField(default=dict)
    own_resources = models.JSONField(default=dict)
    extra_specs = models.JSONField(default=dict)
    resources = models.JSONField(default=dict)
    zone = models.CharField(max_length=255, null=True)
    image = models.ForeignKey(Image, models.SET_NULL, null=True, related_name="leases")

    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    slots = models.JSONField(default=list)
    """The engine's slots: where each instance or host is reserved."""
    charge = models.JSONField(default=dict)
    """What it counts against quota during its window."""
    degraded = models.BooleanField(default=False)
    reason = models.TextField(null=True)
    """Why it is degraded. It names hosts, so tenants do not read it."""
    explanation = models.JSONField(null=True)
    warned = models.BooleanField(default=False)
    due_at = models.DateTimeField(null=True, db_index=True)
    """When it next starts, warns or ends. Null once it is over."""
    mended_revision = models.BigIntegerField(default=0)
    """While degraded: replacements have been sought in the fleet as it was up to here."""
    revision = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "name"],
                condition=models.Q(status__in=["PENDING", "ACTIVE"]),
                name="one_live_lease_name_per_project",
            )
        ]


LIVE = (Lease.Status.PENDING, Lease.Status.ACTIVE)
