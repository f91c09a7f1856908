from django.db import models
from django.utils import timezone

from scheduler.engine.records import MAX_AMOUNT
from scheduler.models.base import Named


class Provider(Named):
    class Kind(models.TextChoices):
        HYPERVISOR = "hypervisor"
        BAREMETAL = "baremetal", "Bare metal"

    class State(models.TextChoices):
        UNMANAGED = "unmanaged"
        UP = "up"
        DOWN = "down"
        # For bare metal alone, which is otherwise unmanaged.
        CLEANING = "cleaning"
        CLEAN_FAILED = "clean_failed"
        WITHHELD = "withheld"

    sequence = models.BigIntegerField(db_index=True)
    """The revision that created it."""
    parent = models.ForeignKey("self", models.DO_NOTHING, null=True, related_name="children")
    root = models.ForeignKey("self", models.DO_NOTHING, related_name="tree")
    """A root is its own root."""
    is_host = models.BooleanField(default=True)
    """A root that is not a shared pool; stored so that lists can filter on it."""
    generation = models.BigIntegerField(default=0)
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.HYPERVISOR)
    state = models.CharField(max_length=16, choices=State, default=State.UNMANAGED)
    facts = models.JSONField(default=dict)
    disabled_by_admin = models.BooleanField(default=False)
    """Keeps the disabled trait on, whatever a Placement client writes."""
    disabled_reason = models.CharField(max_length=255, default="")
    forced_down = models.BooleanField(default=False)
    """An admin's word that it is off. That keeps the disabled trait on too."""
    opted_in = models.BooleanField(default=False)
    """Takes our requests although Nova owns it."""
    mounts = models.JSONField(default=dict)
    """By storage pool: what the host's agent last found at its path."""
    updated_at = models.DateTimeField(default=timezone.now)


class Inventory(models.Model):
    provider = models.ForeignKey(Provider, models.CASCADE, related_name="inventories", db_index=False)
    resource_class = models.CharField(max_length=255)
    total = models.IntegerField()
    reserved = models.IntegerField(default=0)
    allocation_ratio = models.FloatField(default=1.0)
    min_unit = models.IntegerField(default=1)
    max_unit = models.IntegerField(default=MAX_AMOUNT)
    step_size = models.IntegerField(default=1)
    used_when_shrunk = models.BigIntegerField(default=0)
    """Lets the audit tell capacity that fell below use from use that rose above capacity."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "resource_class"], name="one_inventory_per_class")]


class ProviderTrait(models.Model):
    provider = models.ForeignKey(Provider, models.CASCADE, related_name="traits", db_index=False)
    name = models.CharField(max_length=255, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "name"], name="one_trait_per_provider")]


class Trait(models.Model):
    """A custom trait. The standard ones come from os-traits."""

    name = models.CharField(max_length=255, unique=True)
    created_at = models.DateTimeField(default=timezone.now)


class ResourceClass(models.Model):
    """A custom class. The standard ones come from os-resource-classes."""

    name = models.CharField(max_length=255, unique=True)
    created_at = models.DateTimeField(default=timezone.now)


class Aggregate(Named):
    number = models.BigIntegerField(null=True, unique=True)
    """Its id in the compute API. No later aggregate gets the same."""
    updated_at = models.DateTimeField(null=True)
    metadata = models.JSONField(default=dict)
    zone = models.CharField(max_length=255, null=True, db_index=True)
    """Its availability_zone metadata, stored so that lists can filter on it."""
    providers: "models.ManyToManyField[Provider, AggregateMember]" = models.ManyToManyField(
        Provider, through="AggregateMember", related_name="aggregates"
    )


class AggregateMember(models.Model):
    aggregate = models.ForeignKey(Aggregate, models.CASCADE, related_name="memberships", db_index=False)
    provider = models.ForeignKey(Provider, models.CASCADE, related_name="memberships")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["aggregate", "provider"], name="one_membership")]
