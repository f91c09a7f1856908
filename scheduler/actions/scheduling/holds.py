"""How a hold's row, its booking in the snapshot and its events are written, so that they never part."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from uuid import UUID

from scheduler import events
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.scheduling import preemptions
from scheduler.actions.scheduling.passes import Pass
from scheduler.actions.scheduling.placements import Decided
from scheduler.actions.workloads import statuses
from scheduler.db import rows
from scheduler.engine.calendar import NEVER
from scheduler.engine.records import Booking, Delta
from scheduler.models import Hold, Request, Status
from scheduler.queries.accounting import records


def store(tx: Write, changes: Mapping[str, Booking | None], outcomes: Sequence[Decided], now: datetime) -> None:
    """What a pass has decided. Call it once the pass's requests are stored."""
    if not changes:
        return
    victims = {str(outcome.unit[0].id): outcome.victims for outcome in outcomes if outcome.victims}
    requests = Request.objects.select_related("project").in_bulk([UUID(id) for id in changes])
    for id, booking in changes.items():
        if request := requests.get(UUID(id)):
            _set(tx, request, booking if request.status == Status.WAITING else None, chosen_again=id in victims)
            if id in victims and id in tx.snapshot.calendar.holds:
                preemptions.warn(tx, request, victims[id], now)


def end_those_not_waiting(tx: Write) -> None:
    """A hook: a hold ends with its request's wait, whichever action ended that."""
    holds = tx.snapshot.calendar.holds
    if holds and (changed := tx.changed_ids() & holds.keys()):
        for request in Request.objects.select_related("project").filter(id__in=changed).exclude(status=Status.WAITING):
            _set(tx, request, None)


def end_on(tx: Write, host_ids: set[str]) -> None:
    """For a failover that needs the room. The next pass holds room for these requests anew."""
    ids = [id for id, hold in tx.snapshot.calendar.holds.items() if any(slot.host in host_ids for slot in hold.slots)]
    for request in Request.objects.select_related("project").filter(id__in=ids):
        _set(tx, request, None)
    tx.retry_waiting()


def can_still_preempt(tx: Write, done: Pass, outcome: Decided) -> bool:
    """Whether the victims, and the hosts that they are on, are as the pass saw them."""
    then, now, booking = done.snapshot, tx.snapshot, done.hold_changes.get(str(outcome.unit[0].id))
    if then is None or booking is None or not preemptions.are_available(outcome.victims, done.now):
        return False
    for provider, amounts in (each for slot in booking.slots for each in slot.allocation.items()):
        slot, earlier = now.topology.slots.get(provider), then.topology.slots[provider]
        if slot is None or now.topology.at(slot) != then.topology.at(earlier):
            return False
        if any(now.free(name)[slot] < then.free(name)[earlier] for name in amounts):
            return False
    return True


def _set(tx: Write, request: Request, booking: Booking | None, *, chosen_again: bool = False) -> None:
    old = tx.snapshot.calendar.holds.get(str(request.id))
    if booking == old:
        return
    if booking:
        rows.upsert([_row(booking)], [field.name for field in Hold._meta.fields if not field.primary_key])
    else:
        Hold.objects.filter(request=request).delete()
    tx.change(Delta(bookings={str(request.id): booking}))
    if (
        old
        and old.hold
        and old.hold.preempting
        and (chosen_again or not (booking and booking.hold and booking.hold.preempting))
    ):
        preemptions.call_off(tx, request)
    before, after = _audited(tx, old), _audited(tx, booking)
    if before != after:
        tx.audit("request", request, before, after, "held room for" if booking else "ended the hold of")
    if request.status == Status.WAITING:
        statuses.announce(tx, request, events.REQUEST_HOLD)
        statuses.store(tx, [request], only=[])


def _row(booking: Booking) -> Hold:
    assert booking.hold
    return Hold(
        request_id=UUID(booking.id),
        name=booking.name,
        project_id=UUID(booking.hold.project),
        since=records.time_of(booking.hold.since),
        start=None if booking.active else records.time_of(booking.start),
        end=None if booking.end == NEVER else records.time_of(booking.end),
        start_is_known=booking.hold.start_is_known,
        preempting=booking.hold.preempting,
        slots=[asdict(slot) for slot in booking.slots],
    )


def _audited(tx: Write, booking: Booking | None) -> dict[str, object]:
    topology = tx.snapshot.topology
    hosts = {slot.host for slot in booking.slots} & topology.slots.keys() if booking else None
    return {"held_on": None if hosts is None else sorted(topology.provider(each).name for each in hosts)}
