"""Keeps requests above the threshold out of the queue. An atomic batch waits whole, under one approval."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from scheduler.actions.accounting import quotas
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.teams import approval_records
from scheduler.actions.workloads import statuses
from scheduler.db.chunks import chunked
from scheduler.errors import Invalid
from scheduler.models import Approval, Request, Status
from scheduler.queries.accounting import quotas as use
from scheduler.queries.scheduling import queue
from scheduler.queries.teams import approvals, thresholds

WITH_ITS_BATCH = "It waits with its atomic batch, which needs approval."


def set_aside(requests: Sequence[Request]) -> list[Approval]:
    """For new rows. Those that need approval get that status, and the caller then opens these approvals."""
    subjects = {request.unit_id for request in requests if thresholds.cause_for(request)}
    units = defaultdict(list)
    for request in requests if subjects else ():
        if request.unit_id in subjects:
            request.status, request.reason = Status.PENDING_APPROVAL, _reason(request)
            request.tenant_reason = request.reason
            units[request.unit_id].append(request)
    return list(map(_approval_for, units.values()))


def follow_edit(tx: Write, request: Request, granted: Mapping[str, int]) -> None:
    """After a stored change to what a request that has no host yet asks for."""
    waited = request.status == Status.PENDING_APPROVAL
    if not (waited or thresholds.cause_for(request, granted)):
        return
    unit = [request if each.id == request.id else each for each in unit_of(request)]
    if any(map(thresholds.cause_for, unit)):
        for each in unit:
            statuses.change(tx, each, Status.PENDING_APPROVAL, _reason(each))
        statuses.store(tx, unit)
        quotas.check(tx)
        request.project.refresh_from_db()
        approval_records.open_all(tx, [_approval_for([request, *(each for each in unit if each is not request)])])
    else:
        approval_records.withdraw(tx, [request.unit_id], approval_records.MADE_SMALLER)
        let_in(tx, unit)


def unit_of(request: Request) -> list[Request]:
    """The request with the rest of its batch, whether they are in the queue or await approval."""
    if request.status == Status.PENDING_APPROVAL:
        return approvals.waiting_requests(request.project_id, request.unit_id)
    return queue.unit_of(request)


def let_in(tx: Write, unit: Sequence[Request]) -> None:
    """They join the end of the queue, since the time spent waiting for a person earns no room."""
    for request in unit:
        statuses.change(tx, request, Status.REQUESTED_NEW)
        request.sequence, request.queued_at = request.revision, tx.now
    statuses.store(tx, unit)
    quotas.check(tx)


def turn_down(tx: Write, unit: Sequence[Request], reason: str) -> None:
    for request in unit:
        statuses.change(tx, request, Status.ERROR, reason)
    statuses.store(tx, unit)


def follow_deletions(tx: Write) -> None:
    """A hook: an approval ends with its subject, whichever action deleted that."""
    noted = tx.notes(statuses.Deleted).subject_ids
    for some in chunked(sorted(noted)):
        for approval in approvals.pending().filter(subject_id__in=some):
            if left := approvals.waiting_requests(approval.project_id, approval.subject_id):
                approval.name, approval.count, approval.amounts = left[0].name, len(left), _total(left)
                approval.save(update_fields=["name", "count", "amounts"])
            else:
                approval_records.close(
                    tx, approval, Approval.Status.WITHDRAWN, "The request was deleted, or it expired."
                )
    noted.clear()


def _reason(request: Request) -> str:
    return thresholds.cause_for(request) or WITH_ITS_BATCH


def _total(unit: Sequence[Request]) -> dict[str, int]:
    return dict(sum((Counter(request.resources) for request in unit), Counter[str]()))


def _approval_for(unit: Sequence[Request]) -> Approval:
    first, project = unit[0], unit[0].project
    if len({request.project_id for request in unit}) > 1:
        raise Invalid("An atomic batch that needs approval must be within one project.", field="atomic")
    # Nobody should be asked to approve what the quota refuses.
    after = project.use
    for request in unit:
        after = use.added(after, use.once_queued(request))
    if refusal := use.refusal(project, after):
        raise refusal
    return Approval(
        name=first.name,
        project=project,
        kind=Approval.Kind.REQUEST,
        subject_id=first.unit_id,
        count=len(unit),
        amounts=_total(unit),
        cause=next(filter(None, map(thresholds.cause_for, unit))),
    )
