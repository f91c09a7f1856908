"""One pass over the queue, on a private fork and with no lock held. The worker commits it, and previews do not."""

import heapq
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from math import inf
from uuid import UUID

from scheduler.actions.scheduling.placements import Decided, Placements
from scheduler.actions.scheduling.retries import Sweep
from scheduler.engine.planning.resumable import Resumable, finished
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Ledger, Request, Status
from scheduler.queries.accounting import snapshots
from scheduler.queries.scheduling import queue, recent_sizes
from scheduler.queries.scheduling.queue import ShapeHead

CPU_SECONDS = 0.25
"""Past this, or past its limit of requests, a pass goes on only with projects that have had less than an even part."""


@dataclass
class Pass:
    head: Ledger
    outcomes: list[Decided] = field(default_factory=list)
    new_reasons: list[Decided] = field(default_factory=list)
    """Waiting shapes that still do not fit, but now for another cause."""
    tried_all_waiting: bool = False
    stamp: str | None = None
    """Of the snapshot that it was decided on."""
    tried_shapes: set[str] = field(default_factory=set)
    """Those of which no waiting request is left that could fit."""
    cut_short: bool = False


@dataclass
class _Lane:
    """One project's pending requests, and how much of the pass they have had."""

    requests: Iterator[Request]
    decided: int = 0
    seconds: float = 0


def decide_pass(limit: int, tried: Sweep | None = None) -> Pass:
    # The head is read first, so that whatever happens during the pass counts as not yet seen.
    result = Pass(snapshots.head())
    retry = result.head.opened_revision > result.head.retried_revision
    new, shapes = queue.new_by_project(), queue.waiting_shapes() if retry else []
    due, all_due = (tried or Sweep()).due(shapes, result.head.opened_revision)
    if new or due:
        fork = recent_sizes.fork_with_recent_sizes(snapshots.current())
        result.stamp = fork.stamp
        finished(_Run(result, fork).through(new, due, limit, CPU_SECONDS))
    result.tried_all_waiting = retry and all_due and not result.cut_short
    result.cut_short |= not all_due
    return result


def preview(fork: Snapshot, limit: int, *, without: Collection[UUID] = ()) -> Resumable[dict[UUID, str]]:
    """Places on the fork what the scheduler would. Returns request id → host id."""
    result = Pass(snapshots.head())
    yield from _Run(result, fork, without).through(queue.new_by_project(), queue.waiting_shapes(), limit, inf)
    placed = (zip(each.unit, each.decisions, strict=True) for each in result.outcomes if each.placed)
    return {request.id: str(decision.host) for pairs in placed for request, decision in pairs}


class _Run:
    def __init__(self, result: Pass, fork: Snapshot, left_out: Collection[UUID] = ()) -> None:
        self.result, self.placements, self.seen = result, Placements(fork), set(left_out)
        self.blocked: dict[str, Decided] = {}
        """By shape, the latest unit that did not fit."""

    def through(
        self, new: dict[UUID, Iterator[Request]], shapes: list[ShapeHead], limit: int, seconds: float
    ) -> Resumable[None]:
        by_project = defaultdict(list)
        for head in shapes:
            by_project[head.project_id].append(head)
        lanes = [
            _Lane(self._in_order(new.get(project_id, iter(())), by_project[project_id]))
            for project_id in new.keys() | by_project.keys()
        ]
        fronts = [
            (queue.place_of(first), id(lane), first, lane) for lane in lanes if (first := next(lane.requests, None))
        ]
        heapq.heapify(fronts)
        whole = _Lane(iter(()))
        while fronts:
            *_, request, lane = heapq.heappop(fronts)
            if (whole.decided >= limit and lane.decided >= limit / len(lanes)) or (
                whole.seconds >= seconds and lane.seconds >= seconds / len(lanes)
            ):
                self.result.cut_short = True
                continue
            began = time.thread_time()
            decided = self._decide(request)
            if following := next(lane.requests, None):
                heapq.heappush(fronts, (queue.place_of(following), id(lane), following, lane))
            for tally in (lane, whole):
                tally.decided, tally.seconds = tally.decided + decided, tally.seconds + time.thread_time() - began
            yield min(whole.decided / limit, 1)

    def _in_order(self, new: Iterator[Request], shapes: list[ShapeHead]) -> Iterator[Request]:
        """A shape's later requests join the order only once its first has fitted."""
        firsts = queue.first_rows(shapes)
        fronts = [
            (queue.place_of(first), id(each), first, each) for each in (new, firsts) if (first := next(each, None))
        ]
        heapq.heapify(fronts)
        while fronts:
            *_, request, source = heapq.heappop(fronts)
            yield request
            for each in (source, self._rest_of_shape(request)) if source is firsts else (source,):
                if following := next(each, None):
                    heapq.heappush(fronts, (queue.place_of(following), id(each), following, each))

    def _rest_of_shape(self, first: Request) -> Iterator[Request]:
        blocked, behind = self.blocked, queue.waiting_behind(first)
        while not first.batch and first.shape not in blocked and (request := next(behind, None)):
            yield request
        if (
            first.expires_at
            and not first.batch
            and first.shape in blocked
            and self.placements.snapshot.calendar.bookings
        ):
            # One that expires sooner may fit the gap before a lease.
            for request in queue.expiring_before(blocked[first.shape].unit[0], self.seen):
                yield request
                if blocked[first.shape].unit[0] is request:
                    break
        self.result.tried_shapes.add(first.shape)

    def _decide(self, request: Request) -> int:
        """Returns how many requests the pass must store for it."""
        if request.id in self.seen or not (unit := queue.unit_of(request)):
            return 0
        self.seen.update(each.id for each in [request, *unit])
        decided = self.placements.place(unit)
        if not decided.placed and not decided.failure:
            self.blocked[request.shape] = decided
        if decided.placed or decided.failure or any(each.status == Status.REQUESTED_NEW for each in unit):
            self.result.outcomes.append(decided)
            return len(unit)
        if request.tenant_reason != decided.decisions[0].tenant_reason:
            self.result.new_reasons.append(decided)
        return 0
