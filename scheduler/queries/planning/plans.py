from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import django_filters
from django.db.models import Count, QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.models import Plan, PlanStatus, PlanStep, Study
from scheduler.models.plans import ENDED, PROPOSED
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters
from scheduler.queries.fleet.impact import LeaseOutcome
from scheduler.queries.planning import plan_hosts
from scheduler.queries.planning.occupancy import Blocker

OPEN_IN = {
    "apply": PROPOSED,
    "replan": PROPOSED,
    "pause": (PlanStatus.APPLYING,),
    "resume": (PlanStatus.PAUSED,),
    "cancel": tuple(status for status in PlanStatus if status not in ENDED),
}


class Gain(TypedDict):
    measure: str
    """`imbalance` or `overload`, in percentage points, or `hosts_in_use`."""
    before: float
    after: float


class StepView(TypedDict):
    position: int
    request: str
    request_id: UUID
    project: str
    source: str
    destination: str
    gain: float | None
    """How far this move lowers the plan's measure."""
    status: str
    reason: str | None
    """Why it failed or was skipped, or else the load that it shifts and what it gives up, such as candidate hosts."""
    move: UUID | None


class PlanView(TypedDict):
    id: UUID
    name: str
    kind: str
    owner: str
    status: str
    reason: str | None
    planning: float | None
    """From 0 to 1 while a worker is working out its steps."""
    moves: dict[str, int]
    """The `total`, and how many are `pending`, `moving`, `done`, `failed` and `skipped`."""
    blockers: list[Blocker]
    leases: list[LeaseOutcome]
    """What applying a drain does to the leases that have slots on its hosts."""
    gain: Gain | None
    maintenance: plan_hosts.Maintenance | None
    max_concurrent: int
    partial: bool
    replans: int
    created_at: datetime
    status_at: datetime


class Filters(NamedFilters):
    status = django_filters.MultipleChoiceFilter(choices=PlanStatus.choices, distinct=False)
    kind = django_filters.ChoiceFilter(choices=Plan.Kind.choices)


def visible(actor: Actor) -> QuerySet[Plan]:
    actor.require_fleet_view()
    return Plan.objects.all()


def find(actor: Actor, reference: str) -> Plan:
    return lookup.find(visible(actor), reference, "plan", named=Plan.objects.none())


def describe(actor: Actor, plans: Sequence[Plan]) -> list[PlanView]:
    counts: dict[UUID, Counter[str]] = defaultdict(Counter)
    steps = PlanStep.objects.filter(plan__in=plans).values_list("plan_id", "status").annotate(Count("id"))
    for plan_id, status, count in steps:
        counts[plan_id].update({status.lower(): count, "total": count})
    planning = dict(Study.objects.filter(plan__in=plans).values_list("plan_id", "progress"))
    rolling = plan_hosts.summaries(plans)
    return [
        PlanView(
            id=plan.id,
            name=plan.name,
            kind=plan.kind,
            owner=plan.owner,
            status=plan.status,
            reason=plan.reason,
            planning=planning.get(plan.id),
            moves={key: counts[plan.id][key] for key in ("total", *map(str.lower, PlanStep.Status.values))},
            blockers=plan.blockers,
            leases=plan.leases,
            gain=plan.gain,
            maintenance=rolling.get(plan.id),
            max_concurrent=plan.max_concurrent,
            partial=plan.partial,
            replans=plan.replans,
            created_at=plan.created_at,
            status_at=plan.status_at,
        )
        for plan in plans
    ]


def describe_steps(steps: Sequence[PlanStep]) -> list[StepView]:
    return [
        StepView(
            position=step.position,
            request=step.name,
            request_id=step.request_id,
            project=step.project,
            source=step.source,
            destination=step.destination,
            gain=step.gain,
            status=step.status,
            reason=step.reason,
            move=step.move_id,
        )
        for step in steps
    ]
