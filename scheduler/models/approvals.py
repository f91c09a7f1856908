from django.core.serializers.json import DjangoJSONEncoder
from django.db import models

from scheduler.models.base import Named
from scheduler.models.catalog import Project


class Approval(Named):
    """Something that waits for another person's word. It has the name of its subject."""

    class Kind(models.TextChoices):
        REQUEST = "request"
        LEASE = "lease"
        RESIZE = "resize"
        LEASE_CHANGE = "lease_change"
        QUOTA = "quota"

    class Status(models.TextChoices):
        PENDING = "PENDING"
        APPROVED = "APPROVED"
        REJECTED = "REJECTED"
        WITHDRAWN = "WITHDRAWN"

    name = models.CharField(max_length=255)
    sequence = models.BigIntegerField(unique=True)
    project = models.ForeignKey(Project, models.CASCADE, related_name="approvals", db_index=False)
    kind = models.CharField(max_length=16, choices=Kind)
    subject_id = models.UUIDField(db_index=True)
    """That of the request, atomic batch, lease or project."""
    count = models.IntegerField(default=1)
    """Of the requests in a batch."""
    amounts = models.JSONField()
    """All that is asked for, by class. For a quota, the new limits."""
    change = models.JSONField(null=True, encoder=DjangoJSONEncoder)
    """The input that is applied to a subject which exists already."""
    cause = models.TextField()
    message = models.TextField(default="")
    askers = models.JSONField()
    """Everyone who had a hand in it: the name, any user id, and whether an admin. None of them may approve it."""

    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    decided_by = models.CharField(max_length=255, null=True)
    decided_at = models.DateTimeField(null=True, db_index=True)
    reason = models.TextField(default="")

    class Meta:
        indexes = [models.Index(fields=["project", "status"])]
