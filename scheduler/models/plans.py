import uuid

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models

from scheduler.models.moves import Move


class PlanStatus(models.TextChoices):
    PLANNING = "PLANNING"
    READY = "READY"
    BLOCKED = "BLOCKED"
    APPLYING = "APPLYING"
    PAUSED = "PAUSED"
    DONE = "DONE"
    INCOMPLETE = "INCOMPLETE"
    CANCELLED = "CANCELLED"
    FAILED = "FAILED"


PROPOSED = (PlanStatus.READY, PlanStatus.BLOCKED)
UNDER_WAY = (PlanStatus.APPLYING, PlanStatus.PAUSED)
ENDED = (PlanStatus.DONE, PlanStatus.INCOMPLETE, PlanStatus.CANCELLED, PlanStatus.FAILED)


class Plan(models.Model):
    """A list of moves. It holds no claim: each move is checked, and takes its room, when it starts."""

    class Kind(models.TextChoices):
        DRAIN = "drain"
        REBALANCE = "rebalance"
        MAKE_ROOM = "make_room"
        MAINTENANCE = "maintenance"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    sequence = models.BigIntegerField(unique=True)
    name = models.CharField(max_length=255)
    kind = models.CharField(max_length=16, choices=Kind)
    owner = models.CharField(max_length=255)
    question = models.JSONField()
    """What was asked, with each reference as an id."""
    status = models.CharField(max_length=16, choices=PlanStatus, default=PlanStatus.PLANNING, db_index=True)
    reason = models.TextField(null=True)
    blockers = models.JSONField(default=list)
    leases = models.JSONField(default=list)
    """What disabling a drain's hosts does to the leases on them."""
    gain = models.JSONField(null=True)
    seen = models.CharField(max_length=32, default="")
    """A digest of what a drain's hosts held when it was last planned."""

    max_concurrent = models.IntegerField(default=1)
    partial = models.BooleanField(default=False)
    disabled_hosts = models.JSONField(default=list)
    """Those that it disabled, and that cancelling enables again."""
    replans = models.IntegerField(default=0)
    idle_replans = models.IntegerField(default=0)
    """Plans in a row whose first move was refused."""
    created_at = models.DateTimeField()
    status_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class PlanStep(models.Model):
    """Names are copied, so that it still reads well once a request or host is gone."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="steps", db_index=False)
    position = models.IntegerField()
    request_id = models.UUIDField()
    name = models.CharField(max_length=255)
    project = models.CharField(max_length=255)
    source_id = models.UUIDField()
    source = models.CharField(max_length=255)
    destination_id = models.UUIDField()
    destination = models.CharField(max_length=255)
    together = models.UUIDField(null=True)
    """The affinity group whose steps start at once."""
    gain = models.FloatField(null=True)

    class Status(models.TextChoices):
        PENDING = "PENDING"
        MOVING = "MOVING"
        DONE = "DONE"
        FAILED = "FAILED"
        SKIPPED = "SKIPPED"

    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    reason = models.TextField(null=True)
    move = models.ForeignKey(Move, models.SET_NULL, null=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["plan", "position"], name="one_step_per_position")]
        indexes = [models.Index(fields=["status", "plan"])]


class Study(models.Model):
    """A question that a worker answers in the background."""

    class Kind(models.TextChoices):
        LOSSES = "losses"
        WHAT_IF = "what_if"
        PLAN = "plan"

    class Status(models.TextChoices):
        PENDING = "PENDING"
        RUNNING = "RUNNING"
        DONE = "DONE"
        FAILED = "FAILED"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    sequence = models.BigIntegerField(unique=True)
    name = models.CharField(max_length=255)
    kind = models.CharField(max_length=16, choices=Kind)
    owner = models.CharField(max_length=255)
    owner_id = models.UUIDField(null=True)
    question = models.JSONField(default=dict)
    plan = models.OneToOneField(Plan, models.CASCADE, null=True, related_name="study")
    """Set for one that works out a plan's steps. It is deleted once it has."""
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING, db_index=True)
    progress = models.FloatField(default=0)
    answer = models.JSONField(null=True, encoder=DjangoJSONEncoder)
    reason = models.TextField(null=True)
    run = models.UUIDField(null=True)
    """Names the attempt under way, whose state is in one worker's memory."""
    attempts = models.IntegerField(default=0)
    created_at = models.DateTimeField()
    status_at = models.DateTimeField()
    """While it runs, the worker's last sign of life."""

    def __str__(self) -> str:
        return self.name
