"""What tenants and admins do to leases. What time does is in `lease_clock`, and what faults do in `lease_repair`."""

import copy
from collections import Counter
from typing import Any

from scheduler import events
from scheduler.actions.accounting import claims, quotas, reviews, searches, write_limits
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.leases import availability, lease_admission, lease_clock, lease_records
from scheduler.actions.leases.lease_admission import LeaseChange, NewLease
from scheduler.actions.leases.lease_guard import LeaseNotes
from scheduler.actions.recovery import reserve_guard
from scheduler.actions.teams import approval_records, lifetimes
from scheduler.engine.rebooking import Rebooking, rebook
from scheduler.errors import Conflict
from scheduler.inputs import Amounts
from scheduler.models import Approval, Lease, Order
from scheduler.models.leases import NOT_OVER
from scheduler.queries.accounting import records
from scheduler.queries.accounting.quotas import refusal_of_lease
from scheduler.queries.accounting.reviews import is_held
from scheduler.queries.leases import leases
from scheduler.queries.teams import thresholds
from scheduler.queries.teams.thresholds import ApprovalNeeded

MAX_PER_PROJECT = 2000


def create(tx: Write, data: NewLease) -> Lease:
    lease = lease_admission.new(tx.actor, tx.snapshot, tx.now, data)
    tx.actor.require_member(lease.project_id)
    if leases.not_over(lease.project.leases.all()).count() >= MAX_PER_PROJECT:
        raise Conflict(f"A project may have at most {MAX_PER_PROJECT:,} leases at once.", code="too_many_leases")
    lease_admission.check_length(lease)
    with reserve_guard.keeping_room(tx):
        _admit(tx, lease, None)
    return lease


def update(tx: Write, lease: Lease, data: LeaseChange, *, approved: Amounts | None = None) -> Lease:
    """It may grow past the project's threshold as far as the `approved` amounts."""
    tx.actor.require_member(lease.project_id)
    if lease.status not in NOT_OVER or (
        lease.end <= tx.now and not (data.end and is_held(tx.ledger, Order.LEASE_END, lease))
    ):
        raise Conflict(f"Lease {lease.name} is over.", code="lease_ended")
    before, size, length = _audited(lease), lease_admission.size_of(lease), lease_admission.length(lease)
    lease_admission.apply(tx.actor, tx.snapshot, tx.now, lease, data)
    # One that is over a lowered quota may still shrink.
    if lease_admission.length(lease) > length:
        lease_admission.check_length(lease)
    if resized := [field for field, value in lease_admission.size_of(lease).items() if size[field] != value]:
        if lease.status == Lease.Status.ACTIVE:
            message = f"Lease {lease.name} has started, so only its name, end and count can change."
            raise Conflict(message, code="lease_started", field=resized[0])
        lease.slots = []
    if before != _audited(lease):
        with reserve_guard.keeping_room(tx):
            _admit(tx, lease, before, approved)
    return lease


def book_approved(tx: Write, lease: Lease, approved: Amounts) -> None:
    if lease.end <= tx.now:
        raise Conflict(f"Lease {lease.name} is over.", code="lease_ended")
    before = _audited(lease)
    lease.status, lease.reason, lease.start = Lease.Status.PENDING, None, max(lease.start, tx.now)
    lease_admission.check_length(lease)
    try:
        with reserve_guard.keeping_room(tx):
            _admit(tx, lease, before, approved)
    except ApprovalNeeded:
        message = f"The hosts that are free now are larger than those that lease {lease.name} was asked with."
        raise Conflict(f"{message} It must be asked again.", code="approval_outdated") from None


def delete(tx: Write, lease: Lease) -> None:
    """Cancels it and deletes its requests. The record stays readable."""
    tx.actor.require_member(lease.project_id)
    if lease.status in NOT_OVER:
        write_limits.count_requests(tx, leases.undeleted_requests(lease), f"Cancelling lease {lease.name}")
        lease_clock.close(tx, lease, Lease.Status.CANCELLED)


