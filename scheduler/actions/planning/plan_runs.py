"""Carries applied plans forward. All their state is in rows, so any worker can go on after a restart."""

import logging
from uuid import UUID

from django.db.models import Q, QuerySet

from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import moves
from scheduler.actions.planning import maintenance_runs, plans
from scheduler.actors import SCHEDULER
from scheduler.errors import Conflict, Invalid
from scheduler.models import MoveStatus, Order, Plan, PlanHost, PlanStatus, PlanStep, Request
from scheduler.models import plan_hosts as stages
from scheduler.models.moves import OPEN
from scheduler.queries.accounting import reviews, snapshots
from scheduler.queries.load import rebalancing as by_load
from scheduler.queries.planning import occupancy, plan_hosts
from scheduler.queries.workloads import demands

logger = logging.getLogger(__name__)
PENDING, MOVING = PlanStep.Status.PENDING, PlanStep.Status.MOVING
MAX_IDLE_REPLANS = 5


def advance() -> None:
    ended = PlanStep.objects.filter(Q(move=None) | ~Q(move__status__in=OPEN), status=MOVING)
    if ended.exists():
        with ledger.write(SCHEDULER) as tx:
            _record(tx, ended)
    maintenance_runs.advance()
    for plan_id in list(_running().values_list("id", flat=True)):
        try:
            while _go_on(plan_id):
                pass
        except Exception:
            logger.exception("Plan %s could not go on, and is tried again", plan_id)


def _running() -> QuerySet[Plan]:
    applying = Plan.objects.filter(status=PlanStatus.APPLYING, study=None)
    return applying.exclude(reviews.held(snapshots.head(), Order.PLAN)).order_by("sequence")


def _record(tx: Write, ended: QuerySet[PlanStep]) -> None:
    touched = {}
    for step in ended.select_related("move", "plan"):
        if step.move is None:
            step.status, step.reason = PlanStep.Status.SKIPPED, "The request is gone."
        elif step.move.status == MoveStatus.CONFIRMED:
            step.status = PlanStep.Status.DONE
        else:
            step.status, step.reason = PlanStep.Status.FAILED, step.move.reason or "The move was reverted."
        step.save(update_fields=["status", "reason"])
        touched[step.plan_id] = step.plan
    for plan in touched.values():
        plans.change(tx, plan, plan.status, plan.reason)


def _next_unit(plan: Plan) -> list[PlanStep]:
    pending = plan.steps.filter(status=PENDING).order_by("position")
    first = pending.first()
    return list(pending.filter(together=first.together)) if first and first.together else [first] if first else []


def _is_due(plan: Plan) -> bool:
    unit, moving = _next_unit(plan), plan.steps.filter(status=MOVING).count()
    if moving:
        return bool(unit) and moving + len(unit) <= plan.max_concurrent
    if not unit and plan.kind == Plan.Kind.MAINTENANCE:
        return plan_hosts.digest(plan) != plan.seen
    if unit or not any(each["temporary"] for each in plan.blockers):
        return True
    return occupancy.digest(plan.question["hosts"]) != plan.seen


def _go_on(plan_id: UUID) -> bool:
    """One write. True if another may follow at once."""
    # Asked first without the lock, since most of the time a plan only waits.
    if not (plan := _running().filter(id=plan_id).first()) or not _is_due(plan):
        return False
    try:
        with ledger.write(SCHEDULER) as tx:
            if not (plan := _running().filter(id=plan_id).first()) or not _is_due(plan):
                return False
            if reopened := plans.in_service(tx, plan):
                name = tx.snapshot.topology.provider(reopened[0]).name
                plans.change(tx, plan, PlanStatus.PAUSED, f"{name} was enabled. Resuming disables it again.")
            elif unit := _next_unit(plan):
                _start(tx, plan, unit)
                return True
            elif plan.kind == Plan.Kind.MAINTENANCE:
                _end_round(tx, plan)
            else:
                _wind_up(tx, plan)
    except (Conflict, Invalid) as refusal:
        _refused(plan_id, refusal.message)
    return False


def _start(tx: Write, plan: Plan, unit: list[PlanStep]) -> None:
    for step in unit:
        request = Request.objects.select_related(*demands.RELATED, "host").filter(id=step.request_id).first()
        if request is None or request.host_id != step.source_id:
            step.status, step.reason = PlanStep.Status.SKIPPED, f"It had left {step.source} already."
        elif by_load.is_by_load(plan) and (reason := by_load.why_outdated(tx.snapshot.topology, step)):
            step.status, step.reason = PlanStep.Status.SKIPPED, reason
        else:
            planned = moves.Planned(str(step.destination_id), bool(step.together), plans.is_optional(plan))
            step.status, step.move = MOVING, moves.start(tx, request, moves.NewMove(auto_confirm=True), planned)
        step.save(update_fields=["status", "reason", "move"])
    plan.idle_replans = 0
    plans.change(tx, plan, plan.status)


def _refused(plan_id: UUID, cause: str) -> None:
    # The step may need the room that an earlier move has yet to free.
    if PlanStep.objects.filter(plan_id=plan_id, status=MOVING).exists():
        return
    with ledger.write(SCHEDULER) as tx:
        if not (plan := _running().filter(id=plan_id).first()) or plan.steps.filter(status=MOVING).exists():
            return
        plan.idle_replans += 1
        if plan.idle_replans > MAX_IDLE_REPLANS:
            plans.change(tx, plan, PlanStatus.PAUSED, f"Its next move keeps being refused. {cause}")
        else:
            _plan_again(tx, plan)


def _wind_up(tx: Write, plan: Plan) -> None:
    if occupancy.consumers_on(plan.question.get("hosts", ())):
        _plan_again(tx, plan)
    else:
        plan.blockers = []
        plans.finish(tx, plan)


def _end_round(tx: Write, plan: Plan) -> None:
    has_room = plan.hosts.filter(status__in=stages.OUT).count() < plan.question["at_once"]
    if not plan.hosts.filter(status__in=stages.OPEN).exists():
        plan.blockers = []
        plans.finish(tx, plan)
    elif occupancy.consumers_on(plan_hosts.draining(plan)) or (
        has_room and plan.hosts.filter(status=PlanHost.Status.PENDING).exists()
    ):
        plans.plan_again(tx, plan)
    else:
        plan.seen = plan_hosts.digest(plan)
        plan.save(update_fields=["seen"])


def _plan_again(tx: Write, plan: Plan) -> None:
    plan.replans += 1
    plans.change(tx, plan, plan.status, "Planning the rest again.")
    plans.plan_again(tx, plan)
