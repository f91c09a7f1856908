"""Works out a plan's steps and blockers. It only reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field

from scheduler.actions.planning import drains, fixes, maintenance_rounds
from scheduler.actors import SCHEDULER, Actor
from scheduler.engine import columns
from scheduler.engine.planning import rebalancing
from scheduler.engine.planning.relocation import Step
from scheduler.engine.planning.resumable import Resumable
from scheduler.engine.records import GUESTS
from scheduler.errors import Invalid
from scheduler.inputs import Input, Name, Reference
from scheduler.models import Aggregate, Plan, PlanStep, Provider
from scheduler.models.requests import PENDING
from scheduler.queries import lookup
from scheduler.queries.accounting import snapshots
from scheduler.queries.fleet.impact import LeaseOutcome
from scheduler.queries.load import rebalancing as by_load
from scheduler.queries.planning import occupancy, plan_hosts
from scheduler.queries.planning.occupancy import Blocker, Occupancy
from scheduler.queries.planning.plans import Gain
from scheduler.queries.scheduling import queue
from scheduler.queries.workloads import requests

MAX_HOSTS = 5000
MAX_BUDGET = 1000
MAX_AT_ONCE = 50
_FIELDS = {
    "drain": {"hosts", "aggregate"},
    "rebalance": {"goal", "budget", "aggregate", "zone"},
    "make_room": {"request"},
    "maintenance": {"hosts", "aggregate", "at_once", "return_timeout"},
}

_GOAL_NAMES = {"even": "Even out", "empty": "Empty hosts in", "load": "Cool hot hosts in"}


class NewPlan(Input):
    kind: Literal["drain", "rebalance", "make_room", "maintenance"] = "drain"
    hosts: Annotated[list[Reference], Field(max_length=MAX_HOSTS)] = []
    aggregate: Reference | None = None
    """A drain or a maintenance takes the hosts that are in it now. A rebalance stays within it."""
    zone: Name | None = None
    goal: Literal["even", "empty", "load"] = "even"
    budget: Annotated[int, Field(ge=1, le=MAX_BUDGET)] = 10
    """The most moves that a rebalance may make."""
    request: Reference | None = None
    """The waiting request to make room for."""
    at_once: Annotated[int, Field(ge=1, le=MAX_AT_ONCE)] = 1
    """The most hosts that a maintenance has out of service together."""
    return_timeout: Annotated[int, Field(ge=1, le=7 * 86400)] = 900
    """The seconds for which a maintenance waits for a host to come back, before it pauses."""


@dataclass
class Proposal:
    steps: list[PlanStep] = field(default_factory=list)
    blockers: list[Blocker] = field(default_factory=list)
    gain: Gain | None = None
    seen: str = ""
    leases: list[LeaseOutcome] = field(default_factory=list)
    round: maintenance_rounds.Round | None = None


def draft(actor: Actor, data: NewPlan) -> Plan:
    """A row that is not stored yet, with every reference looked up."""
    actor.require_admin("make plans")
    given = {name for name in data.model_fields_set if getattr(data, name)}
    for name in sorted(given - _FIELDS[data.kind] - {"kind"}):
        raise Invalid(f"A plan of the kind {data.kind} takes no {name}.", field=name)
    aggregate = lookup.resolve(Aggregate.objects.all(), data.aggregate, "aggregate") if data.aggregate else None
    question: dict[str, Any]
    if data.kind in ("drain", "maintenance"):
        named = lookup.resolve_all(Provider.objects.filter(is_host=True), data.hosts, "host", "hosts")
        hosts = {*named, *(aggregate.providers.filter(is_host=True) if aggregate else ())}
        if not 0 < len(hosts) <= MAX_HOSTS:
            raise Invalid(f"Name from 1 to {MAX_HOSTS:,} hosts, or an aggregate that has them.", field="hosts")
        what = [each.name for each in (aggregate, *named) if each]
        verb = "Drain" if data.kind == "drain" else "Maintain"
        name = f"{verb} {', '.join(what[:3])}{f' and {len(what) - 3:,} more' if len(what) > 3 else ''}"
        question = {"hosts": sorted(str(host.id) for host in hosts)}
        if data.kind == "maintenance":
            question = {
                "hosts": _maintenance_order(named, hosts),
                **data.model_dump(include={"at_once", "return_timeout"}),
            }
    elif data.kind == "rebalance":
        zone = data.zone and lookup.known_zone(columns.zone_names(snapshots.current().topology), data.zone)
        where = ", ".join(filter(None, [aggregate.name if aggregate else None, zone and f"zone {zone}"])) or "the fleet"
        name = f"{_GOAL_NAMES[data.goal]} {where}"
        question = {
            "goal": data.goal,
            "budget": data.budget,
            "zone": zone,
            "aggregate": aggregate and str(aggregate.id),
        }
    elif data.request:
        request = requests.find(actor, data.request)
        fixes.require_waiting(request)
        name, question = f"Make room for {request.name}", {"request": str(request.id)}
    else:
        raise Invalid("Name the request to make room for.", field="request")
    return Plan(name=name[:255], kind=data.kind, owner=actor.name, question=question)


def propose(plan: Plan) -> Resumable[Proposal]:
    """What is left to do, given the fleet as it is and the moves that the plan has made."""
    made = [] if plan._state.adding else list(plan.steps.exclude(status__in=["PENDING", "SKIPPED"]))
    if plan.kind == Plan.Kind.DRAIN:
        return (yield from _drain(plan.question["hosts"], made))
    if plan.kind == Plan.Kind.MAINTENANCE:
        return (yield from _maintenance(plan, made))
    if plan.kind == Plan.Kind.REBALANCE:
        return (yield from _rebalance(plan, made))
    request = queue.rows().filter(id=plan.question["request"], status__in=PENDING).first()
    if request is None or len(made) >= 2 * rebalancing.MAX_MOVES_FOR_ROOM:
        return Proposal()
    finder = fixes.FixFinder(SCHEDULER, request)
    return Proposal(_rows(finder.occupancy, finder.room_making_steps()))


def _drain(host_ids: list[str], made: list[PlanStep]) -> Resumable[Proposal]:
    seen = occupancy.digest(host_ids)
    found = yield from drains.work_out(host_ids, made)
    return Proposal(_rows(found.fleet, found.moved.steps), found.blockers, seen=seen, leases=found.leases)


def _maintenance(plan: Plan, made: list[PlanStep]) -> Resumable[Proposal]:
    seen = "" if plan._state.adding else plan_hosts.digest(plan)
    found = yield from maintenance_rounds.next_round(plan, made)
    steps = _rows(found.drained.fleet, found.drained.moved.steps) if found.drained else []
    passing = [each for each in found.drained.blockers if each["temporary"]] if found.drained else []
    return Proposal(steps, found.blockers + passing, seen=seen, leases=found.leases, round=found)


def _maintenance_order(named: list[Provider], hosts: set[Provider]) -> list[str]:
    """Named hosts as they were given. Then the emptiest first, so that there are soon finished hosts to move to."""
    snapshot = snapshots.current()
    slots, guests = snapshot.topology.slots, snapshot.used(GUESTS)
    rest = (host for host in hosts - set(named) if str(host.id) in slots)
    return [str(host.id) for host in (*named, *sorted(rest, key=lambda host: (guests[slots[str(host.id)]], host.name)))]


def _rebalance(plan: Plan, made: list[PlanStep]) -> Resumable[Proposal]:
    question, fleet, tried = plan.question, Occupancy(), {str(step.request_id) for step in made}
    topology = fleet.snapshot.topology
    within = columns.in_aggregate(topology, question["aggregate"]) if question["aggregate"] else columns.hosts(topology)
    if question["zone"]:
        within = within & topology.where(lambda zone: zone == question["zone"], columns.zone)
    searches: dict[str, tuple[str, Callable[..., Resumable[rebalancing.Rebalance]]]] = {
        "even": ("imbalance", rebalancing.even_out),
        "empty": ("hosts_in_use", rebalancing.empty_hosts),
        "load": ("overload", partial(by_load.search, plan.id)),
    }
    measure, search = searches[question["goal"]]
    found = yield from search(
        fleet.snapshot,
        within,
        question["budget"] - len(made),
        lambda host_id: [guest for guest in fleet.movable_on(host_id) if guest.id not in tried],
    )
    gain = Gain(measure=measure, before=round(found.before, 4), after=round(found.after, 4))
    return Proposal(_rows(fleet, found.steps), gain=gain)


def _rows(fleet: Occupancy, steps: Sequence[Step]) -> list[PlanStep]:
    provider = fleet.snapshot.topology.provider
    return [
        PlanStep(
            request_id=UUID(step.guest.id),
            name=step.guest.name,
            project=step.guest.project,
            source_id=UUID(step.guest.move_spec.host),
            source=provider(step.guest.move_spec.host).name,
            destination_id=UUID(step.destination),
            destination=provider(step.destination).name,
            together=UUID(step.together) if step.together else None,
            gain=step.gain and round(step.gain, 4),
            reason=step.note,
        )
        for step in steps
    ]
