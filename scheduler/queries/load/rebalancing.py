"""What a rebalance by load reads: fresh figures, and the moves that guests have already made."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from scheduler.engine.load import cooling, heat
from scheduler.engine.load.cooling import MeasuredGuest, MeasuredHost
from scheduler.engine.load.history import Reading
from scheduler.engine.planning.rebalancing import Rebalance
from scheduler.engine.planning.relocation import MovableOn
from scheduler.engine.planning.resumable import Resumable
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology
from scheduler.models import Move, Plan, PlanStatus, PlanStep
from scheduler.models.moves import OPEN
from scheduler.queries.load import levels

REST_AFTER_ANY_MOVE = timedelta(hours=1)
REST_AFTER_MOVE_FOR_LOAD = timedelta(days=1)


def is_by_load(plan: Plan) -> bool:
    return plan.question.get("goal") == "load"


def started_steps() -> QuerySet[PlanStep]:
    return PlanStep.objects.filter(plan__question__goal="load", move__isnull=False)


@dataclass
class _Past:
    resting: bool = False
    left_hosts: set[str] = field(default_factory=set)


def _pasts(request_ids: Collection[str]) -> dict[str, _Past]:
    now, pasts = timezone.now(), defaultdict[str, _Past](_Past)
    moves = Move.objects.filter(request_id__in=request_ids)
    for id in moves.filter(status_at__gt=now - REST_AFTER_ANY_MOVE).values_list("request_id", flat=True):
        pasts[str(id)].resting = True
    steps = started_steps().filter(move__in=moves)
    for id, source, time in steps.values_list("request_id", "source_id", "move__status_at"):
        pasts[str(id)].resting |= time > now - REST_AFTER_MOVE_FOR_LOAD
        pasts[str(id)].left_hosts.add(str(source))
    return pasts


def _unsettled(plan_id: UUID) -> frozenset[str]:
    """The hosts whose figures do not show a move yet: one that is recent, open, or in another plan's hands."""
    moves = Move.objects.filter(Q(status__in=OPEN) | Q(status_at__gt=timezone.now() - levels.FRESH_FOR))
    planned = PlanStep.objects.filter(status=PlanStep.Status.PENDING, plan__status=PlanStatus.APPLYING)
    ends = ("source_id", "destination_id")
    pairs = (*moves.values_list(*ends), *planned.exclude(plan_id=plan_id).values_list(*ends))
    return frozenset(str(host) for pair in pairs for host in pair if host)


def search(plan_id: UUID, snapshot: Snapshot, within: Mask, budget: int, movable_on: MovableOn) -> Resumable[Rebalance]:
    rows = levels.fresh().values_list("pk", "use", "cpu_level", "memory_level")
    hosts = {
        str(id): MeasuredHost((use["total_cpus"], use["total_memory_mb"]), (cpu, memory))
        for id, use, cpu, memory in rows
        if levels.is_reporting(snapshot.topology, id)
    }

    @cache
    def measured_on(host_id: str) -> list[MeasuredGuest]:
        if not (load := levels.fresh().filter(pk=UUID(host_id)).first()):
            return []
        guests = [guest for guest in movable_on(host_id) if guest.id in load.guests]
        pasts, found = _pasts([guest.id for guest in guests]), []
        # Guests get less than they want of a host under pressure.
        for_cpus, for_memory = (1 + (load.use[name] or 0) for name in ("cpu_pressure", "memory_pressure"))
        for guest in guests:
            reading, past = Reading(*load.guests[guest.id]), pasts[guest.id]
            if not past.resting:
                wants = reading.sustained_cpus * for_cpus, reading.memory_mb * for_memory
                found.append(MeasuredGuest(guest, wants, frozenset(past.left_hosts)))
        return found

    return cooling.cool_down(snapshot, within, budget, hosts, _unsettled(plan_id), measured_on)


def why_outdated(topology: Topology, step: PlanStep) -> str | None:
    """Why a step that was planned by earlier figures should not start now."""
    loads = levels.of_hosts(topology, [step.source_id, step.destination_id])
    for id, name in ((step.source_id, step.source), (step.destination_id, step.destination)):
        if id not in loads:
            return f"{name} has no fresh figures."
    if loads[step.source_id]["level"] <= heat.limits(topology)[topology.slots[str(step.source_id)]] - heat.MARGIN:
        return f"{step.source} has cooled down."
    if loads[step.destination_id]["hot"]:
        return f"{step.destination} has become hot."
    past = _pasts([str(step.request_id)])[str(step.request_id)]
    return f"{step.name} has moved meanwhile." if past.resting or str(step.destination_id) in past.left_hosts else None
