"""An `ha` guest that goes off unasked on a healthy host is started again, each time after a longer pause."""

from contextlib import suppress
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.recovery.failover_records import FAILOVER
from scheduler.actions.workloads import guests, statuses
from scheduler.errors import Conflict
from scheduler.models import Guest, Ledger, Order, Provider, Request, Status
from scheduler.queries.accounting import reviews, snapshots

FIRST_PAUSE = timedelta(seconds=5)
LONGEST_PAUSE = timedelta(minutes=5)
FORGIVEN_AFTER = timedelta(minutes=10)
PER_WRITE = 100


def note_report(tx: Write, request: Request, *, in_good_order: bool) -> None:
    """Its host has reported a new status, which the request has now. The caller stores the request."""
    if not request.ha or request.host is None or request.host.state == Provider.State.UNMANAGED:
        Guest.objects.filter(request=request).exclude(restart_at=None).update(restart_at=None)
        return
    guest = Guest.objects.filter(request=request).first() or Guest(request=request)
    if request.status != Status.STOPPED or in_good_order or guest.power_action == "stop":
        guest.restart_at = None
    elif not guest.restart_at:
        if guest.restarted_at and tx.now - guest.restarted_at > FORGIVEN_AFTER:
            guest.restarts = 0
        guest.restart_at = tx.now + _pause(guest)
        data = events.CrashData(**statuses.data_of(tx, request), restart_at=guest.restart_at, restarts=guest.restarts)
        request.revision = tx.emit(events.REQUEST_CRASHED, data, project_id=request.project_id)
    guest.save()


def _pause(guest: Guest) -> timedelta:
    return min(FIRST_PAUSE * 2 ** min(guest.restarts, 10), LONGEST_PAUSE)


def restart_due() -> None:
    if not Guest.objects.filter(restart_at__isnull=False).exists() or not _due(snapshots.head()).exists():
        return
    with ledger.write(FAILOVER) as tx:
        for guest in _due(tx.ledger).select_related("request__host", "request__project")[:PER_WRITE]:
            _restart(tx, guest)


def _due(head: Ledger) -> QuerySet[Guest]:
    now = timezone.now()
    # A time far ahead was set before the clock went back.
    due = Guest.objects.filter(Q(restart_at__lte=now) | Q(restart_at__gt=now + LONGEST_PAUSE))
    ready = Request.objects.filter(host__state=Provider.State.UP).exclude(reviews.held(head, Order.POWER))
    return due.filter(Q(request__in=ready) | Q(request__host=None)).order_by("restart_at")


def _restart(tx: Write, guest: Guest) -> None:
    request, row = guest.request, Guest.objects.filter(pk=guest.pk)
    if not request.ha or request.status != Status.STOPPED:
        row.update(restart_at=None)
        return
    # That is refused while it is moving, or may have a copy elsewhere.
    with suppress(Conflict):
        if not guest.power_action:
            guests.switch_power(tx, request, guests.PowerChange(action="start"))
            guest.restarts, guest.restarted_at = guest.restarts + 1, tx.now
    # The report that it runs clears this. If the start fails, it is the time of the next try.
    row.update(restart_at=tx.now + _pause(guest), restarts=guest.restarts, restarted_at=guest.restarted_at)
