from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

import django_filters
from django.db.models import Q, QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.errors import Conflict, Forbidden, Refusal
from scheduler.models import Approval, Lease, Request, Status
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters, ReferenceFilter
from scheduler.queries.teams import thresholds
from scheduler.queries.workloads import demands


class ApprovalView(TypedDict):
    id: UUID
    name: str
    """That of the request, lease or project. For an atomic batch, that of its first request."""
    project: str
    kind: str
    subject_id: UUID
    count: int
    amounts: dict[str, int]
    """All that is asked for. For a quota, the new limits."""
    change: dict[str, Any] | None
    cause: str
    message: str
    asked_by: list[str]
    status: str
    decided_by: str | None
    decided_at: datetime | None
    reason: str
    created_at: datetime


class Filters(NamedFilters):
    status = django_filters.MultipleChoiceFilter(choices=Approval.Status.choices, distinct=False)
    kind = django_filters.ChoiceFilter(choices=Approval.Kind.choices)
    project = ReferenceFilter()


def visible(actor: Actor) -> QuerySet[Approval]:
    rows = Approval.objects.select_related("project")
    return rows if actor.sees_fleet else rows.filter(project_id__in=list(actor.projects))


def pending() -> QuerySet[Approval]:
    return Approval.objects.select_related("project").filter(status=Approval.Status.PENDING)


def find(actor: Actor, reference: str) -> Approval:
    """A name means the one that is pending."""
    rows = visible(actor)
    return lookup.find(rows, reference, "approval", named=rows.filter(status=Approval.Status.PENDING))


def about(row: Request | Lease) -> QuerySet[Approval]:
    """Latest first."""
    subjects = filter(None, [row.id, getattr(row, "batch", None)])
    return Approval.objects.select_related("project").filter(subject_id__in=subjects).order_by("-sequence")


def latest_of(row: Request | Lease) -> Approval:
    if found := about(row).first():
        return found
    raise Conflict(f"{row.name} does not wait for approval.", code="not_pending_approval")


def waiting_requests(project_id: UUID, subject_id: UUID) -> list[Request]:
    waiting = Request.objects.filter(project_id=project_id, status=Status.PENDING_APPROVAL)
    unit = waiting.filter(Q(id=subject_id) | Q(batch=subject_id))
    return list(unit.select_related(*demands.RELATED, "lease").order_by("sequence"))


def asker(actor: Actor) -> dict[str, Any]:
    return {"name": actor.name, "id": str(actor.user_id) if actor.user_id else None, "is_admin": actor.is_admin}


def is_asker(actor: Actor, approval: Approval) -> bool:
    """By the id, which outlasts a new name, and by the name, which is all that some callers have."""
    return any(each["name"] == actor.name or each["id"] == str(actor.user_id) for each in approval.askers)


def is_decider(actor: Actor, approval: Approval) -> bool:
    return decides_on(actor, approval.kind, manages=actor.manages(approval.project_id))


def decides_on(actor: Actor, kind: str, *, manages: bool) -> bool:
    return actor.is_admin or (manages and kind != Approval.Kind.QUOTA)


def require_decider(actor: Actor, approval: Approval) -> None:
    actor.require_writable()
    if approval.kind == Approval.Kind.QUOTA:
        actor.require_admin("decide on a quota")
    actor.require_manager(approval.project_id, "decide on this")


def why_not_approve(actor: Actor, approval: Approval) -> Refusal | None:
    if is_asker(actor, approval) and _still_needs_another(approval):
        return Forbidden("Nobody approves their own. Another manager or admin must.", code="own_approval")
    return None


def _still_needs_another(approval: Approval) -> bool:
    """The threshold may have been raised since."""
    if approval.kind == Approval.Kind.REQUEST:
        return any(map(thresholds.cause_for, waiting_requests(approval.project_id, approval.subject_id)))
    return approval.kind == Approval.Kind.QUOTA or bool(thresholds.cause(approval.project, approval.amounts))


def describe(actor: Actor, approvals: Sequence[Approval]) -> list[ApprovalView]:
    return [
        ApprovalView(
            id=approval.id,
            name=approval.name,
            project=approval.project.name,
            kind=approval.kind,
            subject_id=approval.subject_id,
            count=approval.count,
            amounts=approval.amounts,
            change=approval.change,
            cause=approval.cause,
            message=approval.message,
            asked_by=[each["name"] for each in approval.askers],
            status=approval.status,
            decided_by=approval.decided_by,
            decided_at=approval.decided_at,
            reason=approval.reason,
            created_at=approval.created_at,
        )
        for approval in approvals
    ]
