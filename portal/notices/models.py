import uuid

from django.db import models
from django.utils import timezone

from portal.accounts.models import User
from scheduler.models import Project
from scheduler.models.base import Named, where_set


class Collector(models.Model):
    """The one row that says how far events have been turned into notices."""

    revision = models.BigIntegerField()
    stalled = models.BooleanField(default=False)
    """Admins have been told that the scheduler is stalled, and it has not recovered since."""


class Inbox(models.Model):
    """A user's choices, and the state of the next message to them."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="inbox")
    muted = models.JSONField(default=dict)
    """Channel → the topics that it does not carry."""
    chat = models.TextField(default="")
    """An Apprise URL, encrypted."""
    chat_service = models.CharField(max_length=32, default="")

    due_at = models.DateTimeField(null=True)
    gathering_since = models.DateTimeField(null=True)
    busy_until = models.DateTimeField(default=timezone.now)
    """A process is sending. If it dies, another takes over then."""
    failures = models.IntegerField(default=0)
    errors = models.JSONField(default=dict)
    """Channel → why the last message failed."""
    reset_asked_at = models.DateTimeField(null=True)
    reset_due = models.BooleanField(default=False)

    class Meta:
        indexes = where_set("inbox", "due_at")


class Notice(models.Model):
    """All that happened of one topic in a short time."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(User, models.CASCADE, related_name="notices", db_index=False)
    topic = models.CharField(max_length=32)
    items = models.JSONField(default=list)
    """The text and the path of each of the first few."""
    count = models.IntegerField(default=0)
    time = models.DateTimeField(db_index=True)
    read = models.BooleanField(default=False)
    is_open = models.BooleanField(default=True)
    """More may still be added, since it has not been sent."""

    in_bell = models.BooleanField()
    email_due = models.BooleanField()
    chat_due = models.BooleanField()

    class Meta:
        indexes = [models.Index(fields=["user", "time"])]


class Webhook(Named):
    name = models.CharField(max_length=255)
    project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="webhooks")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="webhooks")
    """Whoever last changed it. It delivers only while they could still make it."""
    url = models.CharField(max_length=2048)
    prefix = models.CharField(max_length=255, default="")
    secret = models.TextField()
    """Encrypted."""
    enabled = models.BooleanField(default=True)
    generation = models.IntegerField(default=0)
    """Each change raises it, so that a round which began earlier does not undo a replay."""

    # These are written outside the ledger's lock, so save a stored row only with `update_fields`.
    after = models.BigIntegerField()
    """Every event up to here has been delivered."""
    due_at = models.DateTimeField(default=timezone.now)
    busy_until = models.DateTimeField(default=timezone.now)
    failures = models.IntegerField(default=0)
    error = models.TextField(null=True)


class Delivery(models.Model):
    """One attempt."""

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries", db_index=False)
    revision = models.BigIntegerField()
    key = models.CharField(max_length=64)
    type = models.CharField(max_length=32)
    time = models.DateTimeField()
    attempt = models.IntegerField()
    status_code = models.IntegerField(null=True)
    error = models.TextField(null=True)
    milliseconds = models.IntegerField()

    class Meta:
        indexes = [models.Index(fields=["webhook", "id"])]
