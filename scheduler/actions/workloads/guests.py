"""Power actions, and what a host reports of a guest beside its status."""

import secrets

from django.db import IntegrityError
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import reviews, shared_commits
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import agents
from scheduler.actions.workloads import statuses
from scheduler.actors import Actor
from scheduler.agent.protocol import GuestReport, PowerAction
from scheduler.db import rows
from scheduler.errors import Conflict
from scheduler.inputs import Input
from scheduler.models import ConsoleLog, Guest, Order, Request, Status
from scheduler.queries import lookup
from scheduler.queries.accounting.reviews import is_held
from scheduler.queries.fleet import unknown_guests
from scheduler.queries.workloads import guests


class PowerChange(Input):
    action: PowerAction


def switch_power(tx: Write, request: Request, data: PowerChange) -> Request:
    """Asks the host. The status changes when the host has done it. A stopped guest keeps its claim."""
    tx.actor.require_member(request.project_id)
    if data.action == "stop" and _call_off_restart(tx, request):
        return request
    if reason := guests.why_no_power(request, data.action):
        raise Conflict(reason, code="power_refused", field="action")
    if data.action != "stop" and unknown_guests.has_copy(request):
        raise Conflict(unknown_guests.HAS_COPY, code="power_refused", field="action")
    guest, _ = Guest.objects.get_or_create(request=request)
    if is_held(tx.ledger, Order.POWER, request):
        guest.power_action = None
    if guest.power_action == data.action:
        return request
    if guest.power_action:
        raise Conflict(
            f"{request.name} is still waiting to {guest.power_action}.", code="power_pending", field="action"
        )
    guest.power_action, guest.power_error = data.action, None
    # A host skips the serial that it did last, and a restored ledger has forgotten which that was.
    guest.power_serial = secrets.randbelow(2**31) if tx.ledger.doubted_revision else guest.power_serial + 1
    reviews.note_fresh(tx, Order.POWER, request.id)
    tx.audit("request", request, {"power": None}, {"power": data.action}, "switched power of")
    _store(tx, request, guest, events.REQUEST_POWER)
    return request


def _call_off_restart(tx: Write, request: Request) -> bool:
    """For a crashed `ha` guest that is waiting to be started again."""
    guest = Guest.objects.filter(request=request, power_action=None).exclude(restart_at=None).first()
    if guest is None or request.status != Status.STOPPED:
        return False
    tx.audit("request", request, {"restart_at": guest.restart_at}, {"restart_at": None}, "called off the restart of")
    guest.restart_at = None
    _store(tx, request, guest, events.REQUEST_GUEST)
    return True


def drop_power_action(tx: Write, request: Request) -> None:
    request.guest.power_action = None
    _store(tx, request, request.guest, events.REQUEST_GUEST)


def report(actor: Actor, reference: str, data: GuestReport) -> None:
    """Console output alone is no change of state, so it takes no lock and makes no event."""
    request = _reported_on(actor, reference, data)
    if data.console is not None:
        log = ConsoleLog(request=request, text=data.console, updated_at=timezone.now())
        try:
            rows.upsert([log], ["text", "updated_at"])
        except IntegrityError:
            raise Conflict("The request has just left the ledger.", code="stale_report") from None
    if _take(request, data):
        shared_commits.write(actor, lambda tx: _store_report(tx, reference, data))


def _store_report(tx: Write, reference: str, data: GuestReport) -> None:
    request = _reported_on(tx.actor, reference, data)
    if guest := _take(request, data):
        _store(tx, request, guest, events.REQUEST_GUEST)


def _reported_on(actor: Actor, reference: str, data: GuestReport) -> Request:
    here = Request.objects.filter(host_id=agents.own_host_id(actor), attempt=data.attempt)
    request_id = lookup.as_uuid(reference)
    request = here.select_related("project").filter(id=request_id).first() if request_id else None
    if request is None:
        raise Conflict("This attempt of the request is not on this host.", code="stale_report")
    return request


def _take(request: Request, data: GuestReport) -> Guest | None:
    """The guest as the report leaves it, unsaved, or None if that is no change."""
    guest = Guest.objects.filter(request=request).first() or Guest(request=request)
    before = guest.address, guest.power_action
    if "address" in data.model_fields_set:
        guest.address = str(data.address)[:64] if data.address else None
    if data.power_done == guest.power_serial:
        guest.power_action, guest.power_error = None, data.power_error or None
    return guest if (guest.address, guest.power_action) != before else None


def _store(tx: Write, request: Request, guest: Guest, event: events.EventType[events.RequestData]) -> None:
    guest.save()
    statuses.announce(tx, request, event)
    statuses.store(tx, [request])
