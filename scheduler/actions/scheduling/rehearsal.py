"""What the scheduler would do with the queue on a fleet that is not the real one."""

from collections.abc import Sequence
from uuid import UUID

from scheduler.actions.scheduling.passes import decide_unit
from scheduler.engine.decide import take
from scheduler.engine.planning.resumable import Resumable
from scheduler.engine.snapshot import Snapshot
from scheduler.models.requests import PENDING
from scheduler.queries.scheduling import queue
from scheduler.queries.scheduling.queue import Unit


def pending_units(limit: int) -> list[Unit]:
    """The oldest first."""
    units: dict[UUID, Unit] = {}
    for request in queue.rows().filter(status__in=PENDING)[:limit]:
        units.setdefault(request.batch or request.id, []).append(request)
    return list(units.values())


def pending_count() -> int:
    return queue.rows().filter(status__in=PENDING).count()


def offer(fork: Snapshot, units: Sequence[Unit]) -> Resumable[dict[UUID, str]]:
    """Places on the fork what fits, in order. Returns request id → host id."""
    placed, blocked = {}, set()
    for index, unit in enumerate(units):
        if unit[0].shape in blocked:
            continue
        outcome = decide_unit(fork, unit)
        if outcome.placed:
            for request, demand, decision in zip(unit, outcome.demands, outcome.decisions, strict=True):
                take(fork, demand, decision)
                placed[request.id] = str(decision.host)
        else:
            blocked.add(unit[0].shape)
        yield index / len(units)
    return placed
