"""What the clock does to requests. It never frees a claim that a guest may be using."""

from datetime import datetime

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import claims, clock_jumps, ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import heartbeats
from scheduler.actions.leases.lease_guard import LeaseNotes
from scheduler.actions.workloads import reports, requests, statuses
from scheduler.actions.workloads.admission import RequestChange
from scheduler.actors import SCHEDULER
from scheduler.models import Consumer, Ledger, Order, Request, Status, UnknownGuest
from scheduler.models.requests import ending_by
from scheduler.queries.accounting import reviews, snapshots
from scheduler.queries.workloads import demands

# Keeps each hold of the lock short when many fall due together.
_PER_WRITE = 100


def time_out_deploys() -> None:
    """Only before DEPLOYING: an agent starts nothing until that report is accepted, and after this it will not be."""
    cause = f"its agent did not take it up within {settings.DEPLOY_TIMEOUT_SECONDS:g} seconds"
    while _not_taken_up().exists():
        with ledger.write(SCHEDULER) as tx:
            for request in _not_taken_up()[:_PER_WRITE]:
                reports.fail_deploy(tx, request, cause)
                tx.audit(
                    "request", request, {"status": Status.SCHEDULED_DEPLOY}, {"status": request.status}, "timed out"
                )


def _not_taken_up() -> QuerySet[Request]:
    start = heartbeats.listened_since(settings.DEPLOY_TIMEOUT_SECONDS)
    if start is None:
        return Request.objects.none()
    late = Request.objects.filter(status=Status.SCHEDULED_DEPLOY, status_at__lt=start, move_id=None)
    if not late.exists():
        return late
    # An agent is not told of these.
    late = late.exclude(reviews.held(snapshots.head(), Order.START))
    late = late.exclude(id__in=UnknownGuest.objects.values("guest_id"))
    return late.filter(host__agent__enrolled_at__lt=start).select_related(*demands.RELATED, "host")


def delete_expired() -> None:
    while _expired(now := timezone.now()).exists() and _expired(now, snapshots.head()).exists():
        with ledger.write(SCHEDULER) as tx:
            clock_jumps.check(tx)
            for request in _expired(tx.now, tx.ledger)[:_PER_WRITE]:
                preempted = request.ends_at == request.preempt_at
                requests.delete_all(tx, [request], reason=_why_ended(request), preempted=preempted)


def _why_ended(request: Request) -> str:
    if request.ends_at == request.preempt_at:
        return "It was preempted for a request of higher priority."
    return "It reached its expiry time." if request.ends_at == request.expires_at else "It reached its max_runtime."


def _expired(now: datetime, head: Ledger | None = None) -> QuerySet[Request]:
    """With `head`, only those that no review holds."""
    due = Request.objects.filter(ending_by(now)).exclude(status__in=[Status.REQUESTED_DELETE, Status.DELETED])
    return (due.exclude(reviews.held(head, Order.EXPIRY)) if head else due).select_related(*demands.RELATED)


def drop_ends(tx: Write, request: Request) -> None:
    """An admin's word that the clock must not delete it."""
    requests.update(tx, request, RequestChange(expires_at=None), as_found=True)
    if request.ends_at:
        tx.audit("request", request, {"ends_at": request.ends_at}, {"ends_at": None})
        request.runs_until = request.preempt_at = request.preempted_for = None
        if not request.lease_id:
            claims.set_end(tx, Consumer.objects.filter(id__in=[request.id, request.move_id]), None)
        tx.notes(LeaseNotes).by_the_queue = True
        statuses.announce(tx, request, events.REQUEST_UPDATED)
        statuses.store(tx, [request])


def drop_lapsed_terms(tx: Write, request: Request) -> None:
    """For a request that is saved from a delete, so that the clock does not order another. The caller stores it."""
    if request.expires_at and request.expires_at <= tx.now:
        request.expires_at = None
    if request.runs_until and request.runs_until <= tx.now:
        request.runs_until = None
    request.preempt_at = request.preempted_for = None
    if str(request.lease_id) not in tx.snapshot.calendar.bookings:
        request.lease, request.off_leased_hosts = None, False
