from django.db import models
from django.utils import timezone

from scheduler.models.base import Plain, where_set
from scheduler.models.catalog import Group
from scheduler.models.fleet import Provider
from scheduler.models.leases import Lease
from scheduler.models.references import with_quick_references


@with_quick_references
class Consumer(Plain):
    """The owner of claims. It exists only while it holds some, and shares its id with the request or move it is."""

    class Kind(models.TextChoices):
        REQUEST = "request"
        MOVE = "move"
        LEASE = "lease"
        EXTERNAL = "external"
        VOLUME = "volume"
        UNKNOWN = "unknown", "Unknown guest"

    id = models.UUIDField(primary_key=True)
    kind = models.CharField(max_length=16, choices=Kind)
    # Free text, since an outside service has its own projects and users.
    project = models.CharField(max_length=255)
    user = models.CharField(max_length=255)
    type = models.CharField(max_length=255, null=True)
    generation = models.BigIntegerField(default=1)
    updated_at = models.DateTimeField(default=timezone.now)

    # How it counts for the rules that are not about amounts.
    host = models.ForeignKey(Provider, models.PROTECT, null=True, related_name="consumers", db_index=False)
    group = models.ForeignKey(Group, models.PROTECT, null=True, related_name="consumers", db_index=False)
    guest = models.BooleanField(default=False)
    busy = models.BooleanField(default=False)
    plugs = models.JSONField(null=True)
    """The ids of the networks that it is on at its host, and the ports that it publishes there."""

    ends_at = models.DateTimeField(null=True)
    """That of its claims. It is cleared once long overdue, so that no lease counts on it."""
    lease = models.ForeignKey(Lease, models.PROTECT, null=True, related_name="consumers", db_index=False)
    """The lease that it draws from."""

    class Meta:
        indexes = [models.Index(fields=["project"]), *where_set("consumer", "host", "group", "lease", "ends_at")]


class Claim(models.Model):
    consumer = models.ForeignKey(Consumer, models.DO_NOTHING, related_name="claims", db_index=False)
    provider = models.ForeignKey(Provider, models.PROTECT, related_name="claims")
    resource_class = models.CharField(max_length=255)
    amount = models.IntegerField()
    ends_at = models.DateTimeField(null=True)
    """When the consumer means to let go. The claim counts until it really does."""

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["consumer", "provider", "resource_class"], name="one_claim_per_inventory"),
            models.CheckConstraint(condition=models.Q(amount__gt=0), name="claims_are_positive"),
        ]
