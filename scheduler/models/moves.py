import uuid

from django.db import models

from scheduler.models.fleet import Provider
from scheduler.models.requests import Request


class MoveStatus(models.TextChoices):
    MOVING = "MOVING"
    AWAITING_CONFIRM = "AWAITING_CONFIRM", "To confirm"
    CONFIRMED = "CONFIRMED"
    REVERTED = "REVERTED"
    FAILED = "FAILED"


OPEN = (MoveStatus.MOVING, MoveStatus.AWAITING_CONFIRM)


class Move(models.Model):
    """The request always has the host, size and claims of the end that its guest is at. The move holds the other."""

    class Kind(models.TextChoices):
        MIGRATE = "migrate"
        RESIZE = "resize"
        EVACUATE = "evacuate"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    sequence = models.BigIntegerField(unique=True)
    request = models.ForeignKey(Request, models.CASCADE, related_name="moves")
    kind = models.CharField(max_length=16, choices=Kind)
    owner = models.CharField(max_length=255)
    auto_confirm = models.BooleanField(default=False)
    by_agents = models.BooleanField()
    """Otherwise automation or an admin does the work, and says when it is done."""

    source = models.ForeignKey(Provider, models.SET_NULL, null=True, related_name="moves_out")
    destination = models.ForeignKey(Provider, models.SET_NULL, null=True, related_name="moves_in")
    before = models.JSONField()
    after = models.JSONField()
    """Each end: its `host` by name, its `allocation`, and the request's `size` fields there."""
    explanation = models.JSONField()
    counted = models.JSONField(default=dict)
    """What it has in its project's `use`, beside its request."""

    status = models.CharField(max_length=32, choices=MoveStatus, default=MoveStatus.MOVING, db_index=True)
    arrived = models.BooleanField(default=False)
    """Whether the request is at the destination."""
    leg = models.IntegerField(default=1)
    """1 is the way there. Each later one is a try at the way back."""
    handover = models.JSONField(null=True)
    heard = models.JSONField(default=list)
    """The reports taken so far, which tells a repeat from a late one."""
    failing = models.BooleanField(default=False)
    """It is going back because it failed, and not because someone asked."""
    reason = models.TextField(null=True)
    tenant_reason = models.TextField(null=True)
    created_at = models.DateTimeField()
    status_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["request"], condition=models.Q(status__in=OPEN), name="one_open_move")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def project_id(self) -> uuid.UUID:
        return self.request.project_id

    @property
    def name(self) -> str:
        return self.request.name

    @property
    def in_place(self) -> bool:
        return self.before["host"] == self.after["host"]

    @property
    def here_id(self) -> uuid.UUID | None:
        return self.destination_id if self.arrived else self.source_id

    @property
    def there_id(self) -> uuid.UUID | None:
        """The end that the request is not at. During a leg, that is where it is going."""
        return self.source_id if self.arrived else self.destination_id

    @property
    def here(self) -> dict:
        return self.after if self.arrived else self.before

    @property
    def there(self) -> dict:
        return self.before if self.arrived else self.after
