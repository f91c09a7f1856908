from django.db import models

from scheduler.models.base import Named
from scheduler.models.catalog import Project
from scheduler.models.fleet import Provider
from scheduler.models.requests import Request


class VolumeStatus(models.TextChoices):
    AVAILABLE = "AVAILABLE"
    ATTACHING = "ATTACHING"
    ATTACHED = "ATTACHED"
    GROWING = "GROWING"
    DETACHING = "DETACHING"
    DELETING = "DELETING"
    UNKNOWN = "UNKNOWN"


class Volume(Named):
    """A disk in a pool that no request's own claim covers. The consumer of its room shares its `id`."""

    name = models.CharField(max_length=255)
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="volumes", db_index=False)
    """None for a disk that was found in the pool, or that a request left there."""
    pool = models.ForeignKey(Provider, models.PROTECT, related_name="volumes")
    size_gb = models.IntegerField()
    request = models.ForeignKey(Request, models.PROTECT, null=True, related_name="volumes")
    """Set from the order to attach it until its host has let go of it."""
    root_of = models.UUIDField(null=True)
    """The request whose root disk it was."""
    status = models.CharField(max_length=16, choices=VolumeStatus, default=VolumeStatus.AVAILABLE, db_index=True)
    made = models.BooleanField(default=False)
    """A host has had its file. From then on a missing file is a fault, and is never made anew."""
    sequence = models.BigIntegerField(default=0)
    """The revision at which someone last asked for its status. A review holds older orders."""
    counted = models.JSONField(default=dict)
    """What it has in its project's `use`."""
    reason = models.TextField(null=True)
    tenant_reason = models.TextField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_volume_name_per_project")]
