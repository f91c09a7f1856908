"""Everything that an admin has to look at after a restore, a rollback or a jump of the clock."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.db.chunks import chunked
from scheduler.errors import NotFound
from scheduler.models import (
    Agent,
    Lease,
    Ledger,
    Move,
    Order,
    Plan,
    PlanStatus,
    Provider,
    Request,
    Status,
    VolumeStatus,
)
from scheduler.models.leases import LIVE
from scheduler.models.requests import PENDING, STARTING
from scheduler.queries import lookup
from scheduler.queries.accounting import reviews, snapshots
from scheduler.queries.fleet import unknown_guests
from scheduler.queries.moves import legs
from scheduler.queries.storage import volumes

MOST_LISTED = 500
"""Of each kind."""
CAN_BE_DROPPED = (Order.EXPIRY, Order.DELETE, Order.REBUILD, Order.POWER, Order.PLAN, Order.WIPE, Order.VOLUME)
_DUE = {Order.EXPIRY: "expires_at", Order.LEASE_END: "end"}
_EFFECTS = {
    Order.EXPIRY: "The request is deleted, with its disk.",
    Order.LEASE_END: "The lease ends, and its requests are deleted.",
    Order.DELETE: "The guest is deleted, with its disk.",
    Order.START: "The guest is built and started.",
    Order.REBUILD: "The guest is built anew, and loses its disk.",
    Order.MOVE: "The move is called off, and no copy of the guest is removed.",
    Order.PLAN: "The plan goes on moving guests.",
    Order.WIPE: "The machine is wiped.",
}
_EFFECTS_ON_VOLUMES = {
    VolumeStatus.ATTACHING: "The volume is attached.",
    VolumeStatus.DETACHING: "The volume is detached.",
    VolumeStatus.DELETING: "The volume is deleted, with its data.",
}


class HeldOrder(TypedDict):
    kind: str
    """expiry, lease_end, delete, start, rebuild, power, move, plan, wipe or volume."""
    id: UUID
    """Of the request, lease, move, plan, machine or volume."""
    name: str
    project: str | None
    host: str | None
    effect: str
    """What happens once it is let through."""
    due_at: datetime | None
    """For what the clock does. Any other order takes effect at once."""
    overdue: bool
    can_drop: bool


class MissingGuest(TypedDict):
    id: UUID
    name: str
    project: str
    host: str


class ReviewView(TypedDict):
    open: bool
    id: UUID | None
    cause: str | None
    """restore, rollback or clock."""
    reason: str | None
    opened_at: datetime | None
    unheard_hosts: list[str]
    """Their agents have not said yet what they run."""
    unknown_guests: list[unknown_guests.UnknownGuestView]
    """Up to 500. They are listed with no review open, too."""
    unknown_guest_count: int
    missing_guests: list[MissingGuest]
    """Up to 500 requests whose guest no host has reported. They become ERROR when the review is finished."""
    held: list[HeldOrder]
    """Up to 500 of each kind, the soonest first."""
    held_counts: dict[str, int]


def rows(ledger: Ledger, kind: Order) -> QuerySet[Any]:
    """What automation does on unmanaged hosts cannot be held back, so it is not among these."""
    requests = Request.objects.select_related("project", "host")
    by_agent = requests.filter(host__agent__isnull=False)
    ending = [Status.REQUESTED_DELETE, Status.DELETED]
    ordered: dict[Order, QuerySet[Any]] = {
        Order.EXPIRY: requests.exclude(expires_at=None, runs_until=None, preempt_at=None).exclude(status__in=ending),
        Order.LEASE_END: Lease.objects.select_related("project").filter(status__in=LIVE),
        Order.DELETE: by_agent.filter(status=Status.REQUESTED_DELETE),
        Order.START: by_agent.filter(status__in=STARTING, rebuild__isnull=True),
        Order.REBUILD: by_agent.filter(status=Status.DEPLOYING, rebuild__isnull=False),
        Order.POWER: by_agent.select_related("guest")
        .filter(guest__power_action__isnull=False)
        .exclude(status__in=[*ending, *PENDING]),
        Order.MOVE: Move.objects.select_related("request__project", "request__host").filter(legs.UNDER_WAY),
        Order.PLAN: Plan.objects.filter(status=PlanStatus.APPLYING),
        Order.WIPE: Provider.objects.filter(state=Provider.State.CLEANING),
        Order.VOLUME: volumes.rows().filter(
            Q(request=None) | Q(request__host__agent__isnull=False), status__in=volumes.MAY_BE_HELD
        ),
    }
    return ordered[kind].filter(reviews.held(ledger, kind)).order_by(_DUE.get(kind, "sequence"), "pk")


def find(ledger: Ledger, kind: str, reference: str) -> tuple[Order, Any]:
    if kind not in Order.values:
        raise NotFound(f"There is no kind of order '{kind}'. There are {', '.join(Order.values)}.")
    object_id = lookup.as_uuid(reference)
    if row := object_id and rows(ledger, Order(kind)).filter(pk=object_id).first():
        return Order(kind), row
    raise NotFound(f"No order of the kind {kind} is held for '{reference}'.")


def unheard_hosts(ledger: Ledger) -> QuerySet[Provider]:
    return Provider.objects.filter(agent__compared_revision__lt=ledger.doubted_revision).order_by("name")


@snapshots.one_state()
def review(actor: Actor) -> ReviewView:
    return review_of(actor, snapshots.head())


def review_of(actor: Actor, ledger: Ledger) -> ReviewView:
    unknown = (unknown_guests.visible(actor) & unknown_guests.for_review()).order_by(
        "host__name", "found_at", "guest_id"
    )
    found = reviews.of(ledger)
    of_ledger = found and found.orders_revision
    return ReviewView(
        open=bool(found),
        id=found.id if found else None,
        cause=found.cause if found else None,
        reason=found.reason if found else None,
        opened_at=found.opened_at if found else None,
        unheard_hosts=list(unheard_hosts(ledger).values_list("name", flat=True)) if of_ledger else [],
        unknown_guests=unknown_guests.describe(actor, list(unknown[:MOST_LISTED])),
        unknown_guest_count=unknown.count(),
        missing_guests=_missing(ledger, unknown) if of_ledger else [],
        held=[describe(kind, row) for kind in Order for row in rows(ledger, kind)[:MOST_LISTED]],
        held_counts={kind.value: count for kind in Order if (count := rows(ledger, kind).count())},
    )


def _missing(ledger: Ledger, unknown: QuerySet[Any]) -> list[MissingGuest]:
    compared = Agent.objects.filter(compared_revision=ledger.doubted_revision).values_list("host_id", "missing")
    hosts = {UUID(request_id): host_id for host_id, missing in compared for request_id in missing}
    started = Request.objects.filter(status__in=[Status.RUNNING, Status.STOPPED], move_id=None)
    nowhere = started.exclude(id__in=unknown.values("guest_id")).values_list(
        "id", "host_id", "name", "project__name", "host__name"
    )
    found = [
        MissingGuest(id=id, name=name, project=project, host=host)
        for some in chunked(hosts)
        for id, host_id, name, project, host in nowhere.filter(id__in=some)
        if hosts[id] == host_id
    ]
    return sorted(found, key=lambda each: (each["host"], each["name"]))[:MOST_LISTED]


def describe(kind: Order, row: Any) -> HeldOrder:
    owned = row.request if kind == Order.MOVE else row
    project, host = getattr(owned, "project", None), getattr(owned, "host", None)
    due_at = row.ends_at if kind == Order.EXPIRY else row.end if kind == Order.LEASE_END else None
    effect = _EFFECTS_ON_VOLUMES[row.status] if kind == Order.VOLUME else _EFFECTS.get(kind)
    return HeldOrder(
        kind=kind.value,
        id=row.id,
        name=row.name,
        project=project.name if project else None,
        host=host.name if host else None,
        effect=effect or f"The host is asked to {row.guest.power_action} the guest.",
        due_at=due_at,
        overdue=due_at is None or due_at <= timezone.now(),
        can_drop=kind in CAN_BE_DROPPED,
    )
