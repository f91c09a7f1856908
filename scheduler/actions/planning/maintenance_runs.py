"""Hands over the hosts that a rolling maintenance has emptied, and takes them back. `plan_runs` makes the moves."""

import logging
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from django.db.models import QuerySet
from django.utils import timezone

from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import heartbeats
from scheduler.actions.planning import plan_hosts, plans
from scheduler.actors import SCHEDULER
from scheduler.engine.planning import relocation
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.models import Agent, Order, Plan, PlanHost, PlanStatus, Provider
from scheduler.models.plan_hosts import OUT
from scheduler.queries.accounting import reviews, snapshots
from scheduler.queries.planning import occupancy
from scheduler.queries.planning import plan_hosts as standing
from scheduler.queries.recovery import reserves

logger = logging.getLogger(__name__)
Status = PlanHost.Status
Act = Callable[[Write, Plan, PlanHost], None]


def advance() -> None:
    for row in _out() if PlanHost.objects.filter(status__in=OUT).exists() else ():
        try:
            # Asked first without the lock, since most of the time a host only waits.
            if _next(row):
                with ledger.write(SCHEDULER) as tx:
                    if (current := _out().filter(id=row.id).first()) and (act := _next(current)):
                        act(tx, current.plan, current)
        except Exception:
            logger.exception("Host %s could not go on in plan %s, and is tried again", row.host_id, row.plan_id)


def _out() -> QuerySet[PlanHost]:
    held = Plan.objects.filter(reviews.held(snapshots.head(), Order.PLAN), status=PlanStatus.APPLYING)
    rows = PlanHost.objects.filter(status__in=OUT).exclude(plan__in=held)
    return rows.select_related("plan", "host").order_by("position")


def _next(row: PlanHost) -> Act | None:
    host_id, applying = str(row.host_id), row.plan.status == PlanStatus.APPLYING
    is_enabled = DISABLED_TRAIT not in snapshots.current().topology.provider(host_id).traits
    if row.status == Status.DRAINING:
        return _hand_over if applying and not is_enabled and not occupancy.consumers_on([host_id]) else None
    if row.status == Status.HANDED_OVER and is_enabled:
        return partial(plan_hosts.change, status=Status.RETURNING, reason="It was enabled.")
    if row.status == Status.HANDED_OVER:
        if applying and occupancy.consumers_on([host_id]):
            return partial(plan_hosts.change, status=Status.DRAINING, reason="It is no longer empty.")
        is_lost = applying and row.host.state == Provider.State.DOWN and _is_overdue(row, silent=True)
        return partial(_pause, cause="It is down, and nobody has reported it as done.") if is_lost else None
    if not (ailment := _ailment(row, is_enabled)):
        return partial(plan_hosts.give_back, status=Status.DONE)
    if ailment != row.reason:
        return partial(plan_hosts.change, status=Status.RETURNING, reason=ailment)
    return partial(_pause, cause=ailment) if applying and _is_overdue(row) else None


def _hand_over(tx: Write, plan: Plan, row: PlanHost) -> None:
    host_ids = [str(row.host_id)]
    in_service = relocation.altered(tx.snapshot, host_ids, relocation.enabled)
    # Another host may have failed since the round was worked out.
    if plan_hosts.is_disabled_by(plan, row.host) and (short := reserves.breaches(in_service, tx.snapshot, host_ids)):
        plan.seen = ""
        plan.save(update_fields=["seen"])
        plan_hosts.give_back(tx, plan, row, Status.PENDING, short[0])
    else:
        plan_hosts.hand_over(tx, plan, row)


def _ailment(row: PlanHost, is_enabled: bool) -> str | None:
    """The health check. An admin who has enabled the host has accepted it as it is, so long as it is up."""
    if row.host.state != Provider.State.UNMANAGED:
        # A heartbeat is stored a little later than it is heard, and one from before the call proves nothing.
        since = row.status_at + timedelta(seconds=heartbeats.flush_seconds())
        if row.host.state != Provider.State.UP or not Agent.objects.filter(host=row.host, heard_at__gt=since).exists():
            return "Its agent has not been heard from since it was reported as done."
    return None if is_enabled else standing.lacks(snapshots.current().topology, str(row.host_id), row.had)


def _is_overdue(row: PlanHost, *, silent: bool = False) -> bool:
    """Resuming starts the time anew. After an outage of the server, the host first gets its chance to be heard."""
    timeout, starts = row.plan.question["return_timeout"], [row.status_at, row.plan.status_at]
    starts += Agent.objects.filter(host=row.host).values_list("heard_at", flat=True) if silent else ()
    if timezone.now() - max(starts) <= timedelta(seconds=timeout):
        return False
    return row.host.state == Provider.State.UNMANAGED or bool(heartbeats.listened_since(heartbeats.heartbeat_seconds()))


def _pause(tx: Write, plan: Plan, row: PlanHost, cause: str) -> None:
    plans.halt(tx, plan, f"{row.host.name} has not come back. {cause} Resume to wait again, or skip the host first.")
