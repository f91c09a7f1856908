"""The scheduler's second half: under the lock, check that a plan still holds and write it."""

from uuid import UUID

from django.conf import settings

from scheduler.actions import claims, lease_clock, ledger, quotas, rows, statuses
from scheduler.actions.ledger import Write
from scheduler.actions.planning import Outcome, Plan, decide_unit, make_plan
from scheduler.actors import SCHEDULER
from scheduler.engine import decide
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Consumer, Decision, Request, Status
from scheduler.models.ledger import DECISION_BUCKETS
from scheduler.models.requests import PENDING
from scheduler.queries import demands, queue
from scheduler.queries.chunks import chunked

CONSUMER_TYPES = {"vm": "INSTANCE", "container": "CONTAINER", "baremetal": "BAREMETAL"}


def schedule_pending() -> None:
    while schedule_batch():
        pass


def schedule_batch() -> bool:
    """One pass. True if another might find more to do."""
    lease_clock.advance()
    plan = make_plan(settings.SCHEDULER_BATCH_SIZE)
    if plan.outcomes or plan.new_reasons or plan.tried_all_waiting:
        with ledger.write(SCHEDULER) as tx:
            commit(tx, plan)
    return bool(plan.outcomes)


def commit(tx: Write, plan: Plan) -> None:
    head, outcomes = plan.head, plan.outcomes
    if tx.began_at_revision != head.revision:
        outcomes = _still_true(tx.snapshot.fork(), outcomes)
    writer = _Writer(tx)
    for outcome in outcomes:
        writer.add(outcome)
    for outcome in plan.new_reasons:
        writer.give_new_reason(outcome)
    writer.store()
    if plan.tried_all_waiting:
        tx.ledger.retried_revision = max(tx.ledger.retried_revision, head.opened_revision)
    # Room that opened during the pass, or that a dropped pick did not take, has not been offered to those who wait.
    if len(outcomes) < len(plan.outcomes) or (writer.parked and tx.ledger.opened_revision > head.opened_revision):
        tx.retry_waiting()


def _still_true(snapshot: Snapshot, outcomes: list[Outcome]) -> list[Outcome]:
    """Others wrote since the plan was made. What is dropped here stays pending, and the next pass decides it again."""
    ids = (request.id for outcome in outcomes for request in outcome.unit)
    stored = {row.id: row for some in chunked(ids) for row in queue.rows().filter(id__in=some, status__in=PENDING)}
    kept = []
    for outcome in outcomes:
        if any(each.id not in stored or stored[each.id].revision != each.revision for each in outcome.unit):
            continue
        outcome.unit = [stored[request.id] for request in outcome.unit]
        if not outcome.failure and outcome.demands != [demands.demand(request) for request in outcome.unit]:
            continue
        if not outcome.placed and not outcome.failure and not all(request.wait for request in outcome.unit):
            # Giving up is for good, so it must be true now.
            outcome = decide_unit(snapshot, outcome.unit)
        if outcome.placed:
            trial = snapshot.fork() if len(outcome.unit) > 1 else snapshot
            if not all(_retake(trial, *pick) for pick in zip(outcome.demands, outcome.decisions, strict=True)):
                continue
            snapshot = trial
        kept.append(outcome)
    return kept


def _retake(snapshot: Snapshot, demand: decide.Demand, decision: decide.Decision) -> bool:
    if holds := decide.still_holds(snapshot, demand, decision):
        decide.take(snapshot, demand, decision)
    return holds


class _Writer:
    def __init__(self, tx: Write) -> None:
        self.tx = tx
        self.parked = False
        self.changed: dict[object, Request] = {}
        self.failed: list[Request] = []
        self.holdings: list[claims.Holding] = []
        self.explanations: list[Decision] = []

    def add(self, outcome: Outcome) -> None:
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
            self.explanations.append(Decision(request.id, self.tx.now, decision.explanation))
            if decision.host:
                self._place(request, decision)
            elif may_wait:
                self.parked = True
                statuses.change(
                    self.tx, request, Status.WAITING, decision.explanation["reason"], decision.tenant_reason
                )
            else:
                self._fail(request, decision.explanation["reason"], decision.tenant_reason)

    def give_new_reason(self, outcome: Outcome) -> None:
        decision = outcome.decisions[0]
        alike = queue.rows().filter(status=Status.WAITING, shape=outcome.unit[0].shape)
        for request in alike.exclude(tenant_reason=decision.tenant_reason):
            if request.id not in self.changed:
                self.add(Outcome([request], decisions=[decision]))

    def _count_time_in_queue(self, request: Request) -> None:
        times, seconds = self.tx.ledger.decision_times, max(0.0, (self.tx.now - request.status_at).total_seconds())
        bucket = str(next(bound for bound in DECISION_BUCKETS if seconds <= bound))
        times[bucket], times["sum"] = times.get(bucket, 0) + 1, times.get("sum", 0) + seconds

    def _fail(self, request: Request, reason: str | None, tenant_reason: str | None) -> None:
        self.failed.append(request)
        statuses.change(self.tx, request, Status.ERROR, reason, tenant_reason)

    def _place(self, request: Request, decision: decide.Decision) -> None:
        if request.status == Status.WAITING:
            statuses.change(self.tx, request, Status.REQUESTED_NEW)
        request.host_id, request.batch = UUID(decision.host), None
        request.scheduled_at = self.tx.now
        statuses.change(self.tx, request, Status.SCHEDULED_DEPLOY)
        self.holdings.append(claims.Holding(consumer_for(request), decision.allocation, request.expires_at))

    def store(self) -> None:
        claims.replace(self.tx, hold=self.holdings)
        quotas.refund(self.tx, self.failed)
        statuses.store(list(self.changed.values()))
        rows.upsert(self.explanations, ["time", "explanation"])


def consumer_for(request: Request) -> Consumer:
    return Consumer(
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
