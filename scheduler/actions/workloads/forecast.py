"""What would become of some equal requests if they were sent now. They are sent, and rolled back."""

import copy
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from scheduler import redaction
from scheduler.actions.accounting import ledger
from scheduler.actions.scheduling import trials
from scheduler.actions.workloads import requests
from scheduler.actions.workloads.admission import Admission, NewRequest
from scheduler.actions.workloads.requests import MAX_BULK
from scheduler.actors import Actor
from scheduler.engine.budget import CALL_STEPS, Budget
from scheduler.engine.explanation import Explanation
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import MAX_NAME, Amount, Input
from scheduler.models import Request
from scheduler.queries.accounting import quotas, snapshots
from scheduler.queries.teams import thresholds
from scheduler.redaction import Private, redacted


class ForecastQuestion(Input):
    request: NewRequest
    count: Annotated[Amount, Field(ge=1, le=MAX_BULK)] = 1
    """Above 1, a name stands for NAME-1, NAME-2 and so on."""
    atomic: bool = False

    def copies(self) -> list[NewRequest]:
        if self.count == 1 or not self.request.name:
            return [self.request] * self.count
        names = [f"{self.request.name}-{number}" for number in range(1, self.count + 1)]
        if len(names[-1]) > MAX_NAME:
            raise Invalid(f"With -{self.count} after it, the name would have over {MAX_NAME} characters.", field="name")
        return [self.request.model_copy(update={"name": name}) for name in names]


class Forecast(TypedDict):
    explanation: Explanation
    """That of the first request if all fit, and otherwise that of the first one that does not."""
    fitting: Private[int]
    """How many would be placed at once. Null for tenants, to whom it would be a figure of the fleet."""
    charge: dict[str, int]
    """What all of them would add to the project's use."""
    quota_problem: str | None
    needs_approval: str | None
    """Why they would first wait for a manager or an admin."""


@redacted
def forecast(actor: Actor, data: ForecastQuestion) -> Forecast:
    snapshot, count = snapshots.current(), data.count
    rows = list(map(Admission(actor, snapshot).new, data.copies()))
    problem = _quota_problem(actor, [copy.copy(row) for row in rows])
    for number, row in enumerate(rows if data.atomic and count > 1 else (), 1):
        row.name = f"number {number}"
    with Budget(CALL_STEPS):
        decided = trials.decide(snapshot, [rows] if data.atomic else [[row] for row in rows])
    fitting = sum(len(each.unit) for each in decided if each.placed)
    decision = trials.with_wait(snapshot, decided[0 if fitting == count else -1])
    charge = quotas.total(quotas.added({}, quotas.of_request(rows[0]), count))
    explanation = redaction.with_reason(decision.explanation, decision.tenant_reason)
    cause = thresholds.cause_for(rows[0])
    return Forecast(
        explanation=explanation, fitting=fitting, charge=charge, quota_problem=problem, needs_approval=cause
    )


def _quota_problem(actor: Actor, rows: list[Request]) -> str | None:
    """Any other refusal is the forecast's too."""
    try:
        with ledger.write(actor, dry_run=True) as tx:
            requests.enqueue(tx, rows)
    except Conflict as refusal:
        if refusal.code != "quota_exceeded":
            raise
        return refusal.message
    return None
