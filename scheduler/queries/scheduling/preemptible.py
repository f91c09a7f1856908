"""The guests that a pass may preempt. They are read once, and only if a request that does not fit could use them."""

from datetime import datetime, timedelta
from functools import cached_property
from uuid import UUID

from django.conf import settings
from django.db.models import OuterRef, QuerySet, Subquery

from scheduler.engine.queue import fair_share
from scheduler.engine.queue.preemption import Candidate
from scheduler.engine.records import Allocation
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Consumer, Request, Status
from scheduler.models.requests import PREEMPTIBLE
from scheduler.queries.accounting import records
from scheduler.queries.moves import movability
from scheduler.queries.networks import wiring
from scheduler.queries.scheduling import standing

MOST_READ = 20_000
"""The lowest in priority."""


def _unclaimed() -> QuerySet[Request]:
    """A lease's room is not the queue's to give, and a guest that is moving holds two places."""
    return Request.objects.filter(lease=None, move_id=None, preempted_for=None).exclude(host=None)


def may_be_stopped() -> QuerySet[Request]:
    return _unclaimed().filter(PREEMPTIBLE).exclude(status=Status.REQUESTED_DELETE)


def leaving(now: datetime) -> QuerySet[Request]:
    lately = now - timedelta(seconds=settings.OVERDUE_SECONDS)
    return _unclaimed().filter(status=Status.REQUESTED_DELETE, status_at__gte=lately)


class StoredGuests:
    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self.snapshot, self.now = snapshot, now
        self._allocations: dict[UUID, Allocation] = {}
        self._below: dict[int, list[Candidate]] = {}

    def below(self, priority: int) -> list[Candidate]:
        if self._lowest is None or self._lowest >= priority:
            return []
        if priority not in self._below:
            self._below[priority] = [each for each in self._all if each.leaving or each.priority < priority]
        return self._below[priority]

    def allocation(self, candidate: Candidate) -> Allocation:
        if UUID(candidate.id) not in self._allocations:
            neighbours = [UUID(each.id) for each in self._all if each.host == candidate.host]
            held = movability.allocations(neighbours)
            self._allocations |= {id: held[id] for id in neighbours}
        slots = self.snapshot.topology.slots
        return {provider: each for provider, each in self._allocations[UUID(candidate.id)].items() if provider in slots}

    def any_going_for(self, unit_id: str) -> bool:
        going = Request.objects.filter(preempted_for=unit_id)
        lately = self.now - timedelta(seconds=settings.OVERDUE_SECONDS)
        return going.exclude(preempt_at=None, status_at__lt=lately).exists()

    @cached_property
    def _lowest(self) -> int | None:
        return Request.objects.filter(PREEMPTIBLE).order_by("priority").values_list("priority", flat=True).first()

    @cached_property
    def _all(self) -> list[Candidate]:
        return [*self._read(may_be_stopped().order_by("priority"), False), *self._read(leaving(self.now), True)]

    def _read(self, requests: QuerySet[Request], is_leaving: bool) -> list[Candidate]:
        capacity, slots = standing.capacity(self.snapshot.topology), self.snapshot.topology.slots
        columns = ("id", "project__name", "name", "host_id", "priority", "resources", "scheduled_at", "group_id")
        consumer = Consumer.objects.filter(id=OuterRef("id"))
        ends, busy = Subquery(consumer.values("ends_at")), Subquery(consumer.values("busy"))
        wired = wiring.held(requests) if self.snapshot.plugs else {}
        return [
            Candidate(
                id=str(id),
                name=f"{project}/{name}",
                host=str(host_id),
                priority=priority,
                amounts=tuple(sorted(amounts.items())),
                lost_work=fair_share.dominant(amounts, capacity) * (self.now - (placed or self.now)).total_seconds(),
                group=str(group_id) if group_id else None,
                until=records.moment(end) if end else None,
                leaving=is_leaving,
                wiring=wired.get(id),
                busy=bool(is_busy),
            )
            for id, project, name, host_id, priority, amounts, placed, group_id, end, is_busy in requests.values_list(
                *columns, ends, busy
            )[:MOST_READ]
            if str(host_id) in slots
        ]
