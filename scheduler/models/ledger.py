from django.core.serializers.json import DjangoJSONEncoder
from django.db import models

DECISION_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0, float("inf"))


class Ledger(models.Model):
    """The one row that every write locks."""

    revision = models.BigIntegerField(default=0)
    stamp = models.CharField(max_length=32, default="")
    """That of the newest Change."""
    opened_revision = models.BigIntegerField(default=0)
    """The last write that may have let a waiting request fit."""
    retried_revision = models.BigIntegerField(default=0)
    """Waiting requests have been tried against everything up to here."""
    replayable_after = models.BigIntegerField(default=0)
    """Events up to here are gone, so a reader that is further behind must list again."""
    decision_times = models.JSONField(default=dict)
    """Decisions counted by the bucket of their seconds in the queue, and the `sum` of those. For metrics."""
    doubted_revision = models.BigIntegerField(default=0)
    """Where its history began anew, at the latest restore or rollback."""
    review = models.JSONField(default=dict)
    """The open Review, or empty."""


class Change(models.Model):
    """What one write did to the engine's snapshot."""

    revision = models.BigIntegerField(primary_key=True)
    previous_stamp = models.CharField(max_length=32)
    stamp = models.CharField(max_length=32)
    delta = models.TextField()


class Event(models.Model):
    revision = models.BigIntegerField(primary_key=True)
    key = models.CharField(max_length=64)
    type = models.CharField(max_length=32)
    time = models.DateTimeField()
    data = models.JSONField(encoder=DjangoJSONEncoder)
    project_id = models.UUIDField(null=True)
    """The project whose tenants may see it."""
    host_id = models.UUIDField(null=True)
    """The host whose agent may see it."""
    for_tenants = models.JSONField(null=True)
    """Laid over `data` for tenants."""

    class Meta:
        indexes = [
            models.Index(fields=["key", "revision"]),
            models.Index(fields=["project_id", "revision"]),
            models.Index(fields=["host_id", "revision"]),
        ]


class AuditEntry(models.Model):
    time = models.DateTimeField()
    actor = models.CharField(max_length=255)
    verb = models.CharField(max_length=32)
    noun = models.CharField(max_length=32)
    object_id = models.UUIDField(db_index=True)
    object_name = models.CharField(max_length=255)
    before = models.JSONField(null=True, encoder=DjangoJSONEncoder)
    after = models.JSONField(null=True, encoder=DjangoJSONEncoder)
    project_id = models.UUIDField(null=True)
    """The project whose managers may see it."""

    class Meta:
        indexes = [models.Index(fields=["project_id", "id"])]


class IdempotentReply(models.Model):
    key = models.CharField(max_length=64, primary_key=True)
    """A hash of the caller and their Idempotency-Key."""
    fingerprint = models.CharField(max_length=64)
    status = models.PositiveSmallIntegerField()
    body = models.TextField()
    created_at = models.DateTimeField(db_index=True)
