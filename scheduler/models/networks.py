from django.db import models

from scheduler.models.base import Named, Plain
from scheduler.models.catalog import Project
from scheduler.models.fleet import Aggregate


class Network(Named):
    class Kind(models.TextChoices):
        BRIDGE = "bridge"
        OVERLAY = "overlay"

    name = models.CharField(max_length=255)
    kind = models.CharField(max_length=16, choices=Kind)
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="networks")
    """None for one that every project may use."""
    aggregate = models.ForeignKey(Aggregate, models.PROTECT, null=True, related_name="networks")
    bridge = models.CharField(max_length=15, null=True)
    vni = models.IntegerField(null=True, unique=True)
    cidr = models.CharField(max_length=64)
    gateway = models.CharField(max_length=64, null=True)
    dns = models.JSONField(default=list)
    excluded = models.JSONField(default=list)
    mtu = models.IntegerField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="one_network_name_per_project"),
            models.UniqueConstraint(fields=["name"], condition=models.Q(project=None), name="one_shared_network_name"),
        ]


class Interface(Plain):
    """An address that is given. It exists from its request's placement until the guest is gone."""

    holder_id = models.UUIDField()
    """That of a request, or of an unknown guest's row."""
    position = models.IntegerField()
    network = models.ForeignKey(Network, models.PROTECT, related_name="interfaces", db_index=False)
    address = models.CharField(max_length=64)
    mac = models.CharField(max_length=17, unique=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["network", "address"], name="one_holder_per_address"),
            models.UniqueConstraint(fields=["holder_id", "position"], name="one_interface_per_position"),
        ]
