"""What the scheduler would do with requests that are not stored, or not as they are stored: a pass of their own."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from math import inf

from django.conf import settings
from django.utils import timezone

from scheduler import redaction
from scheduler.actions.scheduling.passes import Pass, Run
from scheduler.actions.scheduling.placements import Decided
from scheduler.actors import Actor
from scheduler.engine.decide import Decision
from scheduler.engine.explanation import Explanation
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Invalid
from scheduler.models import Lease, Request, Status
from scheduler.queries.accounting import snapshots
from scheduler.queries.scheduling import forks, outlook
from scheduler.queries.scheduling.queue import Brief
from scheduler.redaction import redacted


def decide(snapshot: Snapshot, units: Sequence[Sequence[Request]]) -> list[Decided]:
    """In turn, up to the first that is not placed. The holds that would be ahead of them bind them."""
    result, fork = Pass(snapshots.head()), forks.for_weighing(snapshot)
    copies = [[copy.copy(request) for request in unit] for unit in units]
    for index, unit in enumerate(copies):
        unit[0].status, unit[0].sequence = Status.REQUESTED_NEW, unit[0].sequence or result.head.revision + 1 + index
    firsts = [unit[0] for unit in copies]
    run = Run(result, fork, list(map(Brief.of, firsts)), [], firsts)
    run.batches = {unit[0].id: unit for unit in copies}
    for first in firsts:
        run.holders.pop(first.id, None)
    for _ in run.through(sum(map(len, copies)) + 1, inf):
        if result.outcomes and not result.outcomes[-1].placed:
            break
    if failure := result.outcomes[-1].failure:
        raise Invalid(failure, code="search_too_large")
    return result.outcomes


def with_wait(snapshot: Snapshot, decided: Decided) -> Decision:
    """The first decision, and for a unit that would wait, when it is expected to start."""
    decision = decided.decisions[0]
    if decided.placed or not all(request.wait for request in decided.unit):
        return decision
    explanation = decision.explanation.copy()
    explanation["expected_start"] = _expected_start(snapshot, decided)
    return replace(decision, explanation=explanation)


def _expected_start(snapshot: Snapshot, decided: Decided) -> datetime | None:
    first = decided.unit[0]
    if decided.victims:
        return timezone.now() + timedelta(seconds=settings.PREEMPTION_GRACE_SECONDS)
    if first.lease and first.lease.status == Lease.Status.PENDING:
        return first.lease.start
    if not snapshot.calendar.endings and not snapshot.calendar.is_booked:
        return None
    return outlook.start_of_unsent(snapshot, decided.unit)


@redacted
def explain(actor: Actor, snapshot: Snapshot, unit: Sequence[Request]) -> Explanation:
    decision = with_wait(snapshot, decide(snapshot, [unit])[0])
    return redaction.with_reason(decision.explanation, decision.tenant_reason)
