from django.db import models

from scheduler.models.base import where_set

STILL_HELD = 1e12
"""The end of an interval that has none yet. A number spares every report a special case."""


class UsageGroup(models.Model):
    """All that many intervals have in common. A report adds up seconds by group, and only then multiplies."""

    UNUSED_LEASE = "unused_lease"

    id = models.BigIntegerField(primary_key=True)
    """A hash of the rest, so that a write need not look it up."""
    project = models.CharField(max_length=255, db_index=True)
    """An id, or whatever a Placement client calls it."""
    kind = models.CharField(max_length=16)
    """That of the consumer, or UNUSED_LEASE."""
    flavor = models.CharField(max_length=255, null=True)
    zone = models.CharField(max_length=255, null=True)
    amounts = models.JSONField()
    deleted_project = models.CharField(max_length=255, null=True)
    """The last name of its project."""


class UsageInterval(models.Model):
    """A time during which one holder had the same amounts. Times are seconds since 1970, which add up quickly."""

    group = models.ForeignKey(UsageGroup, models.DO_NOTHING, db_index=False, db_constraint=False)
    holder = models.UUIDField(null=True)
    """The consumer or lease, exactly while the interval is open."""
    subject = models.UUIDField()
    """What it is reported under: its holder, or a move's request."""
    name = models.CharField(max_length=255, null=True)
    start = models.FloatField()
    end = models.FloatField(default=STILL_HELD)

    class Meta:
        # Reports read these two alone, and in order.
        indexes = [
            models.Index(fields=["group", "end", "start"]),
            models.Index(fields=["subject", "end", "start", "group"]),
            *where_set("usage", "holder"),
        ]


class UsageSettings(models.Model):
    """At most one row."""

    complete_since = models.DateTimeField(null=True)
    """Set if the ledger is older than its record of usage."""
    currency = models.CharField(max_length=16, default="")
    prices = models.JSONField(default=dict)
    """Of one unit for an hour, by class."""
