"""Where the hosts of a rolling maintenance stand, and whether one that has come back is well."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import Count, QuerySet
from typing_extensions import TypedDict

from scheduler.engine import columns, units
from scheduler.engine.rules import storage
from scheduler.engine.topology import Topology
from scheduler.models import Order, Plan, PlanHost, PlanStatus
from scheduler.models.plan_hosts import AWAY
from scheduler.queries.accounting import reviews, snapshots
from scheduler.queries.planning import occupancy

SHRINKAGE_ALLOWED = 0.05
"""A new kernel leaves guests a little more or less memory."""


class PlanHostView(TypedDict):
    position: int
    host: str
    host_id: UUID
    status: str
    reason: str | None
    """Why it waits, or was skipped."""
    status_at: datetime


class Maintenance(TypedDict):
    at_once: int
    return_timeout: int
    hosts: dict[str, int]
    """The `total`, and how many are `pending`, `draining`, `handed_over`, `returning`, `done` and `skipped`."""
    handed_over: list[str]
    """The hosts that may be worked on now. It is empty unless the plan is applying, and while a review holds it."""


class Equipment(TypedDict):
    inventory: dict[str, int]
    pools: list[str]


def away() -> QuerySet[PlanHost]:
    """The hosts that someone may be rebooting, whatever has become of their plan. Their silence is no failure."""
    return PlanHost.objects.filter(status__in=AWAY, host__disabled_by_admin=True)


def in_order(plan: Plan) -> QuerySet[PlanHost]:
    return plan.hosts.select_related("host").order_by("position")


def draining(plan: Plan) -> list[str]:
    """The hosts that the plan is emptying now."""
    if plan.kind != Plan.Kind.MAINTENANCE:
        return plan.question.get("hosts", [])
    return list(map(str, plan.hosts.filter(status=PlanHost.Status.DRAINING).values_list("host_id", flat=True)))


def digest(plan: Plan) -> str:
    """Changes when there may be something new to plan."""
    state = list(plan.hosts.values_list("status").annotate(Count("id")).order_by("status"))
    return hashlib.blake2b(repr((state, occupancy.digest(draining(plan)))).encode(), digest_size=16).hexdigest()


def describe(rows: Sequence[PlanHost]) -> list[PlanHostView]:
    return [
        PlanHostView(
            position=row.position,
            host=row.host.name,
            host_id=row.host_id,
            status=row.status,
            reason=row.reason,
            status_at=row.status_at,
        )
        for row in rows
    ]


def summaries(plans: Sequence[Plan]) -> dict[UUID, Maintenance]:
    if not (plans := [plan for plan in plans if plan.kind == Plan.Kind.MAINTENANCE]):
        return {}
    rows, counts = PlanHost.objects.filter(plan__in=plans), defaultdict[UUID, Counter[str]](Counter)
    for plan_id, status, count in rows.values_list("plan_id", "status").annotate(Count("id")):
        counts[plan_id].update({status.lower(): count, "total": count})
    running = Plan.objects.filter(status=PlanStatus.APPLYING).exclude(reviews.held(snapshots.head(), Order.PLAN))
    ready = rows.filter(plan__in=running, status=PlanHost.Status.HANDED_OVER, host__disabled_by_admin=True)
    names = defaultdict(list)
    for plan_id, name in ready.order_by("position").values_list("plan_id", "host__name"):
        names[plan_id].append(name)
    return {
        plan.id: Maintenance(
            at_once=plan.question["at_once"],
            return_timeout=plan.question["return_timeout"],
            hosts={key: counts[plan.id][key] for key in ("total", *map(str.lower, PlanHost.Status.values))},
            handed_over=names[plan.id],
        )
        for plan in plans
    }


def equipment(topology: Topology, host_id: str) -> Equipment:
    host, totals = topology.provider(host_id), Counter[str]()
    for provider in map(topology.at, topology.tree(host_id)):
        totals.update({name: each.total for name, each in provider.inventories.items()})
    pools = map(topology.at, columns.storage_pools(topology))
    mounted = [pool.id for pool in pools if storage.serves(pool, host) and not storage.mount_problem(pool, host)]
    return Equipment(inventory=dict(totals), pools=mounted)


def lacks(topology: Topology, host_id: str, had: Equipment) -> str | None:
    """What the host had when it was handed over, and has come back without."""
    host, has = topology.provider(host_id), equipment(topology, host_id)
    for name, total in had["inventory"].items():
        if (now := has["inventory"].get(name, 0)) < total * (1 - SHRINKAGE_ALLOWED):
            return f"It has {units.amount(name, now)} {units.noun(name)}, and had {units.amount(name, total)}."
    for pool in (topology.provider(each) for each in had["pools"] if each in topology.slots):
        if storage.serves(pool, host) and (problem := storage.mount_problem(pool, host)):
            return f"It does not have pool {pool.name} mounted. {problem}"
    return None
