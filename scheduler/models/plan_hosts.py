from django.db import models

from scheduler.models.fleet import Provider
from scheduler.models.plans import Plan


class PlanHost(models.Model):
    """One host's way through a rolling maintenance."""

    class Status(models.TextChoices):
        PENDING = "PENDING"
        DRAINING = "DRAINING"
        HANDED_OVER = "HANDED_OVER"
        RETURNING = "RETURNING"
        DONE = "DONE"
        SKIPPED = "SKIPPED"

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="hosts", db_index=False)
    host = models.ForeignKey(Provider, models.CASCADE, related_name="+")
    position = models.IntegerField()
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    reason = models.TextField(null=True)
    """Why it waits, or was skipped."""
    status_at = models.DateTimeField()
    had = models.JSONField(default=dict)
    """Its `inventory` and mounted `pools` when it was handed over, for the health check."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["plan", "position"], name="one_host_per_position")]
        indexes = [models.Index(fields=["status", "plan"])]


AWAY = (PlanHost.Status.HANDED_OVER, PlanHost.Status.RETURNING)
OUT = (PlanHost.Status.DRAINING, *AWAY)
"""These count against `at_once`."""
OPEN = (PlanHost.Status.PENDING, *OUT)
