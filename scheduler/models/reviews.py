from django.db import models


class Order(models.TextChoices):
    """What a review holds back."""

    EXPIRY = "expiry"
    LEASE_END = "lease_end"
    DELETE = "delete"
    START = "start"
    REBUILD = "rebuild"
    POWER = "power"
    MOVE = "move"
    PLAN = "plan"
    WIPE = "wipe"
    VOLUME = "volume"


BY_THE_CLOCK = (Order.EXPIRY, Order.LEASE_END)


class FreshOrder(models.Model):
    """An order on an old object that was given, or confirmed, while a review was open. It is not held."""

    kind = models.CharField(max_length=16, choices=Order)
    object_id = models.UUIDField()
    revision = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "object_id"], name="one_fresh_order")]


class ClockReading(models.Model):
    """The time of day beside the time since boot, on one machine that runs a worker. Both are in seconds."""

    boot = models.CharField(max_length=255, primary_key=True)
    time = models.FloatField()
    uptime = models.FloatField()
