import uuid

from django.db import models

from scheduler.models.fleet import Provider


class FailoverStatus(models.TextChoices):
    WAITING = "WAITING"
    NOT_NEEDED = "NOT_NEEDED"
    HELD = "HELD"
    FENCING = "FENCING"
    UNCONFIRMED = "UNCONFIRMED"
    RESTARTING = "RESTARTING"
    STRANDED = "STRANDED"
    RECOVERED = "RECOVERED"
    DISMISSED = "DISMISSED"
    RETURNED = "RETURNED"


NEEDS_AN_ADMIN = (FailoverStatus.HELD, FailoverStatus.UNCONFIRMED, FailoverStatus.STRANDED)
AT_WORK = (FailoverStatus.FENCING, FailoverStatus.UNCONFIRMED, FailoverStatus.RESTARTING, FailoverStatus.STRANDED)
"""Workers run rounds of these."""


class Failover(models.Model):
    """One silence of a host that has a fencing method. It is open until the host is heard again."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    sequence = models.BigIntegerField(unique=True)
    name = models.CharField(max_length=255)
    """Its host's, which it outlives."""
    host = models.ForeignKey(Provider, models.SET_NULL, null=True, related_name="failovers")
    status = models.CharField(max_length=16, choices=FailoverStatus, default=FailoverStatus.WAITING)
    reason = models.TextField(default="")
    silent_since = models.DateTimeField()
    created_at = models.DateTimeField()
    fenced_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True, db_index=True)
    approved_revision = models.BigIntegerField(default=0)
    """When an admin last told it to proceed."""
    is_flap = models.BooleanField(default=False)
    """It counts towards the host's next quarantine."""

    # These two are written outside the ledger's lock, so save this row only with `update_fields`.
    due_at = models.DateTimeField()
    """When to look at it next. A worker keeps it ahead during a round, so it falls due if that worker dies."""
    round = models.IntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["host"], condition=models.Q(ended_at=None), name="one_open_failover")
        ]

    def __str__(self) -> str:
        return self.name


class FailoverStep(models.Model):
    """What was done or left undone, and why."""

    failover = models.ForeignKey(Failover, models.CASCADE, related_name="steps")
    time = models.DateTimeField()
    kind = models.CharField(max_length=16)
    text = models.TextField()
    request_id = models.UUIDField(null=True)
    request_name = models.CharField(max_length=255, null=True)
    move_id = models.UUIDField(null=True)
