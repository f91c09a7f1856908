"""What the clock does to requests. It never frees a claim that a guest may be using."""

from datetime import datetime

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from scheduler.actions.accounting import clock_jumps, ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import heartbeats
from scheduler.actions.workloads import reports, requests
from scheduler.actors import SCHEDULER
from scheduler.models import Ledger, Order, Request, Status, UnknownGuest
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
                requests.delete(tx, request, reason="It reached its expiry time.")


def _expired(now: datetime, head: Ledger | None = None) -> QuerySet[Request]:
    """With `head`, only those that no review holds."""
    due = Request.objects.filter(expires_at__lte=now).exclude(status__in=[Status.REQUESTED_DELETE, Status.DELETED])
    return (due.exclude(reviews.held(head, Order.EXPIRY)) if head else due).select_related(*demands.RELATED)


def drop_lapsed_terms(tx: Write, request: Request) -> None:
    """For a request that is saved from a delete, so that the clock does not order another. The caller stores it."""
    if request.expires_at and request.expires_at <= tx.now:
        request.expires_at = None
    if str(request.lease_id) not in tx.snapshot.calendar.bookings:
        request.lease, request.off_leased_hosts = None, False
