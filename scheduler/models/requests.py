from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict
from uuid import UUID

from django.db import models
from django.utils import timezone

from scheduler import request_options
from scheduler.models.base import where_set
from scheduler.models.catalog import Group, Project
from scheduler.models.fleet import Provider
from scheduler.models.leases import Lease
from scheduler.models.references import AnyModel, with_quick_references
from scheduler.models.sized import Sized


class Status(models.TextChoices):
    PENDING_APPROVAL = "PENDING_APPROVAL"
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
"""In the queue."""
TO_BE_PLACED = (Status.PENDING_APPROVAL, *PENDING)
STARTING = (Status.SCHEDULED_DEPLOY, Status.DEPLOYING)


PREEMPTIBLE = models.Q(preemptible=True, host__isnull=False)

if TYPE_CHECKING:
    _OptionTypes = request_options.RequestOptions
else:
    _OptionTypes = object


class Rebuild(TypedDict):
    """What a request had before its rebuild, and gets back if that is called off."""

    status: str
    image_id: str | None
    boot: dict[str, Any]


def ending_by(time: datetime) -> models.Q:
    """Requests whose `ends_at` is no later."""
    return models.Q(expires_at__lte=time) | models.Q(runs_until__lte=time) | models.Q(preempt_at__lte=time)


def _with_option_columns(model: type[AnyModel]) -> type[AnyModel]:
    kinds: dict[type, Any] = {bool: models.BooleanField, int: models.IntegerField, list: models.JSONField}
    kinds[str] = partial(models.CharField, max_length=255)
    for option in request_options.ALL:
        default = list if option.kind is list else option.default
        kinds[option.kind](default=default, null=option.default is None).contribute_to_class(model, option.name)
    return model


@with_quick_references
@_with_option_columns
class Request(Sized, _OptionTypes):
    name = models.CharField(max_length=255)
    sequence = models.BigIntegerField(unique=True)
    """The revision that created it, and so its place in the queue."""
    project = models.ForeignKey(Project, models.PROTECT, related_name="requests", db_index=False)
    owner = models.CharField(max_length=255)
    owner_id = models.UUIDField(null=True)

    group = models.ForeignKey(Group, models.SET_NULL, null=True, related_name="requests", db_index=False)
    boot = models.JSONField(default=dict)
    """Any of ssh_keys and user_data, or of a container's image, command and environment."""
    metadata = models.JSONField(default=dict)
    compute_labels = models.JSONField(default=dict)
    """What only the compute API shows, such as the reason for a lock."""
    lease = models.ForeignKey(Lease, models.SET_NULL, null=True, related_name="requests", db_index=False)
    networks = models.JSONField(null=True)
    """For each interface, its network's id and kind, and any `address` and `min_kbps` that it asks for."""
    candidate_hosts = models.JSONField(null=True)
    root_pool = models.ForeignKey(Provider, models.SET_NULL, null=True, related_name="+", db_index=False)
    volume_pools = models.JSONField(default=list)
    """The ids of its volumes' pools, so that a decision need not read the volumes."""
    wanted_volumes: list[Any] | None = None
    """Between admission and storing: the volumes that it is to have, if they were named."""
    expires_at = models.DateTimeField(null=True)
    warn_at = models.DateTimeField(null=True)
    """When its owner is next told of `expires_at`."""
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
    off_leased_hosts = models.BooleanField(default=False)
    """It was moved off the whole hosts that its lease still holds, so it counts against quota beside them."""
    counted = models.JSONField(default=dict)
    """What it has in its project's `use`."""
    scheduled_at = models.DateTimeField(null=True)
    runs_until = models.DateTimeField(null=True)
    """While it is placed, when its `max_runtime` is up."""
    queued_at = models.DateTimeField(null=True)
    """Set if it was approved, or took over the place in the queue of a request that was preempted."""
    preempted_for = models.UUIDField(null=True)
    """The request that is to get its room."""
    preempt_at = models.DateTimeField(null=True)
    exited_at = models.DateTimeField(null=True)
    """When its host reported that the guest had ended by itself. None again once it runs."""
    exit_code = models.IntegerField(null=True)
    rebuild = models.JSONField(null=True)
    """A `Rebuild`, exactly while it is DEPLOYING in place of a guest that it had."""
    adopted = models.BooleanField(default=False)
    """Moorage did not make its guest."""
    delete_disks = models.BooleanField(default=False)
    """An admin has asked that the adopted guest's own disks be deleted with it."""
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
            *where_set("request", "runs_until", "preempted_for", "preempt_at", "root_pool", "warn_at"),
            models.Index(fields=["priority"], name="request_preemptible", condition=PREEMPTIBLE),
            models.Index(fields=["host"], name="request_ha", condition=models.Q(ha=True, host__isnull=False)),
            models.Index(fields=["name"]),
            models.Index(fields=["status", "sequence"]),
            models.Index(fields=["status", "shape", "sequence"]),
            models.Index(fields=["project", "sequence"]),
            models.Index(fields=["scheduled_at", "created_at"]),
        ]

    @property
    def unit_id(self) -> UUID:
        """Names what waits as one: its atomic batch, or itself."""
        return self.batch or self.id

    @property
    def ends_at(self) -> datetime | None:
        """When it means to let go of what it holds."""
        return min(filter(None, (self.expires_at, self.runs_until, self.preempt_at)), default=None)


class Decision(models.Model):
    """The explanation of a request's latest decision; apart from it because lists never need it."""

    request = models.OneToOneField(Request, models.CASCADE, primary_key=True, related_name="decision")
    time = models.DateTimeField()
    explanation = models.JSONField()
