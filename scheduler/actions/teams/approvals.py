"""Asking, approving and rejecting. An approval runs the very action that was asked for, as things then stand."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, model_validator
from typing_extensions import TypedDict

from scheduler.actions.accounting import ledger, projects, searches
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.leases import lease_clock, leases
from scheduler.actions.leases.lease_admission import LeaseChange
from scheduler.actions.moves import moves
from scheduler.actions.teams import approval_records, request_approvals
from scheduler.actions.workloads import requests
from scheduler.actors import Actor
from scheduler.engine import units
from scheduler.engine.explanation import Explanation
from scheduler.errors import Conflict, Forbidden, Invalid, Refusal
from scheduler.inputs import MAX_KEYS, Amounts, Input, Line, Name, Reference, parse
from scheduler.models import Approval, Lease, Project
from scheduler.queries.accounting.projects import chosen
from scheduler.queries.leases import leases as lease_queries
from scheduler.queries.teams import approvals
from scheduler.queries.teams.thresholds import ApprovalNeeded
from scheduler.queries.workloads import requests as request_queries
from scheduler.quota_names import COUNTED_THINGS

Kind = Approval.Kind
REJECTED_BY = "It was rejected by "


class Resize(Input):
    flavor: Reference | None = None
    resources: Amounts = {}
    auto_confirm: bool = False


class NewApproval(Input):
    """Give `quota`, or `request` with `resize`, or `lease` with `change`. New requests and leases ask by themselves."""

    project: Reference | None = None
    quota: Annotated[dict[Name, projects.Limit], Field(min_length=1, max_length=MAX_KEYS)] | None = None
    """The limits that you want. Those that are left out stay as they are."""
    request: Reference | None = None
    resize: Resize | None = None
    lease: Reference | None = None
    change: LeaseChange | None = None
    message: Line = ""
    """For whoever decides."""

    @model_validator(mode="after")
    def _asks_one_thing(self) -> "NewApproval":
        given = {name for name in ("quota", "request", "resize", "lease", "change") if getattr(self, name)}
        if given not in ({"quota"}, {"request", "resize"}, {"lease", "change"}):
            raise ValueError("Give quota, or request with resize, or lease with change")
        return self


class Verdict(Input):
    reason: Line = ""
    """Those who asked read it."""


class Outlook(TypedDict):
    fits: bool
    """Whether it would be placed or booked at once, if it were approved now."""
    refusal: str | None
    """Why approving it now would be refused."""
    explanation: Explanation | None
    """For a request: what the scheduler would decide."""


def ask(tx: Write, data: NewApproval) -> Approval:
    if data.quota:
        approval = _for_quota(tx, chosen(tx.actor, data.project), data.quota)
    else:
        find: Any = request_queries.find if data.request else lease_queries.find
        row, change = find(tx.actor, data.request or data.lease, data.project), data.resize or data.change
        assert change
        approval = Approval(name=row.name, project=row.project, subject_id=row.id)
        approval.kind = Kind.RESIZE if data.request else Kind.LEASE_CHANGE
        approval.change = change.model_dump(mode="json", exclude_unset=True)
        try:
            _apply_change(tx, approval, {})
        except ApprovalNeeded as needed:
            approval.cause, approval.amounts = str(needed.extra["cause"]), needed.extra["amounts"]
        else:
            raise Conflict("This needs no approval, so make the change yourself.", code="approval_not_needed")
    approval.message = data.message
    approval_records.open_all(tx, [approval])
    return approval


def _for_quota(tx: Write, project: Project, wanted: dict[str, int]) -> Approval:
    tx.actor.require_member(project.id)
    resource_names.check_classes(wanted.keys() - COUNTED_THINGS, "quota")
    if not (more := _raised(project, wanted)):
        raise Invalid("None of these is above the project's present limit.", field="quota")
    steps = (
        f"{units.noun(name)} from {units.amount(name, project.quota[name])} to {units.amount(name, limit)}"
        for name, limit in more.items()
    )
    cause = f"It would raise the quota of {', and of '.join(steps)}."
    asked = {"amounts": more, "change": {"quota": more}, "cause": cause}
    return Approval(name=project.name, project=project, kind=Kind.QUOTA, subject_id=project.id, **asked)


def _raised(project: Project, wanted: dict[str, int]) -> dict[str, int]:
    return {name: limit for name, limit in sorted(wanted.items()) if limit > project.quota.get(name, limit)}


def approve(tx: Write, approval: Approval, data: Verdict) -> Approval:
    approvals.require_decider(tx.actor, approval)
    if _is_open(approval, Approval.Status.APPROVED):
        if refusal := approvals.why_not_approve(tx.actor, approval):
            raise refusal
        approval_records.close(tx, approval, Approval.Status.APPROVED, data.reason)
        _carry_out(tx, approval)
    return approval


def reject(tx: Write, approval: Approval, data: Verdict) -> Approval:
    approvals.require_decider(tx.actor, approval)
    if _is_open(approval, Approval.Status.REJECTED):
        approval_records.close(tx, approval, Approval.Status.REJECTED, data.reason)
        reason = f"{REJECTED_BY}{tx.actor.name}. {data.reason}".strip()
        if approval.kind == Kind.REQUEST:
            request_approvals.turn_down(
                tx, approvals.waiting_requests(approval.project_id, approval.subject_id), reason
            )
        elif approval.kind == Kind.LEASE:
            lease_clock.close(tx, _lease(tx, approval), Lease.Status.CANCELLED, reason)
    return approval


def withdraw(tx: Write, approval: Approval) -> Approval:
    tx.actor.require_member(approval.project_id)
    if _is_open(approval, Approval.Status.WITHDRAWN):
        if not approval.change:
            raise Conflict(f"Delete the {approval.kind} itself, which withdraws this.", code="delete_the_subject")
        approval_records.close(tx, approval, Approval.Status.WITHDRAWN)
    return approval


def _is_open(approval: Approval, wanted: Approval.Status) -> bool:
    """False for a repeat, which changes nothing."""
    if approval.status not in (Approval.Status.PENDING, wanted):
        message = f"This was {approval.status.lower()} already, by {approval.decided_by}. {approval.reason}"
        raise Conflict(message.strip(), code="not_pending_approval")
    return approval.status == Approval.Status.PENDING


def _lease(tx: Write, approval: Approval) -> Lease:
    return lease_queries.find(tx.actor, str(approval.subject_id))


def _carry_out(tx: Write, approval: Approval) -> None:
    if approval.kind == Kind.REQUEST:
        request_approvals.let_in(tx, approvals.waiting_requests(approval.project_id, approval.subject_id))
    elif approval.kind == Kind.LEASE:
        leases.book_approved(tx, _lease(tx, approval), approval.amounts)
    elif approval.kind == Kind.QUOTA:
        project = Project.objects.get(id=approval.project_id)
        projects.update(tx, project, projects.ProjectChange(quota=project.quota | _raised(project, approval.amounts)))
    else:
        # Only the right to choose a size is lent, so a refusal still tells the approver no more than they may see.
        approver, tx.actor = tx.actor, replace(tx.actor, for_an_admin=approval.askers[-1].get("is_admin"))
        try:
            _apply_change(tx, approval, approval.amounts)
        except ApprovalNeeded:
            message = (
                "Something else has changed, and this now comes to more than was asked for. It must be asked again."
            )
            raise Conflict(message, code="approval_outdated") from None
        finally:
            tx.actor = approver


def _apply_change(tx: Write, approval: Approval, approved: dict[str, int]) -> None:
    if approval.kind == Kind.RESIZE:
        request = request_queries.find(tx.actor, str(approval.subject_id))
        moves.start(tx, request, parse(moves.NewMove, approval.change), approved=approved)
    else:
        leases.update(tx, _lease(tx, approval), parse(LeaseChange, approval.change), approved=approved)


def foresee(actor: Actor, approval: Approval) -> Outlook:
    """The approval, carried out and rolled back."""
    if not approvals.is_decider(actor, approval):
        raise Forbidden("Only those who may decide on this see whether it would fit.")

    def attempt() -> Explanation | None:
        with ledger.write(replace(actor, read_only=False), dry_run=True) as tx:
            current = approvals.find(actor, str(approval.id))
            _is_open(current, Approval.Status.PENDING)
            waiting = approvals.waiting_requests(current.project_id, current.subject_id)
            _carry_out(tx, current)
            return requests.foresee(tx, request_queries.find(actor, str(waiting[0].id))) if waiting else None

    try:
        explanation = searches.retrying(attempt)
    except Refusal as refusal:
        return Outlook(fits=False, refusal=refusal.message, explanation=None)
    return Outlook(fits=explanation["fits"] if explanation else True, refusal=None, explanation=explanation)
