from django.db import models

from scheduler.models.fleet import Provider


class Machine(models.Model):
    """What a bare-metal host has beyond a provider's fields. The row appears when first needed."""

    host = models.OneToOneField(Provider, models.CASCADE, primary_key=True, related_name="machine")
    wipe = models.IntegerField(default=0)
    """Counts wipes, so that a late report of an earlier one frees nothing."""
    wipe_asked_at = models.DateTimeField(null=True)
    reason = models.CharField(max_length=2000, default="")
    """The provisioning tool's words on why it is not ready."""
    ironic_node = models.UUIDField(null=True)
