"""The scheduler's first half: decide a batch of pending requests on a private snapshot, holding no lock."""

import heapq
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

from scheduler.engine.batches import decide_together
from scheduler.engine.decide import Decision, decide, take
from scheduler.engine.demand import Demand
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Refusal
from scheduler.models import Ledger, Request, Status
from scheduler.queries.accounting import snapshots
from scheduler.queries.scheduling import queue, recent_sizes
from scheduler.queries.scheduling.queue import Unit
from scheduler.queries.workloads import demands

logger = logging.getLogger(__name__)


@dataclass
class Decided:
    unit: Unit
    demands: list[Demand] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    failure: str | None = None
    """Set when the engine could not decide."""

    @property
    def placed(self) -> bool:
        return bool(self.decisions and self.decisions[0].host)


@dataclass
class Pass:
    head: Ledger
    outcomes: list[Decided] = field(default_factory=list)
    new_reasons: list[Decided] = field(default_factory=list)
    """Waiting shapes that still do not fit, but now for another cause."""
    tried_all_waiting: bool = False
    stamp: str | None = None
    """Of the snapshot that it was decided on."""


def decide_unit(snapshot: Snapshot, unit: Unit) -> Decided:
    try:
        wanted = [demands.demand(request) for request in unit]
        if len(unit) == 1:
            return Decided(unit, wanted, [decide(snapshot, wanted[0])])
        return Decided(unit, wanted, decide_together(snapshot, wanted, [request.name for request in unit]))
    except Refusal as refusal:
        return Decided(unit, failure=refusal.message)
    except Exception:
        logger.exception("Deciding request %s failed", unit[0].id)
        return Decided(unit, failure="The scheduler failed on this request. The server's log has the cause.")


def decide_pass(limit: int) -> Pass:
    # The head is read first, so that whatever happens during the pass counts as not yet seen.
    plan = Pass(snapshots.head())
    retry = plan.head.opened_revision > plan.head.retried_revision
    new = queue.new_requests(limit)
    waiting = queue.oldest_of_each_waiting_shape() if retry else []
    plan.tried_all_waiting = retry
    if not new and not waiting:
        return plan
    snapshot = recent_sizes.fork_with_recent_sizes(snapshots.current())
    plan.stamp = snapshot.stamp
    blocked: dict[str, Decided] = {}
    batches, retried = set(), 0

    def while_it_fits(first: Request) -> Iterator[Request]:
        behind = queue.waiting_behind(first)
        request: Request | None = first
        while request:
            yield request
            request = None if first.batch or first.shape in blocked else next(behind, None)
        if first.expires_at and not first.batch and first.shape in blocked and snapshot.calendar.bookings:
            # One that expires sooner may fit the gap before a lease.
            for request in queue.expiring_before(
                blocked[first.shape].unit[0], {each.unit[0].id for each in plan.outcomes}
            ):
                yield request
                if blocked[first.shape].unit[0] is request:
                    break

    for request in heapq.merge(new, *map(while_it_fits, waiting), key=lambda request: request.sequence):
        if request.batch and request.batch in batches:
            continue
        if retried >= limit:
            plan.tried_all_waiting = False
            break
        batches.add(request.batch)
        if not (unit := queue.unit_of(request)):
            continue
        outcome = decide_unit(snapshot, unit)
        if outcome.placed:
            for demand, decision in zip(outcome.demands, outcome.decisions, strict=True):
                take(snapshot, demand, decision)
        elif not outcome.failure:
            blocked[request.shape] = outcome
        if outcome.placed or outcome.failure or any(each.status == Status.REQUESTED_NEW for each in unit):
            plan.outcomes.append(outcome)
            retried += len(unit) * (request.status == Status.WAITING)
        elif request.tenant_reason != outcome.decisions[0].tenant_reason:
            plan.new_reasons.append(outcome)
    return plan