def _admit(tx: Write, lease: Lease, before: dict[str, Any] | None, approved: Amounts | None = None) -> None:
    if leases.not_over(lease.project.leases.all()).filter(name=lease.name).exclude(id=lease.id).exists():
        message = f"Project {lease.project.name} already has a lease named '{lease.name}'."
        raise Conflict(message, code="name_taken", field="name")
    snapshot, now = tx.snapshot, records.moment(tx.now)
    is_asked = lease.status == Lease.Status.PENDING_APPROVAL
    if is_asked:
        lease.status, lease.reason = Lease.Status.PENDING, None
    # More time for a lease above the threshold is more than was granted, too.
    is_within = before and before["start"] <= lease.start and lease.end <= before["end"]
    granted = Counter(lease.charge if is_within else {}) | Counter(approved)
    starting = lease.status == Lease.Status.PENDING and lease.start <= tx.now
    if starting and any(other.end <= now for other in snapshot.calendar.bookings.values()):
        # A lease is over and the worker has not ended it yet. It will, and then it starts this one.
        lease.start, starting = tx.now, False
    _refuse_early_if_over_quota(lease)
    slots, outcome = lease.slots, _find_room(tx, lease)
    lease_records.set_slots(lease, outcome.slots)
    lease.explanation = outcome.explanation or lease.explanation
    if lease.slots != slots:
        lease.charge = leases.totals(snapshot.topology, lease)
    if cause := thresholds.cause(lease.project, lease.charge, granted):
        if before and not is_asked:
            raise ApprovalNeeded.of(cause, lease.charge)
        _await_approval(tx, lease, before, cause)
        return
    if is_asked:
        approval_records.withdraw(tx, [lease.id], approval_records.MADE_SMALLER)
    if starting:
        lease.status = Lease.Status.ACTIVE
        tx.notes(LeaseNotes).to_recheck.add(str(lease.id))
    if before and before["end"] != lease.end:
        lease.warned = False
        reviews.note_fresh(tx, Order.LEASE_END, lease.id)
        claims.set_end(tx, lease.consumers.all(), lease.end)
    if lease.degraded:
        tx.notes(LeaseNotes).to_recheck.add(str(lease.id))
    lease_records.store(tx, lease, events.LEASE_UPDATED if before else events.LEASE_CREATED)
    quotas.check(tx)
    tx.audit("lease", lease, before, _audited(lease))
    if before:
        lifetimes.follow_lease_start(tx, lease, before["start"])
    tx.queued_work = True


def _await_approval(tx: Write, lease: Lease, before: dict[str, Any] | None, cause: str) -> None:
    """The room that was found for it is not kept."""
    if refusal := refusal_of_lease(lease.project, lease):
        raise refusal
    asked = Approval(name=lease.name, project=lease.project, subject_id=lease.id, amounts=lease.charge, cause=cause)
    asked.kind = Approval.Kind.LEASE
    lease.status, lease.reason, lease.slots, lease.charge = Lease.Status.PENDING_APPROVAL, cause, [], {}
    lease_records.store(tx, lease, events.LEASE_UPDATED if before else events.LEASE_CREATED)
    tx.audit("lease", lease, before, _audited(lease))
    approval_records.open_all(tx, [asked])


def _find_room(tx: Write, lease: Lease) -> Rebooking:
    snapshot, now = tx.snapshot.fork(), records.moment(tx.now)
    wanted, demand = records.booking(lease), leases.demand(lease)

    def find(earlier: Rebooking | None) -> Rebooking:
        outcome = rebook(snapshot, wanted, demand, lease.count, now, earlier)
        if not outcome.grants(lease.count):
            raise availability.refusal(tx.actor, snapshot, lease, outcome, now)
        return outcome

    return searches.search((demand, wanted.whole), find)


def _refuse_early_if_over_quota(lease: Lease) -> None:
    """Before the search, which may be long. What whole hosts will count as is known only after it."""
    least = copy.copy(lease)
    least.charge = leases.least_totals(lease)
    if refusal := refusal_of_lease(lease.project, least):
        raise refusal


def _audited(lease: Lease) -> dict[str, Any]:
    window = {"start": lease.start, "end": lease.end, "count": lease.count}
    return {"name": lease.name, "project": lease.project.name, **window, **lease_admission.size_of(lease)}
