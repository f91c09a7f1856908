"""The guests that hosts have, and that the ledger does not have there."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.agent.protocol import Foreign, Holding
from scheduler.engine import units
from scheduler.errors import NotFound
from scheduler.models import Agent, Provider, Request, Status, UnknownGuest
from scheduler.queries import lookup
from scheduler.queries.accounting import snapshots

HAS_COPY = "A host has a copy of the guest that the ledger does not know. An admin must re-attach or remove that first."


class UnknownGuestView(TypedDict):
    id: UUID
    """The id of its request, or of the one that adopting it makes."""
    name: str
    host: str
    host_id: UUID
    kind: str | None
    state: str | None
    """`running`, `stopped` or `incomplete`. Null if its agent has not said."""
    attempt: int
    resources: dict[str, int]
    """Empty if neither its agent nor the ledger knows its size. No room is held for it then."""
    project: str | None
    request: str | None
    """The request that adopting it re-attaches. If null, adopting it makes one."""
    request_host: str | None
    """Where the ledger has that request."""
    reason: str
    removing: bool
    found_at: datetime
    held: dict[str, int]
    """The room that is held for it."""
    foreign: bool
    """No agent made it, or has taken it over. The fields below are about such guests."""
    left_alone: bool
    disks: list[str]
    """Its disks or volumes, as its host names them."""
    estimated: list[str]
    """The classes in which it has no limit. Those amounts are guesses, and adopting it may set others."""
    notes: list[str]
    obstacle: str | None
    """Why it cannot be adopted."""


def visible(actor: Actor) -> QuerySet[UnknownGuest]:
    actor.require_fleet_view()
    return UnknownGuest.objects.select_related("host")


def for_review() -> QuerySet[UnknownGuest]:
    """A foreign guest matters to a restore only if it may be a copy of a request's."""
    live = Request.objects.filter(id=OuterRef("guest_id")).exclude(status=Status.DELETED)
    return UnknownGuest.objects.filter(Q(foreign=False) | Exists(live))


def is_on_offer(guest: UnknownGuestView) -> bool:
    return guest["foreign"] and not (guest["left_alone"] or guest["obstacle"] or guest["removing"])


def on_offer(actor: Actor, host: Provider) -> list[UnknownGuestView]:
    """The host's foreign guests that adopting several takes by default."""
    guests = describe(actor, list(visible(actor).filter(host=host, foreign=True)))
    return sorted(filter(is_on_offer, guests), key=lambda guest: (guest["name"], guest["id"]))


def obstacle(row: UnknownGuest, request: Request | None) -> str | None:
    """Why it cannot be adopted. `request` is the live one with its id."""
    if row.foreign and request:
        return f"The request {request.name} has the same id, and is not on this host."
    is_presumed = "state" not in row.report and row.host.state == Provider.State.DOWN
    if is_presumed and request and request.host and request.host.state == Provider.State.UP:
        return f"{row.host.name} is down and has not reported this copy. Wait until it is back, or remove the copy."
    return (holding_of(row).foreign or Foreign()).obstacle or None


def find(actor: Actor, host: Provider, reference: str) -> UnknownGuest:
    guest_id = lookup.as_uuid(reference)
    if row := guest_id and visible(actor).filter(host=host, guest_id=guest_id).first():
        return row
    raise NotFound(f"{host.name} has no unknown guest with the id '{reference}'.")


def holding_of(row: UnknownGuest) -> Holding:
    return Holding.model_validate(row.report)


def is_being_removed(row: UnknownGuest, doubted_revision: int) -> bool:
    return row.removal_revision > doubted_revision


def has_copy(request: Request) -> bool:
    return UnknownGuest.objects.filter(guest_id=request.id).exists()


def _only_copies() -> QuerySet[UnknownGuest]:
    """Those whose request is live, and for which there is no other copy to choose."""
    whole = UnknownGuest.objects.filter(Q(report__state__in=["running", "stopped"]) | ~Q(report__has_key="state"))
    others = whole.filter(guest_id=OuterRef("guest_id")).exclude(id=OuterRef("id"))
    live = Request.objects.filter(id=OuterRef("guest_id")).exclude(status__in=[Status.REQUESTED_DELETE, Status.DELETED])
    kept = whole.filter(Exists(live), foreign=False, removal_revision__lte=snapshots.head().doubted_revision).exclude(
        Exists(others)
    )
    return kept.select_related("host").order_by("found_at", "guest_id")


def sure_copies(doubted_revision: int) -> list[UnknownGuest]:
    """Less any of which the request's own host may have a copy too, since that takes a choice."""
    rows = list(_only_copies())
    requests = Request.objects.only("host_id", "status").in_bulk([row.guest_id for row in rows])
    homes = Agent.objects.only("compared_revision", "missing").in_bulk({each.host_id for each in requests.values()})

    def is_sure(row: UnknownGuest) -> bool:
        if (request := requests.get(row.guest_id)) is None:
            return False
        home = homes.get(request.host_id) if request.host_id != row.host_id else None
        return home is None or has_none(home, request, doubted_revision)

    return list(filter(is_sure, rows))


def has_none(agent: Agent, request: Request, doubted_revision: int) -> bool:
    """By the host's first report since the restore. No guest is started there while it has a copy elsewhere."""
    if agent.compared_revision != doubted_revision:
        return False
    return str(request.id) in agent.missing or request.status == Status.SCHEDULED_DEPLOY


def describe(actor: Actor, rows: Sequence[UnknownGuest]) -> list[UnknownGuestView]:
    live = Request.objects.exclude(status=Status.DELETED).select_related("project", "host")
    requests, doubted_revision = live.in_bulk([row.guest_id for row in rows]), snapshots.head().doubted_revision

    def view(row: UnknownGuest) -> UnknownGuestView:
        holding, request = holding_of(row), requests.get(row.guest_id)
        details = holding.foreign or Foreign()
        return UnknownGuestView(
            id=row.guest_id,
            name=request.name if request else row.name,
            host=row.host.name,
            host_id=row.host_id,
            kind=holding.kind,
            state=holding.state,
            attempt=holding.attempt,
            resources=holding.resources,
            project=request.project.name if request else holding.project,
            request=request.name if request else None,
            request_host=request.host.name if request and request.host else None,
            reason=_reason(row, request),
            removing=is_being_removed(row, doubted_revision),
            found_at=row.found_at,
            held=row.held,
            foreign=row.foreign,
            left_alone=row.left_alone,
            disks=details.disks,
            estimated=details.estimated,
            notes=[*_guesses(details), *details.notes],
            obstacle=obstacle(row, request),
        )

    return [view(row) for row in rows]


def _guesses(details: Foreign) -> list[str]:
    nouns = " or ".join(map(units.noun, details.estimated))
    return [f"It has no limit on {nouns}, so its size is a guess. Adopting it sets no limit."] if nouns else []


def _reason(row: UnknownGuest, request: Request | None) -> str:
    if request is None:
        return "Moorage did not make it." if row.foreign else "The ledger has no request for it."
    if request.host is None:
        return "The ledger has its request on no host."
    if request.host_id != row.host_id:
        return f"The ledger has its request on {request.host.name}."
    return "The ledger has its request here, but with another size or an earlier attempt."
