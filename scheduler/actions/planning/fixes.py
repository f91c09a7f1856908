"""What would make a waiting request fit. Each fix is tried on a fork, with the rest of the queue competing."""

import copy
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from math import inf
from typing import Any, Literal
from uuid import UUID

import numpy as np
from django.utils import timezone
from typing_extensions import TypedDict

from scheduler import redaction
from scheduler.actions.scheduling import passes, trials
from scheduler.actions.workloads.admission import Admission, RequestChange
from scheduler.actors import Actor
from scheduler.engine import budget, columns
from scheduler.engine.budget import CALL_STEPS, Budget
from scheduler.engine.decide import decide
from scheduler.engine.planning import rebalancing, relocation
from scheduler.engine.planning.relocation import Step
from scheduler.engine.planning.resumable import finished
from scheduler.engine.records import DISABLED_TRAIT, SECOND
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Conflict, Refusal
from scheduler.inputs import parse
from scheduler.models import Request
from scheduler.models.requests import PENDING
from scheduler.queries.accounting import records
from scheduler.queries.catalog import flavors
from scheduler.queries.planning.occupancy import Occupancy
from scheduler.queries.scheduling import outlook, queue
from scheduler.queries.workloads import demands
from scheduler.redaction import Private, redacted

EDITS = ("flavor", "zone", "max_runtime", "priority")
MOST_OF_A_KIND = 3
MAX_TRIED = 100
MAX_QUEUE = 2000
MOST_GAPS_TRIED = 10
MARGIN_SECONDS = 60
"""Time for the user to take the advice."""


class FixMove(TypedDict):
    request: str
    source: str
    destination: str


class Fix(TypedDict):
    kind: Literal["flavor", "zone", "max_runtime", "priority", "enable_host", "moves"]
    summary: Private[str]
    host: Private[str]
    """Where the request would go. For `enable_host` it is the host to enable. Null for tenants."""
    change: dict[str, Any] | None
    """For all kinds but `enable_host` and `moves`: the body to PATCH the request with."""
    moves: list[FixMove]
    """For `moves`: what a plan of the kind `make_room` would do."""


class Fixes(TypedDict):
    fits_now: bool
    results: list[Fix]
    expected_start: datetime | None
    """If nothing is changed. Null if it is not known."""


@redacted
def suggest(actor: Actor, request: Request) -> Fixes:
    """Tenants get only the fixes that they can make themselves."""
    finder = FixFinder(actor, request)
    [decided] = trials.decide(finder.snapshot, [finder.unit])
    if decided.placed:
        return Fixes(fits_now=True, results=[], expected_start=None)
    kinds = [finder.smaller_flavors(), finder.other_zones(), finder.shorter_run(), finder.higher_priority()]
    with Budget(CALL_STEPS):
        found = [fix for kind in kinds for fix in islice(kind, MOST_OF_A_KIND)]
    if actor.sees_fleet:
        found += [fix for kind in (finder.hosts_to_enable(), finder.moves()) for fix in islice(kind, MOST_OF_A_KIND)]
    return Fixes(fits_now=False, results=found, expected_start=outlook.current().starts.get(finder.unit[0].id))


def checked_change(actor: Actor, request: Request, wanted: Mapping[str, str]) -> dict[str, Any] | None:
    """The edit that a fix stands for, if the request would still fit with it."""
    finder = FixFinder(actor, request)
    change = parse(RequestChange, {name: wanted[name] for name in EDITS if wanted.get(name)})
    if change.max_runtime:
        found = finder.with_runtime(change.max_runtime)
    elif change.gives("priority"):
        found = finder.with_priority(change.priority)
    else:
        found = finder.with_flavor(change.flavor) if change.flavor else finder.in_zone(change.zone or "")
    fix = next(found, None)
    return fix["change"] if fix else None


def require_waiting(request: Request) -> None:
    if request.status not in PENDING:
        raise Conflict(f"{request.name} is {request.status}, so it is not waiting.", code="not_waiting")


