"""How an approval's row, events and audit entries are written, so that they never part."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Sum

from scheduler import events
from scheduler.actions.accounting.ledger import Write
from scheduler.db import rows
from scheduler.db.chunks import chunked
from scheduler.errors import Conflict
from scheduler.models import Approval
from scheduler.queries.teams import approvals

MAX_PENDING = 10_000
"""In one project, counting each request of a batch. No quota bounds them, since they hold nothing."""
MADE_SMALLER = "It was made small enough to need none."


def open_all(tx: Write, new: Sequence[Approval]) -> None:
    """Each takes the place of any that is pending for its subject, so nobody approves a size that they did not see."""
    earlier = {each.subject_id: each for each in withdraw(tx, [each.subject_id for each in new], "It was changed.")}
    own = approvals.asker(tx.actor)
    for approval in new:
        # Whoever asked before shaped a new request or lease. A change to one that exists starts afresh.
        others = earlier[approval.subject_id].askers if approval.subject_id in earlier and not approval.change else []
        others = [each for each in others if (each["name"], each["id"]) != (own["name"], own["id"])]
        approval.askers, approval.created_at = [*others, own], tx.now
        approval.sequence = _announce(tx, approval, events.APPROVAL_ASKED)
        tx.audit("approval", approval, None, {"kind": str(approval.kind), "amounts": approval.amounts}, "asked for")
    rows.insert(new)
    for project in {approval.project for approval in new}:
        if approvals.pending().filter(project=project).aggregate(all=Sum("count"))["all"] > MAX_PENDING:
            message = f"At most {MAX_PENDING:,} things may wait for approval in project {project.name}."
            raise Conflict(message, code="too_many")


def close(tx: Write, approval: Approval, status: Approval.Status, reason: str = "") -> None:
    approval.status, approval.reason = status, reason
    approval.decided_by, approval.decided_at = tx.actor.name, tx.now
    rows.update([approval], ["status", "reason", "decided_by", "decided_at"])
    _announce(tx, approval, events.APPROVAL_CLOSED)
    verb = "withdrew" if status == Approval.Status.WITHDRAWN else status.lower()
    after = {"status": str(status), "verdict": reason}
    tx.audit("approval", approval, {"status": str(Approval.Status.PENDING)}, after, verb)


def withdraw(tx: Write, subject_ids: Sequence[UUID], reason: str) -> list[Approval]:
    found = [each for some in chunked(subject_ids) for each in approvals.pending().filter(subject_id__in=some)]
    for approval in found:
        close(tx, approval, Approval.Status.WITHDRAWN, reason)
    return found


def _announce(tx: Write, approval: Approval, event: events.EventType[events.ApprovalData]) -> int:
    data = events.ApprovalData(
        id=approval.id,
        name=approval.name,
        project=approval.project.name,
        kind=str(approval.kind),
        status=str(approval.status),
    )
    return tx.emit(event, data, project_id=approval.project_id)
