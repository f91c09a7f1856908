"""A victim is warned, and stopped when its grace is over. Its claim stays until its host reports it gone."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings

from scheduler import events, redaction
from scheduler.actions.accounting import claims
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.leases.lease_guard import LeaseNotes
from scheduler.actions.workloads import statuses
from scheduler.engine import guarantees
from scheduler.engine.queue.preemption import Candidate
from scheduler.engine.records import GUESTS, Delta
from scheduler.models import Consumer, Request, Status
from scheduler.queries.accounting import records
from scheduler.queries.moves import movability
from scheduler.queries.scheduling import preemptible


def are_available(victims: Sequence[Candidate], now: datetime) -> bool:
    ids = [victim.id for victim in victims]
    found = (preemptible.may_be_stopped() | preemptible.leaving(now)).filter(id__in=ids).values_list("id", "host_id")
    return {(str(id), str(host_id)) for id, host_id in found} == {(victim.id, victim.host) for victim in victims}


def warn(tx: Write, newcomer: Request, victims: Sequence[Candidate], now: datetime) -> None:
    stop_at = now + timedelta(seconds=settings.PREEMPTION_GRACE_SECONDS)
    rows = list(Request.objects.select_related("project").filter(id__in=[victim.id for victim in victims]))
    for victim in rows:
        victim.preempted_for = newcomer.id
        if victim.status != Status.REQUESTED_DELETE:
            victim.preempt_at = stop_at
            said = "It is being preempted for a request of higher priority"
            reason = redaction.reason(f"{said}: {newcomer.project.name}/{newcomer.name}.", f"{said}.")
            data = events.PreemptionData(**statuses.data_of(tx, victim) | {"reason": reason}, preempt_at=stop_at)
            audience = {"project_id": victim.project_id, "host_id": victim.host_id}
            victim.revision = tx.emit(events.REQUEST_PREEMPTING, data, **audience)
            tx.audit(
                "request", victim, {"preempt_at": None}, {"preempt_at": stop_at, "for": newcomer.name}, "preempted"
            )
    lasting = Consumer.objects.filter(id__in=[victim.id for victim in rows]).exclude(ends_at__lte=stop_at)
    claims.set_end(tx, lasting, stop_at)
    statuses.store(tx, rows)


def call_off(tx: Write, newcomer: Request) -> None:
    """The newcomer no longer needs the room. Those that are not stopped yet run on, unless a lease now counts on it."""
    victims = list(Request.objects.select_related("project").filter(preempted_for=newcomer.id))
    for victim in victims:
        victim.preempted_for, stop_at, end = None, victim.preempt_at, victim.ends_at
        if victim.status == Status.REQUESTED_DELETE or not (stop_at and end):
            continue
        victim.preempt_at = None
        if _would_overbook(tx, victim, end):
            victim.preempt_at = stop_at
            continue
        claims.set_end(tx, Consumer.objects.filter(id__in=[victim.id, victim.move_id]), victim.ends_at)
        statuses.announce(tx, victim, events.REQUEST_SPARED)
        tx.audit("request", victim, {"preempt_at": stop_at}, {"preempt_at": None}, "spared")
        tx.notes(LeaseNotes).by_the_queue = True
    statuses.store(tx, victims)


def _would_overbook(tx: Write, victim: Request, old_end: datetime) -> bool:
    before, delta = tx.snapshot.without_holds(), Delta()
    if not before.calendar.bookings:
        return False
    for amounts in (movability.allocations([victim.id])[victim.id], {str(victim.host_id): {GUESTS: 1}}):
        delta.add_terms(amounts, *records.terms(old_end, None), -1)
        delta.add_terms(amounts, *records.terms(victim.ends_at, None))
    after = before.fork()
    after.apply(delta)
    return guarantees.overbooked(before, after, delta) is not None
