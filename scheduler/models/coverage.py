from django.db import models

from scheduler.models.requests import Request


class Coverage(models.Model):
    """The latest check of whether an `ha` guest would be restarted. It holds while the guest is on that host."""

    request = models.OneToOneField(Request, models.CASCADE, primary_key=True, related_name="coverage")
    host_id = models.UUIDField()
    covered = models.BooleanField()
    loss = models.TextField()
    """What was taken to be lost."""
    destination = models.CharField(max_length=255, null=True)
    reason = models.TextField(null=True)
    checked_at = models.DateTimeField()
