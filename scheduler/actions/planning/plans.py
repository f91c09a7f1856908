"""What an admin does to a plan. `plan_runs` then starts its moves."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Annotated, Any

from django.db.models import Max
from pydantic import Field

from scheduler import events
from scheduler.actions.accounting import reviews
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import hosts
from scheduler.actions.leases import lease_repair
from scheduler.actions.planning import plan_hosts
from scheduler.actions.planning.maintenance_rounds import Round
from scheduler.actions.planning.proposals import Proposal
from scheduler.actors import SCHEDULER
from scheduler.engine.planning import relocation
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict
from scheduler.inputs import Input
from scheduler.models import Order, Plan, PlanHost, PlanStatus, PlanStep, Provider, Request, Study
from scheduler.models.plan_hosts import OUT
from scheduler.models.plans import UNDER_WAY
from scheduler.models.requests import PENDING
from scheduler.queries.fleet import impact
from scheduler.queries.load import levels
from scheduler.queries.load import rebalancing as by_load
from scheduler.queries.moves import movability
from scheduler.queries.planning import occupancy
from scheduler.queries.planning.occupancy import Occupancy
from scheduler.queries.planning.plan_hosts import digest, draining
from scheduler.queries.planning.plans import OPEN_IN
from scheduler.queries.workloads import demands

# Replaying holds the ledger's lock. Every step is checked again when it starts.
MAX_STEPS_REPLAYED = 300
_NOTHING_TO_DO = {
    "drain": "There is nothing to move.",
    "rebalance": "No moves within the budget would help.",
    "make_room": "No few moves would get the request placed.",
}


class PlanOptions(Input):
    """What is not given stays as it was."""

    max_concurrent: Annotated[int, Field(ge=1, le=200)] = 1
    partial: bool = False
    """Move what can be moved, although blockers will stay."""


def create(tx: Write, plan: Plan, proposal: Proposal | None = None) -> Plan:
    """`plan` comes from `proposals.draft`. With no proposal, a worker makes one."""
    tx.actor.require_admin("make plans")
    plan.sequence, plan.created_at = tx.next_revision(), tx.now
    change(tx, plan, PlanStatus.PLANNING)
    tx.audit("plan", plan, None, {"kind": plan.kind})
    if plan.kind == Plan.Kind.MAINTENANCE:
        plan_hosts.create(tx, plan)
    if proposal:
        adopt(tx, plan, proposal)
    else:
        plan_again(tx, plan)
    return plan


def change(tx: Write, plan: Plan, status: str, reason: str | None = None) -> None:
    if status != plan.status and tx.actor is SCHEDULER:
        # An admin's actions write their own, fuller entries.
        tx.audit("plan", plan, {"status": str(plan.status)}, {"status": str(status), "reason": reason})
    if status != plan.status or plan._state.adding:
        plan.status_at = tx.now
    plan.status, plan.reason = status, reason
    plan.save()
    tx.emit(events.PLAN_STATUS, events.PlanStatusData(id=plan.id, name=plan.name, status=str(status), reason=reason))


def _why_nothing(plan: Plan) -> str:
    if by_load.is_by_load(plan) and not levels.fresh().exists():
        return "No host has fresh figures of its load. Only agents measure it."
    return _NOTHING_TO_DO[plan.kind]


def plan_again(tx: Write, plan: Plan) -> None:
    named = {"name": plan.name, "owner": plan.owner, "created_at": tx.now, "status_at": tx.now}
    Study.objects.create(plan=plan, kind=Study.Kind.PLAN, sequence=tx.next_revision(), **named)


def adopt(tx: Write, plan: Plan, proposal: Proposal) -> None:
    """The proposal replaces the steps that have not started."""
    plan.steps.filter(status=PlanStep.Status.PENDING).delete()
    if proposal.round and plan.status != PlanStatus.PLANNING and not plan_hosts.take(tx, plan, proposal.round):
        plan.seen = ""
        plan.save(update_fields=["seen"])
        return
    last = plan.steps.aggregate(last=Max("position", default=0))["last"]
    for position, step in enumerate(proposal.steps, last + 1):
        step.plan, step.position = plan, position
    PlanStep.objects.bulk_create(proposal.steps, batch_size=2000)
    if proposal.gain and plan.gain and last:
        proposal.gain["before"] = plan.gain["before"]
    plan.blockers, plan.gain, plan.seen = proposal.blockers, proposal.gain, proposal.seen
    if proposal.round:
        _adopt_round(tx, plan, proposal.round)
    elif plan.status == PlanStatus.PLANNING:
        plan.leases = proposal.leases
        reason = obstacle(plan) or (None if proposal.steps or plan.blockers else _why_nothing(plan))
        change(tx, plan, PlanStatus.BLOCKED if obstacle(plan) else PlanStatus.READY, reason)
    elif obstacle(plan) and not plan.partial:
        change(tx, plan, PlanStatus.PAUSED, f"The fleet has changed. {obstacle(plan)}")
    elif proposal.steps or any(each["temporary"] for each in plan.blockers):
        change(tx, plan, plan.status)
    else:
        finish(tx, plan)


def _adopt_round(tx: Write, plan: Plan, found: Round) -> None:
    blocked = plan_hosts.note_obstacles(plan, found.obstacles)
    if plan.status == PlanStatus.PLANNING:
        plan.leases = found.leases
        change(tx, plan, PlanStatus.BLOCKED if blocked else PlanStatus.READY, obstacle(plan))
        return
    # A host may have been skipped, or handed over, while this was worked out.
    plan.steps.filter(status=PlanStep.Status.PENDING).exclude(source_id__in=draining(plan)).delete()
    # One that must wait only for others to come back is no cause to stop.
    is_idle = not found.taken and not plan.hosts.filter(status__in=OUT).exists() and plan.seen == digest(plan)
    stuck = [row for row in blocked if is_idle or row.status == PlanHost.Status.DRAINING]
    for row in stuck if plan.partial else ():
        plan_hosts.give_back(tx, plan, row, PlanHost.Status.SKIPPED, row.reason)
    if stuck and not plan.partial:
        change(tx, plan, PlanStatus.PAUSED, _cannot_be_emptied(stuck[0], len(stuck)))
    else:
        change(tx, plan, plan.status)


def _cannot_be_emptied(first: PlanHost, count: int) -> str:
    more = f" and {count - 1:,} more" if count > 1 else ""
    return f"{first.host.name}{more} cannot be taken out of service. {first.reason}"


def finish(tx: Write, plan: Plan) -> None:
    shortfall = obstacle(plan)
    if skipped := plan.hosts.filter(status=PlanHost.Status.SKIPPED).count():
        shortfall = f"It skipped {skipped:,} of its {plan.hosts.count():,} hosts."
    if is_optional(plan) and (failed := plan.steps.filter(status=PlanStep.Status.FAILED).count()):
        shortfall = f"{failed:,} of its moves failed."
    change(tx, plan, PlanStatus.INCOMPLETE if shortfall else PlanStatus.DONE, shortfall)


def obstacle(plan: Plan) -> str | None:
    if plan.kind == Plan.Kind.MAINTENANCE:
        blocked = plan_hosts.with_status(plan, PlanHost.Status.PENDING, PlanHost.Status.DRAINING).exclude(reason=None)
        return _cannot_be_emptied(first, blocked.count()) if (first := blocked.first()) else None
    lasting = [each for each in plan.blockers if not each["temporary"]]
    if not lasting:
        return None
    more = f" and {len(lasting) - 1:,} more" if len(lasting) > 1 else ""
    return f"The hosts cannot be emptied: {occupancy.called(lasting[0])}{more} cannot be moved."


def replan(tx: Write, plan: Plan) -> Plan:
    _begin(tx, plan, "replan")
    change(tx, plan, PlanStatus.PLANNING)
    plan_again(tx, plan)
    return plan


def apply(tx: Write, plan: Plan, data: PlanOptions) -> Plan:
    before = _begin(tx, plan, "apply")
    data.copy_to(plan, "max_concurrent", "partial")
    if obstacle(plan) and not plan.partial:
        raise Conflict(f"{obstacle(plan)} Clear the blockers and plan again, or apply in part.", code="plan_blocked")
    if plan.kind == Plan.Kind.MAINTENANCE:
        # It cannot be stale, since each round is worked out when it begins.
        plan.steps.all().delete()
        plan.seen, plan.leases = "", []
        return _start_applying(tx, plan, before, "applied")
    open_fleet = tx.snapshot.fork()
    _start_applying(tx, plan, before, "applied")
    # The moves are replayed on the fleet that applying leaves, and a refusal undoes it.
    lease_repair.repair_touched(tx)
    if cause := next(_why_stale(tx, plan, open_fleet), None):
        raise Conflict(f"The plan is stale: {cause} Plan again.", code="plan_stale")
    return plan


def pause(tx: Write, plan: Plan) -> Plan:
    """Moves under way run to their end."""
    before = _begin(tx, plan, "pause")
    halt(tx, plan)
    tx.audit("plan", plan, before, _audited(plan), "paused")
    return plan


def halt(tx: Write, plan: Plan, reason: str | None = None) -> None:
    Study.objects.filter(plan=plan).delete()
    change(tx, plan, PlanStatus.PAUSED, reason)


def resume(tx: Write, plan: Plan, data: PlanOptions) -> Plan:
    before = _begin(tx, plan, "resume")
    data.copy_to(plan, "max_concurrent", "partial")
    if obstacle(plan):
        # The blockers may be gone. With no steps left, the worker plans again.
        plan.steps.filter(status=PlanStep.Status.PENDING).delete()
    plan.seen, plan.idle_replans = "", 0
    return _start_applying(tx, plan, before, "resumed")


def cancel(tx: Write, plan: Plan) -> Plan:
    """Moves that have started are kept. Hosts that only the plan has disabled are enabled again."""
    before = _begin(tx, plan, "cancel")
    Study.objects.filter(plan=plan).delete()
    plan.steps.filter(status=PlanStep.Status.PENDING).update(status=PlanStep.Status.SKIPPED)
    if plan.kind == Plan.Kind.MAINTENANCE:
        plan_hosts.cancel(tx, plan)
    else:
        ours = [host for host in _rows(plan.disabled_hosts) if plan_hosts.is_as_left(plan, host)]
        hosts.update_all(tx, [(host, hosts.HostChange(enabled=True)) for host in ours])
    change(tx, plan, PlanStatus.CANCELLED)
    tx.audit("plan", plan, before, _audited(plan), "cancelled")
    return plan


def _begin(tx: Write, plan: Plan, doing: str) -> dict[str, Any]:
    tx.actor.require_admin(f"{doing} a plan")
    if plan.status not in OPEN_IN[doing]:
        raise Conflict(f"Cannot {doing} a plan that is {plan.status}.", code="plan_status")
    return _audited(plan)


def _audited(plan: Plan) -> dict[str, Any]:
    return {"status": str(plan.status), "max_concurrent": plan.max_concurrent, "partial": plan.partial}


def _start_applying(tx: Write, plan: Plan, before: dict[str, Any], verb: str) -> Plan:
    drained = set(plan.question.get("hosts", ()))
    for other in Plan.objects.filter(status__in=UNDER_WAY).exclude(id=plan.id).defer("blockers"):
        if drained.intersection(other.question.get("hosts", ())):
            raise Conflict(f"The plan '{other.name}' is draining some of these hosts already.", code="plan_overlap")
    if plan.kind == Plan.Kind.MAINTENANCE:
        plan_hosts.require_unshared(plan)
    plan_hosts.disable(tx, plan, _rows(in_service(tx, plan)))
    reviews.note_fresh(tx, Order.PLAN, plan.id)
    change(tx, plan, PlanStatus.APPLYING)
    tx.audit("plan", plan, before, _audited(plan), verb)
    return plan


def in_service(tx: Write, plan: Plan) -> list[str]:
    """Those of the hosts that it is emptying which are not disabled."""
    topology = tx.snapshot.topology
    present = (each for each in draining(plan) if each in topology.slots)
    return [each for each in present if DISABLED_TRAIT not in topology.provider(each).traits]


def _rows(host_ids: list[str]) -> list[Provider]:
    return list(Provider.objects.in_bulk(host_ids).values())


def is_disabled_by_drain(host: Provider) -> bool:
    """Whether cancelling some drain would enable the host."""
    under_way = Plan.objects.filter(status__in=UNDER_WAY).only("name", "disabled_hosts")
    return any(plan_hosts.is_disabled_by(plan, host) for plan in under_way)


def is_optional(plan: Plan) -> bool:
    """Whether its guests could as well stay where they are."""
    return plan.kind not in (Plan.Kind.DRAIN, Plan.Kind.MAINTENANCE)


def units(steps: Iterable[PlanStep]) -> Iterator[list[PlanStep]]:
    """The steps in the batches in which they start."""
    return (list(unit) for _, unit in groupby(steps, lambda step: step.together or step.position))


def _why_stale(tx: Write, plan: Plan, open_fleet: Snapshot) -> Iterator[str]:
    foreseen = {each["id"] for each in plan.leases if each["outcome"] == "degraded"} | lease_repair.untried()
    for lease in impact.of_leases(open_fleet, tx.snapshot):
        if lease["outcome"] == "degraded" and lease["id"] not in foreseen:
            yield f"lease {lease['name']} would be degraded."
    steps = list(plan.steps.order_by("position"))
    covered = {str(step.request_id) for step in steps} | {each["id"] for each in plan.blockers}
    if arrived := occupancy.consumers_on(plan.question.get("hosts", ())) - covered:
        yield f"the hosts have taken on {len(arrived):,} more since it was made."
    if "request" in plan.question and not Request.objects.filter(id=plan.question["request"], status__in=PENDING):
        yield "the request is no longer waiting."
    steps = steps[:MAX_STEPS_REPLAYED]
    rows = Request.objects.select_related(*demands.RELATED, "host").exclude(host=None)
    placed = rows.in_bulk([step.request_id for step in steps])
    move_specs = (replace(each, optional=is_optional(plan)) for each in movability.move_specs(list(placed.values())))
    by_id = dict(zip(placed, move_specs, strict=True))
    trial = Occupancy(tx.snapshot).snapshot
    # A request that has been deleted since only leaves more room.
    for unit in units(step for step in steps if step.request_id in placed):
        for step in unit:
            if placed[step.request_id].host_id != step.source_id:
                yield f"{step.name} has left {step.source}."
            if by_load.is_by_load(plan) and (reason := by_load.why_outdated(tx.snapshot.topology, step)):
                yield reason
            if reason := movability.why_not(placed[step.request_id]):
                yield f"{step.name} cannot move now. {reason}"
        moving = [
            relocation.bound_for(by_id[step.request_id], str(step.destination_id), with_group=bool(step.together))
            for step in unit
        ]
        trial, decisions = relocation.carry_out(trial, moving)
        if not decisions[-1].host:
            yield f"{unit[len(decisions) - 1].name} can no longer go to {unit[len(decisions) - 1].destination}."
