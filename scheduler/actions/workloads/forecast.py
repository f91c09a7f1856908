"""What would become of some equal requests if they were sent now. Stores nothing and takes no lock."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from scheduler import redaction
from scheduler.actions.workloads.admission import Admission, NewRequest
from scheduler.actions.workloads.requests import MAX_BULK
from scheduler.actors import Actor
from scheduler.engine.batches import decide_together
from scheduler.engine.decide import Decision, decide, take
from scheduler.engine.demand import Demand
from scheduler.engine.explanation import Explanation
from scheduler.engine.snapshot import Snapshot
from scheduler.inputs import Amount, Input
from scheduler.queries.accounting import quotas, snapshots
from scheduler.queries.scheduling import recent_sizes
from scheduler.queries.workloads import demands
from scheduler.redaction import Private, redacted


class ForecastQuestion(Input):
    request: NewRequest
    count: Annotated[Amount, Field(ge=1, le=MAX_BULK)] = 1
    atomic: bool = False


class Forecast(TypedDict):
    explanation: Explanation
    """That of the first request if all fit, and otherwise that of the first one that does not."""
    fitting: Private[int]
    """How many would be placed at once. Null for tenants, to whom it would be a figure of the fleet."""
    charge: dict[str, int]
    """What all of them would add to the project's use."""
    quota_problem: str | None


@redacted
def forecast(actor: Actor, data: ForecastQuestion) -> Forecast:
    snapshot, count = recent_sizes.fork_with_recent_sizes(snapshots.current()), data.count
    request = Admission(actor, snapshot).new(data.request)
    demand = demands.demand(request)
    if data.atomic and count > 1:
        names = [f"number {number}" for number in range(1, count + 1)]
        decision = decide_together(snapshot, [demand] * count, names)[0]
        fitting = count if decision.host else 0
    else:
        decision, fitting = _one_by_one(snapshot.fork(), demand, count)
    each = quotas.of_request(request)
    charge = quotas.total(quotas.added({}, each, count))
    refusal = quotas.refusal(request.project, quotas.added(request.project.use, each, count))
    problem = refusal.message if refusal else None
    explanation = redaction.with_reason(decision.explanation, decision.tenant_reason)
    return Forecast(explanation=explanation, fitting=fitting, charge=charge, quota_problem=problem)


def _one_by_one(trial: Snapshot, demand: Demand, count: int) -> tuple[Decision, int]:
    first = None
    for placed in range(count):
        decision = decide(trial, demand)
        if not decision.host:
            return decision, placed
        first = first or decision
        take(trial, demand, decision)
    assert first
    return first, count
