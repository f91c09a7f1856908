"""How a lease's row, its booking in the snapshot and its events are written, so that they never part."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, timedelta

from django.conf import settings

from scheduler import events
from scheduler.actions.accounting import quotas
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.usage import intervals
from scheduler.engine.records import Delta, Slot
from scheduler.models import Lease
from scheduler.models.leases import LIVE
from scheduler.queries.accounting import records
from scheduler.queries.leases import leases


def set_slots(lease: Lease, slots: Sequence[Slot]) -> None:
    # Short slots go last, so that they get only the room that the others leave.
    lease.slots = [asdict(slot) for slot in sorted(slots, key=lambda slot: slot.short)]
    lease.degraded = any(slot.short for slot in slots)
    if not lease.degraded:
        lease.reason = None


def book(tx: Write, lease: Lease) -> None:
    booking = records.booking(lease) if lease.status in LIVE else None
    if booking != tx.snapshot.calendar.bookings.get(str(lease.id)):
        tx.change(Delta(bookings={str(lease.id): booking}))


def store(tx: Write, lease: Lease, event: events.EventType[events.LeaseData]) -> None:
    data = events.LeaseData(
        id=lease.id,
        name=lease.name,
        project=lease.project.name,
        status=str(lease.status),
        start=lease.start,
        end=lease.end,
        degraded=lease.degraded,
        reason=leases.reason(lease),
    )
    lease.revision = tx.emit(event, data, project_id=lease.project_id)
    if lease._state.adding:
        lease.sequence = lease.revision
    lease.due_at = _due_at(lease)
    lease.save()
    quotas.count_again(tx, lease.project_id)
    intervals.note_lease(tx, lease.id)
    book(tx, lease)


def warning_time(lease: Lease) -> datetime:
    return lease.end - timedelta(seconds=settings.LEASE_WARNING_SECONDS)


def _due_at(lease: Lease) -> datetime | None:
    if lease.status == Lease.Status.PENDING_APPROVAL:
        return lease.end
    if lease.status == Lease.Status.PENDING:
        return lease.start
    if lease.status == Lease.Status.ACTIVE:
        return lease.end if lease.warned else warning_time(lease)
    return None
