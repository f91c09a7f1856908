"""What the clock does to requests. It never frees a claim that a guest may be using."""

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from scheduler.actions.accounting import ledger
from scheduler.actions.fleet import heartbeats
from scheduler.actions.workloads import reports, requests
from scheduler.actors import SCHEDULER
from scheduler.models import Request, Status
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
    return late.filter(host__agent__enrolled_at__lt=start).select_related(*demands.RELATED, "host")


def delete_expired() -> None:
    while _expired().exists():
        with ledger.write(SCHEDULER) as tx:
            for request in _expired()[:_PER_WRITE]:
                requests.delete(tx, request, reason="It reached its expiry time.")


def _expired() -> QuerySet[Request]:
    due = Request.objects.filter(expires_at__lte=timezone.now()).select_related(*demands.RELATED)
    return due.exclude(status__in=[Status.REQUESTED_DELETE, Status.DELETED])