class FixFinder:
    def __init__(self, actor: Actor, request: Request) -> None:
        require_waiting(request)
        self.actor, self.request, self.occupancy = actor, request, Occupancy()
        self.snapshot, self.unit = self.occupancy.snapshot, queue.unit_of(request) or [request]

    def smaller_flavors(self) -> Iterator[Fix]:
        """Largest first. A flavor that lacks one of its classes, a GPU say, is another thing and not a smaller one."""
        wanted, smaller = self.request.resources, []
        for flavor in flavors.usable(self.actor, self.request.project_id).order_by("name"):
            totals = demands.specs_of_flavor(flavor).query.totals()
            if totals != wanted and totals.keys() >= wanted.keys() and all(totals[n] <= wanted[n] for n in wanted):
                smaller.append((sum(totals[name] / wanted[name] for name in wanted), flavor))
        for _, flavor in sorted(smaller, key=lambda pair: -pair[0])[:MAX_TRIED]:
            yield from self.with_flavor(flavor.name)

    def with_flavor(self, name: str) -> Iterator[Fix]:
        change: dict[str, Any] = {"resources": {}} if self.request.own_resources else {}
        return self._edit("flavor", f"Use the smaller flavor {name}.", {"flavor": name} | change)

    def other_zones(self) -> Iterator[Fix]:
        for zone in columns.zone_names(self.snapshot.topology)[:MAX_TRIED] if self.request.zone else ():
            yield from self.in_zone(zone)

    def in_zone(self, zone: str) -> Iterator[Fix]:
        return self._edit("zone", f"Ask for zone {zone}.", {"zone": zone})

    def shorter_run(self) -> Iterator[Fix]:
        """The longest that ends before a lease or a hold needs the room."""
        calendar, now = self.snapshot.calendar, records.moment(timezone.now())
        gaps = {(each.start - now) // SECOND - MARGIN_SECONDS for each in (calendar.bookings | calendar.holds).values()}
        useful = sorted(gap for gap in gaps if 0 < gap < (self.request.max_runtime or inf))[:MOST_GAPS_TRIED]
        return islice((fix for gap in reversed(useful) for fix in self.with_runtime(gap)), 1)

    def with_runtime(self, seconds: int) -> Iterator[Fix]:
        summary = f"Let it run for at most {timedelta(seconds=seconds)}, so that it ends before its room is needed."
        return self._edit("max_runtime", summary, {"max_runtime": seconds})

    def higher_priority(self) -> Iterator[Fix]:
        """The lowest that is enough."""
        too_low, enough = self.request.priority, self.request.project.max_priority
        best = list(self.with_priority(enough)) if enough > too_low else []
        while best and enough - too_low > 1:
            middle = (too_low + enough) // 2
            if found := list(self.with_priority(middle)):
                best, enough = found, middle
            else:
                too_low = middle
        return iter(best)

    def with_priority(self, priority: int) -> Iterator[Fix]:
        return (
            iter(())
            if self.request.batch
            else self._edit("priority", f"Raise its priority to {priority}.", {"priority": priority})
        )

    def _edit(
        self, kind: Literal["flavor", "zone", "max_runtime", "priority"], summary: str, change: dict[str, Any]
    ) -> Iterator[Fix]:
        if budget.is_spent():
            return
        edited = copy.copy(self.request)
        try:
            Admission(self.actor, self.snapshot).apply(edited, parse(RequestChange, change))
        except Refusal:
            return
        # A class that it did not ask for before could pass its quota.
        if (edited.resources.keys() - self.request.resources.keys()) & edited.project.quota.keys():
            return
        try:
            [outcome] = trials.decide(self.snapshot, [[edited if each.id == edited.id else each for each in self.unit]])
        except Refusal:
            return
        decision = outcome.decisions[[each.id for each in self.unit].index(edited.id)]
        if outcome.placed or outcome.victims:
            more = (f"{summary} {decision.explanation['reason']}", f"{summary} {decision.tenant_reason}")
            said = redaction.reason(*more if outcome.victims else (summary, summary))
            yield Fix(kind=kind, summary=said, host=decision.explanation["host"], change=change, moves=[])

    def hosts_to_enable(self) -> Iterator[Fix]:
        topology, demand = self.snapshot.topology, demands.demand(self.request)
        slots = np.flatnonzero(columns.hosts(topology) & columns.with_trait(topology, DISABLED_TRAIT)).tolist()
        left = frozenset(topology.at(slot).id for slot in slots)
        all_on = relocation.altered(self.snapshot, left, relocation.enabled)
        for _ in range(2 * MOST_OF_A_KIND):
            if not left or not (host_id := decide(all_on, replace(demand, candidate_hosts=left)).host):
                return
            left -= {host_id}
            if self.request.id in self._offer(relocation.altered(self.snapshot, [host_id], relocation.enabled)):
                name = topology.provider(host_id).name
                yield Fix(kind="enable_host", summary=f"Enable host {name}.", host=name, change=None, moves=[])

    def moves(self) -> Iterator[Fix]:
        if steps := self.room_making_steps():
            provider = self.snapshot.topology.provider
            host, names = provider(steps[0].guest.move_spec.host).name, ", ".join(step.guest.name for step in steps)
            listed = [
                FixMove(request=s.guest.name, source=host, destination=provider(s.destination).name) for s in steps
            ]
            notes = (f"{step.guest.name}: {step.note}" for step in steps if step.note)
            summary = " ".join([f"Move {names} off {host}.", *notes])
            yield Fix(kind="moves", summary=summary, host=host, change=None, moves=listed)

    def room_making_steps(self) -> list[Step]:
        ways = rebalancing.ways_to_make_room(self.snapshot, demands.demand(self.request), self.occupancy.movable_on)
        return next(filter(self._gets_the_room, ways[: 2 * MOST_OF_A_KIND]), [])

    def _gets_the_room(self, steps: list[Step]) -> bool:
        """The queue is tried after every move, so another request may take the room before there is enough."""
        trial, placed = self.snapshot, set[UUID]()
        for step in steps:
            trial, [decision] = relocation.carry_out(
                trial, [relocation.bound_for(step.guest.move_spec, step.destination)]
            )
            if not decision.host:
                return False
            placed.update(self._offer(trial, placed))
        return self.request.id in placed

    def _offer(self, fork: Snapshot, placed: Collection[UUID] = ()) -> dict[UUID, str]:
        return finished(passes.preview(fork, MAX_QUEUE, without=placed))
