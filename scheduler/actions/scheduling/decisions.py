"""Writes the scheduler's checked decisions: statuses, claims and explanations, in a few statements."""

from bisect import bisect_left
from collections import defaultdict
from datetime import datetime, timedelta
from uuid import UUID

from scheduler.actions.accounting import claims
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.networks import interfaces
from scheduler.actions.scheduling.placements import Decided
from scheduler.actions.workloads import statuses
from scheduler.db import rows
from scheduler.engine import decide
from scheduler.engine.queue import order
from scheduler.models import Consumer, Decision, Project, Request, Status
from scheduler.models.ledger import DECISION_BUCKETS
from scheduler.queries.accounting import records
from scheduler.queries.networks import wiring
from scheduler.queries.scheduling import queue, standing

CONSUMER_TYPES = {"vm": "INSTANCE", "container": "CONTAINER", "baremetal": "BAREMETAL"}
REASONS_PER_SHAPE, REASONS_PER_PASS = 100, 1000
"""A cause can change with every freed slot, so those far back in a long queue keep the reason that they were given."""


class DecisionWriter:
    def __init__(self, tx: Write, decided_at: datetime) -> None:
        self.tx, self.decided_at = tx, decided_at
        self.parked = False
        self.changed: dict[object, Request] = {}
        self.holdings: list[claims.Holding] = []
        self.explanations: dict[UUID, rows.Values] = {}

    def add(self, outcome: Decided) -> None:
        for request in outcome.unit:
            self.changed[request.id] = request
            if request.status == Status.REQUESTED_NEW:
                self._count_time_in_queue(request)
        if outcome.failure:
            for request in outcome.unit:
                self._fail(request, outcome.failure, None)
            return
        may_wait = not outcome.placed and all(request.wait for request in outcome.unit)
        for request, decision in zip(outcome.unit, outcome.decisions, strict=True):
            explained = {"request_id": request.id, "time": self.tx.now, "explanation": decision.explanation}
            self.explanations[request.id] = explained
            if decision.host:
                self._place(request, decision)
            elif may_wait:
                self.parked = True
                statuses.change(
                    self.tx, request, Status.WAITING, decision.explanation["reason"], decision.tenant_reason
                )
            else:
                self._fail(request, decision.explanation["reason"], decision.tenant_reason)

    def give_new_reasons(self, outcomes: list[Decided]) -> None:
        holders = {*self.tx.snapshot.calendar.holds, *(str(each.unit[0].id) for each in outcomes if each.holding)}
        most = max(1, min(REASONS_PER_SHAPE, REASONS_PER_PASS // max(len(outcomes), 1)))
        for outcome in outcomes:
            first, decision = outcome.unit[0], outcome.decisions[0]
            alike = queue.rows().filter(status=Status.WAITING, shape=first.shape)
            if not first.batch:
                # One that has a hold waits for another cause than the rest of its shape.
                others = alike.exclude(id__in=holders - {str(first.id)})[:most]
                alike = alike.filter(id=first.id) if outcome.holding else others
            for request in alike:
                if request.id not in self.changed and request.tenant_reason != decision.tenant_reason:
                    self.add(Decided([request], decisions=[decision]))

    def _count_time_in_queue(self, request: Request) -> None:
        times, seconds = self.tx.ledger.decision_times, max(0.0, (self.tx.now - request.status_at).total_seconds())
        bucket = str(DECISION_BUCKETS[bisect_left(DECISION_BUCKETS, seconds)])
        times[bucket], times["sum"] = times.get(bucket, 0) + 1, times.get("sum", 0) + seconds

    def _fail(self, request: Request, reason: str | None, tenant_reason: str | None) -> None:
        self.tx.audit("request", request, {"status": request.status}, {"status": Status.ERROR}, "gave up on")
        statuses.change(self.tx, request, Status.ERROR, reason, tenant_reason)

    def _place(self, request: Request, decision: decide.Decision) -> None:
        if request.status == Status.WAITING:
            statuses.change(self.tx, request, Status.REQUESTED_NEW)
        request.host_id, request.batch = UUID(decision.host), None
        request.scheduled_at = self.tx.now
        if request.max_runtime:
            # The time that the pick was checked for, which is a moment before it is stored.
            request.runs_until = self.decided_at + timedelta(seconds=request.max_runtime)
        self.tx.audit("request", request, {"host": None}, {"host": decision.explanation["host"]}, "placed")
        statuses.change(self.tx, request, Status.SCHEDULED_DEPLOY)
        self.holdings.append(claims.Holding(consumer_for(request), decision.allocation, request.ends_at, of=request))

    def store(self) -> None:
        claims.replace(self.tx, hold=self.holdings)
        interfaces.give(self.tx, [each for each in self.changed.values() if each.networks and each.host_id])
        statuses.store(self.tx, list(self.changed.values()), only=["host", "batch", "scheduled_at", "runs_until"])
        rows.insert_values(Decision, list(self.explanations.values()), or_update=["time", "explanation"])
        self._note_overdue_served()

    def _note_overdue_served(self) -> None:
        priorities, now = defaultdict(set), records.moment(self.decided_at)
        for request in standing.overdue((each for each in self.changed.values() if each.host_id), self.decided_at):
            priorities[request.project_id].add(request.priority)
        for project in Project.objects.filter(id__in=priorities) if priorities else ():
            recent = {key: at for key, at in project.overdue_served.items() if now - at < order.OVERDUE_AFTER}
            project.overdue_served = recent | {str(priority): now for priority in priorities[project.id]}
            project.save(update_fields=["overdue_served"])


def consumer_for(request: Request) -> Consumer:
    return Consumer.new(
        id=request.id,
        kind=Consumer.Kind.REQUEST,
        project=str(request.project_id),
        user=str(request.owner_id or request.owner),
        type=CONSUMER_TYPES[request.kind],
        host_id=request.host_id,
        group_id=request.group_id,
        lease_id=request.lease_id,
        guest=True,
        busy=True,
        plugs=wiring.plugs(request),
    )
