"""What the owner of a request can learn about its guest, and do to it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, get_args
from uuid import UUID

from typing_extensions import TypedDict

from scheduler import redaction
from scheduler.actors import SERVICE, Actor
from scheduler.agent.protocol import PowerAction
from scheduler.db.chunks import chunked
from scheduler.errors import Forbidden
from scheduler.models import ConsoleLog, Guest, MoveStatus, Order, Provider, Request, Status, UnknownGuest
from scheduler.queries.accounting import held_orders, snapshots
from scheduler.queries.fleet import abilities, unknown_guests
from scheduler.queries.networks import interfaces
from scheduler.queries.workloads import consoles
from scheduler.redaction import Private, redacted

POWER_ACTIONS: tuple[PowerAction, ...] = get_args(PowerAction)
WAITS_FOR_REVIEW = "The ledger was restored after this was ordered, so its host waits until an admin has reviewed it."
POWERED = (Status.RUNNING, Status.STOPPED)
UNTIL_REPORTED = "It keeps its room and quota until an admin, or the tool that runs the host, says that it is gone."


class GuestView(TypedDict):
    address: str | None
    power_action: str | None
    """What the host has been asked to do, until it has done it."""
    power_error: Private[str]
    """Why the last action failed."""
    restart_at: datetime | None
    """When an `ha` guest that has crashed is started again. A stop calls that off."""
    restarts: int
    """How often in a row it has been started after a crash."""
    refused: dict[str, str]
    """Power action → why it cannot be asked for now."""


class ConsoleView(TypedDict):
    text: str
    updated_at: datetime | None
    socket: str
    """The path of the interactive console's websocket."""
    socket_refused: str | None
    """Why the caller cannot open that now."""


def may_read_secrets(actor: Actor, request: Request) -> bool:
    """User data, environments and consoles often hold passwords, so readers and operators do not get them."""
    return actor.role == SERVICE or actor.is_member(request.project_id)


def secret(actor: Actor, request: Request, field: str, default: Any) -> Any:
    return request.boot.get(field, default) if may_read_secrets(actor, request) else None


def pending_action(request: Request, guest: Guest | None) -> str | None:
    return guest.power_action if guest and request.status in POWERED else None


def is_on_a_down_host(request: Request) -> bool:
    return request.host is not None and request.host.state == Provider.State.DOWN


def notice(request: Request) -> str | None:
    """In words that name no host."""
    deleting = request.status == Status.REQUESTED_DELETE
    if is_on_a_down_host(request):
        if deleting:
            return "Its host is down. It keeps its room and quota until the host returns, or an admin frees the claim."
        return "Its host is down, so this is only the last status that it reported. The guest may not be running."
    if deleting and request.host and request.host.state == Provider.State.UNMANAGED:
        return f"Its host has no agent, so Moorage cannot remove the guest. {UNTIL_REPORTED}"
    return None


def doubts(requests: Sequence[Request]) -> dict[UUID, str]:
    """Notices for those whose hosts are kept from acting, after a restore."""
    ids = [request.id for request in requests if request.host and request.host.state == Provider.State.UP]
    if not ids:
        return {}
    head, found = snapshots.head(), dict[UUID, str]()
    for some in chunked(ids):
        for kind in (Order.DELETE, Order.START, Order.REBUILD) if head.review else ():
            waiting = held_orders.rows(head, kind).filter(id__in=some).values_list("id", flat=True)
            found |= dict.fromkeys(waiting, WAITS_FOR_REVIEW)
        copies = UnknownGuest.objects.filter(guest_id__in=some).values_list("guest_id", flat=True)
        found |= dict.fromkeys(copies, unknown_guests.HAS_COPY)
    return found


def why_no_power(request: Request, action: str) -> str | None:
    host = request.host
    if host is None or request.status not in POWERED:
        return f"{request.name} is {request.status}, so it has no guest to {action}."
    if (request.status == Status.STOPPED) != (action == "start"):
        return f"{request.name} is {'already ' * (action != 'reboot')}{request.status.lower()}."
    if request.move_id and request.moves.filter(status=MoveStatus.MOVING).exists():
        return f"{request.name} is moving."
    if host.state == Provider.State.UNMANAGED:
        return "The host has no agent, so Moorage cannot reach the guest."
    if abilities.is_inherited(request):
        return "The guest was started before its host had an agent, and an agent touches only its own."
    return abilities.why_not(host, request.kind, action)


def address(given: list[interfaces.InterfaceView] | None, reported: Guest | None) -> str | None:
    return given[0]["address"] if given else reported.address if reported else None


@redacted
def describe(actor: Actor, request: Request) -> GuestView:
    guest = Guest.objects.filter(request=request).first() or Guest()
    restart_at = guest.restart_at if request.ha and request.status == Status.STOPPED else None
    asked = [action for action in POWER_ACTIONS if not (action == "stop" and restart_at)]
    return GuestView(
        address=address(interfaces.describe([request]).get(request.id), guest) if request.host_id else None,
        power_action=pending_action(request, guest),
        power_error=redaction.reason(guest.power_error, "The host could not do the last action."),
        restart_at=restart_at,
        restarts=guest.restarts,
        refused={action: reason for action in asked if (reason := why_no_power(request, action))},
    )


def console(actor: Actor, request: Request) -> ConsoleView:
    if not may_read_secrets(actor, request):
        raise Forbidden("Only a member of the project may read the console log.")
    log = ConsoleLog.objects.filter(request=request).first()
    return ConsoleView(
        text=log.text if log else "",
        updated_at=log.updated_at if log else None,
        socket=consoles.socket_path(request),
        socket_refused=consoles.why_not(actor, request),
    )
