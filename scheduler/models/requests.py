from django.db import models
from django.utils import timezone

from scheduler.models.base import Named, where_set
from scheduler.models.catalog import Flavor, Group, Image, Project
from scheduler.models.fleet import Provider
from scheduler.models.leases import Lease


class Status(models.TextChoices):
    REQUESTED_NEW = "REQUESTED_NEW", "New"
    WAITING = "WAITING"
    SCHEDULED_DEPLOY = "SCHEDULED_DEPLOY", "Scheduled"
    DEPLOYING = "DEPLOYING"
    RUNNING = "RUNNING"
    STOPPED = "STOPPED"
    ERROR = "ERROR"
    REQUESTED_DELETE = "REQUESTED_DELETE", "Deleting"
    DELETED = "DELETED"


PENDING = (Status.REQUESTED_NEW, Status.WAITING)
STARTING = (Status.SCHEDULED_DEPLOY, Status.DEPLOYING)


class Request(Named):
    class Kind(models.TextChoices):
        VM = "vm", "VM"
        CONTAINER = "container"
        BAREMETAL = "baremetal", "Bare metal"

    name = models.CharField(max_length=255)
    sequence = models.BigIntegerField(unique=True)
    """The revision that created it, and so its place in the queue."""
    project = models.ForeignKey(Project, models.PROTECT, related_name="requests", db_index=False)
    owner = models.CharField(max_length=255)
    owner_id = models.UUIDField(null=True)
    by_admin = models.BooleanField(default=False)
    """Whether an admin chose its own specs."""
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.VM)

    # The flavor's amounts and specs are copied, so that editing a flavor changes no request.
    flavor = models.ForeignKey(Flavor, models.SET_NULL, null=True, related_name="requests", db_index=False)
    flavor_name = models.CharField(max_length=255, null=True)
    flavor_resources = models.JSONField(default=dict)
    flavor_specs = models.JSONField(default=dict)
    own_resources = models.JSONField(default=dict)
    extra_specs = models.JSONField(default=dict)
    resources = models.JSONField(default=dict)
    """The total per class from all of the above, which is what counts against quota."""

    zone = models.CharField(max_length=255, null=True)
    group = models.ForeignKey(Group, models.SET_NULL, null=True, related_name="requests", db_index=False)
    image = models.ForeignKey(Image, models.SET_NULL, null=True, related_name="requests", db_index=False)
    boot = models.JSONField(default=dict)
    """Any of ssh_keys and user_data, or of a container's image, command and environment."""
    lease = models.ForeignKey(Lease, models.SET_NULL, null=True, related_name="requests", db_index=False)
    candidate_hosts = models.JSONField(null=True)
    expires_at = models.DateTimeField(null=True)
    wait = models.BooleanField(default=True)
    batch = models.UUIDField(null=True)
    """Shared by the members of an atomic batch until they are placed."""
    shape = models.CharField(max_length=32, default="")
    """Equal for pending requests that fit the same hosts, so that one decision speaks for them all."""

    status = models.CharField(max_length=32, choices=Status, default=Status.REQUESTED_NEW)
    status_at = models.DateTimeField(default=timezone.now, db_index=True)
    host = models.ForeignKey(Provider, models.PROTECT, null=True, related_name="requests", db_index=False)
    """Set exactly while it holds a claim."""
    move_id = models.UUIDField(null=True)
    """Set exactly while a move of it is open."""
    scheduled_at = models.DateTimeField(null=True)
    attempt = models.IntegerField(default=1)
    failed_hosts = models.JSONField(default=list)
    last_report = models.CharField(max_length=48, default="")
    reason = models.TextField(null=True)
    tenant_reason = models.TextField(null=True)
    revision = models.BigIntegerField(default=0)
    """That of its latest event."""

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "name"], condition=~models.Q(status="DELETED"), name="one_live_name_per_project"
            )
        ]
        indexes = [
            *where_set("request", "flavor", "group", "image", "lease", "host", "expires_at"),
            models.Index(fields=["name"]),
            models.Index(fields=["status", "sequence"]),
            models.Index(fields=["status", "shape", "sequence"]),
            models.Index(fields=["project", "sequence"]),
            models.Index(fields=["scheduled_at", "created_at"]),
        ]


class Decision(models.Model):
    """The explanation of a request's latest decision; apart from it because lists never need it."""

    request = models.OneToOneField(Request, models.CASCADE, primary_key=True, related_name="decision")
    time = models.DateTimeField()
    explanation = models.JSONField()
