from uuid import uuid4

from django.db import models

from scheduler.models.requests import Request


class ConsoleSession(models.Model):
    """One viewer of an interactive console. The audit log is the lasting record; an ended row is soon removed."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    request = models.ForeignKey(Request, models.CASCADE, related_name="console_sessions")
    host_id = models.UUIDField()
    attempt = models.IntegerField()
    user_id = models.UUIDField()
    channel = models.CharField(max_length=100)
    """Where the viewer's web process listens."""
    opened_at = models.DateTimeField()
    answered = models.BooleanField(default=False)
    """Whether the agent has connected. This and `alive_until` are written outside the ledger's lock."""
    alive_until = models.DateTimeField()
    """Put off while the viewer is there, so that the sessions of a web process that died stop counting."""
