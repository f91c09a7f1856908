"""Which hosts a rolling maintenance can take next, and where their guests go. It only reads."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from scheduler.actions.planning import drains
from scheduler.actions.planning.drains import Drained
from scheduler.engine.planning.resumable import Resumable, stage
from scheduler.engine.rules import groups
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Plan, PlanHost, PlanStatus, PlanStep
from scheduler.models.plan_hosts import OUT
from scheduler.queries.accounting import snapshots
from scheduler.queries.fleet.impact import LeaseOutcome
from scheduler.queries.planning import occupancy
from scheduler.queries.planning.occupancy import Blocker
from scheduler.queries.recovery import reserves

MAX_PASSED_OVER = 20
"""While some hosts are out. The others are tried when those are back."""
MAX_BLOCKERS = 1000


@dataclass
class Round:
    taken: list[str] = field(default_factory=list)
    """The hosts to start draining."""
    obstacles: dict[str, str] = field(default_factory=dict)
    """By host: why it cannot be emptied now."""
    blockers: list[Blocker] = field(default_factory=list)
    leases: list[LeaseOutcome] = field(default_factory=list)
    booked: frozenset[str] = frozenset()
    """The leases that were on the taken hosts."""
    drained: Drained | None = None
    """For the taken hosts, and those that were draining already."""


def next_round(plan: Plan, made: Sequence[PlanStep]) -> Resumable[Round]:
    """Before the plan is applied, each of its other hosts is tried too, alone and on the fleet as it is."""
    previewing, before = plan.status == PlanStatus.PLANNING, snapshots.current()
    statuses = dict.fromkeys(plan.question["hosts"], PlanHost.Status.PENDING.value)
    if not plan._state.adding:
        statuses = {str(id): status for id, status in plan.hosts.order_by("position").values_list("host_id", "status")}
    pending = [id for id, status in statuses.items() if status == PlanHost.Status.PENDING]
    draining = [id for id, status in statuses.items() if status == PlanHost.Status.DRAINING]
    out, found, later = sum(status in OUT for status in statuses.values()), Round(), frozenset(pending)
    if draining:
        found.drained = yield from stage(drains.work_out(draining, made, later), 0, 0.1)
        for host_id in draining:
            _note_blockers(found, host_id, found.drained)
        if found.obstacles:
            return found
    for index, host_id in enumerate(pending):
        span = 0.1 + 0.9 * index / len(pending), 0.1 + 0.9 * (index + 1) / len(pending)
        if previewing and not (yield from stage(_try(found, host_id, [], made, later), *span)):
            continue
        if (company := out + len(found.taken)) >= plan.question["at_once"]:
            if not previewing:
                break
        elif not company or len(found.obstacles) < MAX_PASSED_OVER:
            noted = Round() if previewing else found
            trial = yield from stage(_try(noted, host_id, [*draining, *found.taken], made, later), span[1], span[1])
            if trial and not (company and _strains_more(trial, found.drained)):
                found.taken, found.drained = [*found.taken, host_id], trial
    if previewing and found.drained:
        in_this_round = {each["id"]: each for each in found.drained.leases}
        found.leases = [in_this_round.get(each["id"], each) for each in found.leases]
    found.booked = leases_on(before, found.taken)
    return found


def _try(
    found: Round, host_id: str, others: list[str], made: Sequence[PlanStep], later: frozenset[str]
) -> Resumable[Drained | None]:
    """None if the host cannot be emptied beside the others. `found` then has the reason."""
    before, closing = snapshots.current(), [*others, host_id]
    trial = yield from drains.work_out(closing, made, later)
    yield 1
    listed = {each["id"] for each in found.leases}
    found.leases += [each for each in trial.leases if each["id"] not in listed]
    if lasting := [each for each in trial.blockers if not each["temporary"]]:
        _block(found, host_id, lasting)
    elif degraded := [each["name"] for each in trial.leases if each["outcome"] == "degraded"]:
        found.obstacles[host_id] = f"Lease {degraded[0]} would be degraded."
    elif short := reserves.breaches(before, trial.moved.snapshot, closing):
        found.obstacles[host_id] = short[0]
    return None if host_id in found.obstacles else trial


def _note_blockers(found: Round, host_id: str, drained: Drained) -> None:
    topology = drained.fleet.snapshot.topology
    name = topology.provider(host_id).name if host_id in topology.slots else None
    if lasting := [each for each in drained.blockers if each["host"] == name and not each["temporary"]]:
        _block(found, host_id, lasting)


def _block(found: Round, host_id: str, lasting: list[Blocker]) -> None:
    found.obstacles[host_id] = f"{occupancy.called(lasting[0])} cannot be moved. {lasting[0]['reason']}"
    listed = {each["id"] for each in found.blockers}
    found.blockers = [*found.blockers, *(each for each in lasting if each["id"] not in listed)][:MAX_BLOCKERS]


def _strains_more(trial: Drained, earlier: Drained | None) -> bool:
    """A host that would weaken a soft group waits until the others are back, which may spare the group."""
    before, after = earlier.moved.snapshot if earlier else trial.fleet.snapshot, trial.moved.snapshot
    moving = {step.guest.move_spec.demand.group or "" for step in trial.moved.steps}
    soft = (before.groups[each] for each in moving & before.groups.keys() if groups.is_soft(before.groups[each]))
    return any(groups.total_strain(after, group) > groups.total_strain(before, group) for group in soft)


def leases_on(snapshot: Snapshot, host_ids: Collection[str]) -> frozenset[str]:
    topology = snapshot.topology
    slots = (slot for host_id in host_ids if host_id in topology.slots for slot in topology.tree(host_id))
    return frozenset(lease for slot in slots for lease in snapshot.calendar.leases_on.get(topology.at(slot).id, ()))
