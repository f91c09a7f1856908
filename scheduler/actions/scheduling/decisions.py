"""Writes the scheduler's checked decisions: statuses, claims and explanations, in a few statements."""

from uuid import UUID

from scheduler.actions.accounting import claims
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.scheduling.placements import Decided
from scheduler.actions.workloads import statuses
from scheduler.db import rows
from scheduler.engine import decide
from scheduler.models import Consumer, Decision, Request, Status
from scheduler.models.ledger import DECISION_BUCKETS
from scheduler.queries.scheduling import queue

CONSUMER_TYPES = {"vm": "INSTANCE", "container": "CONTAINER", "baremetal": "BAREMETAL"}


class DecisionWriter:
    def __init__(self, tx: Write) -> None:
        self.tx = tx
        self.parked = False
        self.changed: dict[object, Request] = {}
        self.holdings: list[claims.Holding] = []
        self.explanations: dict[UUID, rows.Values] = {}

    def add(self, outcome: Decided) -> None:
        self.changed |= {request.id: request for request in outcome.unit}
        for request in outcome.unit:
            if request.status == Status.REQUESTED_NEW:
                self._count_time_in_queue(request)
        if outcome.failure:
            for request in outcome.unit:
                self._fail(request, outcome.failure, None)
            return
        may_wait = all(request.wait for request in outcome.unit)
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

    def give_new_reason(self, outcome: Decided) -> None:
        decision = outcome.decisions[0]
        alike = queue.rows().filter(status=Status.WAITING, shape=outcome.unit[0].shape)
        for request in alike.exclude(tenant_reason=decision.tenant_reason):
            if request.id not in self.changed:
                self.add(Decided([request], decisions=[decision]))

    def _count_time_in_queue(self, request: Request) -> None:
        times, seconds = self.tx.ledger.decision_times, max(0.0, (self.tx.now - request.status_at).total_seconds())
        bucket = str(next(bound for bound in DECISION_BUCKETS if seconds <= bound))
        times[bucket], times["sum"] = times.get(bucket, 0) + 1, times.get("sum", 0) + seconds

    def _fail(self, request: Request, reason: str | None, tenant_reason: str | None) -> None:
        self.tx.audit("request", request, {"status": request.status}, {"status": Status.ERROR}, "gave up on")
        statuses.change(self.tx, request, Status.ERROR, reason, tenant_reason)

    def _place(self, request: Request, decision: decide.Decision) -> None:
        if request.status == Status.WAITING:
            statuses.change(self.tx, request, Status.REQUESTED_NEW)
        request.host_id, request.batch = UUID(decision.host), None
        request.scheduled_at = self.tx.now
        self.tx.audit("request", request, {"host": None}, {"host": decision.explanation["host"]}, "placed")
        statuses.change(self.tx, request, Status.SCHEDULED_DEPLOY)
        self.holdings.append(claims.Holding(consumer_for(request), decision.allocation, request.expires_at))

    def store(self) -> None:
        claims.replace(self.tx, hold=self.holdings)
        statuses.store(self.tx, list(self.changed.values()), only=["host", "batch", "scheduled_at"])
        rows.insert_values(Decision, list(self.explanations.values()), or_update=["time", "explanation"])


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
    )
