from django.db import models

from scheduler.models.base import Named
from scheduler.models.catalog import Flavor, Image


class Sized(Named):
    """What one instance asks for: a request, or each instance of a lease."""

    class Kind(models.TextChoices):
        VM = "vm", "VM"
        CONTAINER = "container"
        BAREMETAL = "baremetal", "Bare metal"

    kind = models.CharField(max_length=16, choices=Kind, default=Kind.VM)
    by_admin = models.BooleanField(default=False)
    """Whether an admin chose its own specs."""

    # The flavor's amounts and specs are copied, so that editing a flavor changes nothing that was asked for.
    flavor = models.ForeignKey(Flavor, models.SET_NULL, null=True, related_name="%(class)ss", db_index=False)
    flavor_name = models.CharField(max_length=255, null=True)
    flavor_resources = models.JSONField(default=dict)
    flavor_specs = models.JSONField(default=dict)
    own_resources = models.JSONField(default=dict)
    extra_specs = models.JSONField(default=dict)
    resources = models.JSONField(default=dict)
    """The total per class from all of the above, which is what counts against quota."""
    implied_specs = models.JSONField(default=dict)
    """What its image's properties and its PCI aliases stood for when it was sized."""
    literal_specs = models.BooleanField(default=False)
    """It was sized without Nova's translations, such as of hw:cpu_policy into PCPU, and keeps that size."""

    zone = models.CharField(max_length=255, null=True)
    image = models.ForeignKey(Image, models.SET_NULL, null=True, related_name="%(class)ss", db_index=False)

    class Meta:
        abstract = True

    def copy_size_from(self, other: "Sized") -> None:
        for name in _SIZE_FIELDS:
            setattr(self, name, getattr(other, name))


_SIZE_FIELDS = {field.name for field in Sized._meta.fields} - {field.name for field in Named._meta.fields}
