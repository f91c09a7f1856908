"""One pass over the queue, on a private fork and with no lock held. The worker commits it, and previews do not."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from scheduler.actions.scheduling.placements import Decided, Placements
from scheduler.actions.scheduling.retries import Sweep
from scheduler.engine.planning.resumable import Resumable, finished
from scheduler.engine.queue.dispatch import REPLANNING_ROWS
from scheduler.engine.queue.order import Entry, Rank
from scheduler.engine.records import Booking
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Ledger, Project, Request, Status
from scheduler.queries.accounting import snapshots
from scheduler.queries.scheduling import forks, queue, standing
from scheduler.queries.scheduling.queue import Brief

CPU_SECONDS = 0.25
"""Past this, or past its limit of requests, a pass goes on only with projects that have had less than an even part."""
MISSES_BEFORE_COMMIT = 8
"""A hasty pass that has placed something ends once so many waiting requests in a row do not fit.

It ends at a holder after one miss already, since planning a hold costs as much as several decisions.
"""
FIRST_PROJECTS_READ = 12
LARGEST_PASS = 1000


@dataclass
class Pass:
    head: Ledger
    outcomes: list[Decided] = field(default_factory=list)
    new_reasons: list[Decided] = field(default_factory=list)
    """Waiting shapes that still do not fit, but now for another cause."""
    hold_changes: dict[str, Booking | None] = field(default_factory=dict)
    tried_all_waiting: bool = False
    snapshot: Snapshot | None = None
    """The one that it was decided on."""
    now: datetime = field(default_factory=lambda: timezone.now())
    tried_shapes: set[str] = field(default_factory=set)
    """Those of which no waiting request is left that could fit."""
    cut_short: bool = False

    @property
    def changes_anything(self) -> bool:
        return bool(self.outcomes or self.new_reasons or self.hold_changes or self.tried_all_waiting)


def decide_pass(limit: int, tried: Sweep | None = None, *, review: bool = False, hasty: bool = False) -> Pass:
    """A `review` tries the waiting requests although no room has opened, since time alone can earn a hold.

    A `hasty` pass does not keep a freed slot empty while it tries the rest of a long queue. A full one must follow it.
    """
    # The head is read first, so that whatever happens during the pass counts as not yet seen.
    result = Pass(snapshots.head())
    opened = result.head.opened_revision > result.head.retried_revision
    new, rows = queue.new_requests(limit)
    shapes = queue.waiting_shapes() if opened or review else []
    due, all_due = (tried or Sweep()).due(shapes, result.head.opened_revision) if opened else (shapes, True)
    if new or due:
        result.snapshot = snapshots.current()
        fork = forks.for_weighing(result.snapshot)
        run = Run(result, fork, new, due, rows, replanning_rows=REPLANNING_ROWS * (25 if review else 1))
        finished(run.through(limit, CPU_SECONDS, MISSES_BEFORE_COMMIT if hasty and opened else inf))
    result.tried_all_waiting = opened and all_due and not result.cut_short
    result.cut_short |= not all_due
    return result


def limit_after(ahead: Pass) -> int:
    """In a backlog. A pass reads as many requests as it may decide, so that should be about what it has time for."""
    decided = sum(len(outcome.unit) for outcome in ahead.outcomes)
    return min(max(decided * 5 // 4, settings.SCHEDULER_BATCH_SIZE), LARGEST_PASS)


def decide_after(ahead: Pass, snapshot: Snapshot, projects: Mapping[UUID, Project]) -> Pass:
    """The new requests behind a pass that is being stored. The snapshot and the projects count its picks."""
    result, taken = Pass(ahead.head), {request.id for outcome in ahead.outcomes for request in outcome.unit}
    limit = limit_after(ahead)
    new, _ = queue.new_requests(limit, without=taken)
    run = Run(result, forks.for_weighing(snapshot), new, [], projects=projects)
    finished(run.through(limit, CPU_SECONDS))
    return result


def preview(fork: Snapshot, limit: int, *, without: Collection[UUID] = ()) -> Resumable[dict[UUID, str]]:
    """Places on the fork what the scheduler would. Returns request id → host id."""
    result, (new, rows) = Pass(snapshots.head()), queue.new_requests(limit)
    yield from Run(result, fork, new, queue.waiting_shapes(), rows, left_out=without).through(limit, inf)
    placed = (zip(each.unit, each.decisions, strict=True) for each in result.outcomes if each.placed)
    return {request.id: str(decision.host) for pairs in placed for request, decision in pairs}


@dataclass
class _Spent:
    decided: int = 0
    seconds: float = 0


class Run:
    """Takes the new requests, the first of each waiting shape and the holders in the queue's order.

    A shape's later requests join the order only while those before them get somewhere.
    """

    def __init__(
        self,
        result: Pass,
        fork: Snapshot,
        new: Sequence[Brief],
        shapes: Sequence[Brief],
        rows: Sequence[Request] = (),
        *,
        left_out: Collection[UUID] = (),
        projects: Mapping[UUID, Project] | None = None,
        replanning_rows: int = REPLANNING_ROWS,
    ) -> None:
        self.result, self.holds = result, dict(fork.calendar.holds)
        self.holders = {brief.id: brief for brief in queue.holders(self.holds)}
        self.placements = Placements(fork, result.now, replanning_rows)
        self.rows, self.seen, self.queued = {row.id: row for row in rows}, set(left_out), set[UUID]()
        self.batches: dict[UUID, queue.Unit] = {}
        """Those that are not stored, by their first request."""
        self.due_shapes = {brief.shape for brief in shapes}
        self.owed: set[UUID] = set()
        """Each settles whether its shape is blocked. Were it passed over, the next pass would get no further."""
        self.behind: dict[UUID, Iterator[Request] | None] = dict.fromkeys(brief.id for brief in shapes)
        """For the request that stands for its shape just now, the rest of that shape."""
        briefs = [*self.holders.values(), *new, *shapes]
        competing = {each.project_id for each in briefs}
        known = [projects[id] for id in competing & projects.keys()] if projects else (row.project for row in rows)
        self.projects = standing.projects(competing, known)
        self.order = standing.empty_queue(fork, self.projects.values(), result.now)
        self.page_sizes: dict[str, int] = {}
        for brief in briefs:
            self._push(brief)

    def through(self, limit: int, seconds: float, most_misses: float = inf) -> Resumable[None]:
        whole, by_project, parts = _Spent(), defaultdict[str, _Spent](_Spent), len(self.projects)
        misses = 0
        for entry, place, brief in self.order:
            if misses >= most_misses or (misses and brief.id in self.holders and most_misses < inf):
                self._end_early()
                break
            if brief.id in self.holders and brief.shape not in self.due_shapes:
                self._pass_over(brief)
                continue
            spent = by_project[entry.project]
            too_many = whole.decided >= limit and spent.decided >= limit / parts
            too_long = whole.seconds >= seconds and spent.seconds >= seconds / parts
            if too_many or (too_long and brief.id not in self.owed):
                self.result.cut_short = True
                self._pass_over(brief)
                continue
            began = time.thread_time()
            decided = self._take(entry, place, brief)
            took = time.thread_time() - began
            for tally in (spent, whole):
                tally.decided, tally.seconds = tally.decided + decided, tally.seconds + took
            misses = misses + 1 if whole.decided and not decided else 0
            yield min(whole.decided / limit, 1)
        self.result.hold_changes = self.placements.dispatcher.hold_changes()

    def _end_early(self) -> None:
        """The next pass starts from the front again, so that nothing overtakes the shapes that this one tried."""
        self.result.cut_short, self.result.tried_shapes = True, set()
        self.placements.dispatcher.keep(*(str(id) for id in self.holders if id not in self.seen))

    def _push(self, brief: Brief) -> bool:
        if is_new := brief.id not in self.queued and brief.project_id in self.projects:
            self.queued.add(brief.id)
            self.order.push(standing.entry(brief, self.holds), brief)
        return is_new

    def _pass_over(self, brief: Brief) -> None:
        """If it has a hold, that still binds those behind it."""
        if brief.id in self.holders:
            self.placements.dispatcher.keep(str(brief.id))
            if self.projects[brief.project_id].queue_over_quota and (request := self._row(brief)):
                self.placements.quotas.add(queue.unit_of(request))

    def _row(self, brief: Brief) -> Request | None:
        """Reads it with the next few of its project and of the projects that follow, and more each time."""
        if brief.id not in self.rows:
            wanted, own = {brief.id}, str(brief.project_id)
            following = self.order.first_projects(max(FIRST_PROJECTS_READ, 8 * len(self.page_sizes)))
            for project in {own, *following}.difference(self.page_sizes.keys() - {own}):
                size = self.page_sizes.get(project, queue.FIRST_PAGE)
                self.page_sizes[project] = min(4 * size, queue.LARGEST_PAGE)
                wanted.update(each.id for each in self.order.next_in(project, size))
            self.rows |= {row.id: row for row in queue.pending_rows(wanted - self.rows.keys(), self.projects)}
        return self.rows.get(brief.id)

    def _take(self, entry: Entry, place: Rank, brief: Brief) -> int:
        """Returns how many requests the pass must store for it."""
        request = self._row(brief)
        if request is None:
            self.result.cut_short = True  # It left the queue just now, so another stands for its shape.
            return 0
        if request.id in self.seen:
            self._follow(request, None)
            return 0
        if not (unit := self.batches.get(request.id) or queue.unit_of(request)):
            return 0
        self.seen.update(each.id for each in unit)
        decided = self.placements.decide(unit, entry, place)
        if decided.placed:
            self.order.note_placed(entry, _totals(unit))
        self._follow(request, decided)
        is_new = any(each.status == Status.REQUESTED_NEW for each in unit)
        if decided.placed or decided.failure or decided.victims or is_new:
            self.result.outcomes.append(decided)
            return len(unit)
        if request.tenant_reason != decided.decisions[0].tenant_reason:
            self.result.new_reasons.append(decided)
        return 0

    def _follow(self, request: Request, decided: Decided | None) -> None:
        """Lets the next request of the shape into the order, if this one stood for it and the next has a chance."""
        if request.id not in self.behind:
            return
        rest = self.behind.pop(request.id)
        if request.batch:
            rest = iter(())
        elif decided is None or decided.placed or decided.failure or decided.holding:
            rest = rest or queue.waiting_behind(request)
        elif request.expires_at and self.placements.snapshot.calendar.is_booked and not isinstance(rest, _Sooner):
            rest = _Sooner(queue.expiring_before(request, self.seen))
        else:
            rest = iter(())
        for following in rest:
            if self._push(Brief.of(following)):
                self.rows[following.id], self.behind[following.id] = following, rest
                if decided and not (decided.placed or decided.failure or decided.victims):
                    self.owed.add(following.id)
                return
        self.result.tried_shapes.add(request.shape)


class _Sooner(Iterator[Request]):
    """Requests of a blocked shape that expire sooner, and so may fit the gap before a lease or a hold."""

    def __init__(self, requests: Iterator[Request]) -> None:
        self._requests = requests

    def __next__(self) -> Request:
        return next(self._requests)


def _totals(unit: queue.Unit) -> dict[str, int]:
    return unit[0].resources if len(unit) == 1 else sum((Counter(each.resources) for each in unit), Counter())
