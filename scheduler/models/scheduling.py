from django.db import models


class SchedulerState(models.Model):
    """The one row that tells whether the workers are getting on. It is written outside the ledger's lock."""

    passed_at = models.DateTimeField(null=True)
    """When a pass last ran to its end, to within a few seconds."""
    backlog_worker = models.CharField(max_length=32, default="")
    """The worker that is working through a backlog, if one is."""
    backlog_seen_at = models.DateTimeField(null=True)
