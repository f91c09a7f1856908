import uuid

from django.db import models

from scheduler.models.fleet import Provider


class UnknownGuest(models.Model):
    """A guest that a host has, and that the ledger does not have there. The consumer of its room shares its `id`."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    host = models.ForeignKey(Provider, models.CASCADE, related_name="unknown_guests", db_index=False)
    guest_id = models.UUIDField(db_index=True)
    """What its host calls it. The request that it belongs to, or that adopts it, has this id."""
    report = models.JSONField()
    """The host's latest Holding of it."""
    held = models.JSONField(default=dict)
    """The amounts that it uses beyond what its request has on this host."""
    found_at = models.DateTimeField()
    removal_revision = models.BigIntegerField(default=0)
    """When an admin ordered it removed. An order from before a restore is void."""
    foreign = models.BooleanField(default=False)
    """No agent made it or has taken it over."""
    left_alone = models.BooleanField(default=False)
    """An admin does not mean to adopt this foreign guest."""
    delete_disks = models.BooleanField(default=False)
    """Its removal takes the disks that Moorage did not make, too."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "guest_id"], name="one_unknown_guest_per_host")]

    @property
    def name(self) -> str:
        return self.report.get("name") or f"guest-{self.guest_id.hex[:8]}"
