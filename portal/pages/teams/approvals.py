"""What waits for a manager or an admin, and asking for more quota."""

from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.html import format_html_join

from portal.pages.accounting import audit
from portal.pages.kit import (
    AmountsField,
    Bulk,
    Button,
    Column,
    Done,
    Filter,
    Listing,
    PageForm,
    PageRequest,
    badges,
    choices,
    described,
    everyone,
    form_view,
    list_view,
    managers,
    members,
    name_column,
    page,
    url,
)
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.leases.lease_admission import size_of
from scheduler.actions.teams import approvals as actions
from scheduler.actors import Actor
from scheduler.inputs import parse
from scheduler.models import Approval, Lease, Request
from scheduler.queries.accounting import projects
from scheduler.queries.teams import approvals

PENDING = Approval.Status.PENDING
KINDS = {"request": "Request", "lease": "Lease", "resize": "Resize", "lease_change": "Lease change", "quota": "Quota"}


class VerdictForm(PageForm):
    reason = forms.CharField(required=False, help_text="Those who asked read it.")


class QuotaForm(PageForm):
    quota = AmountsField(label="New limits", help_text="Raise those that you need more of.")
    message = forms.CharField(label="What it is for", required=False)


def _verdict_buttons(id: UUID, style: str = "", *, may_approve: bool = True) -> list[Button]:
    approve = Button("Approve", url("approval-approve", id), "check", f"btn-primary {style}", at_once=True)
    reject = Button("Reject", url("approval-reject", id), "x", f"destructive {style}", at_once=True)
    return [approve, reject] if may_approve else [reject]


def _before_and_after(approval: Approval) -> Any:
    asked = approval.change or {}
    if approval.kind == Approval.Kind.RESIZE:
        request = Request.objects.get(id=approval.subject_id)
        before = {"flavor": request.flavor_name, **request.resources}
        return {"before": before, "after": {"flavor": asked.get("flavor") or request.flavor_name, **approval.amounts}}
    lease = Lease.objects.get(id=approval.subject_id)
    now = {"name": lease.name, "count": lease.count, "start": lease.start, "end": lease.end, **size_of(lease)}
    return {"before": {name: now.get(name) for name in asked}, "after": asked}


def panel(actor: Actor, approval: Approval) -> dict[str, Any]:
    """For teams/panel.html."""
    shown: dict[str, Any] = {**approvals.describe(actor, [approval])[0], "label": KINDS[approval.kind], "buttons": []}
    if approval.status == PENDING and approval.kind in (Approval.Kind.RESIZE, Approval.Kind.LEASE_CHANGE):
        shown["changes"] = audit.changes(_before_and_after(approval))
    if approval.status == PENDING and approvals.is_decider(actor, approval):
        refusal = approvals.why_not_approve(actor, approval)
        shown |= {"outlook": actions.foresee(actor, approval), "is_own": bool(refusal)}
        shown["buttons"] = _verdict_buttons(approval.id, may_approve=not refusal)
        shown["buttons"] += [Button("Reject with a reason", url("approval-reject", approval.id), dialog=True)]
    if approval.status == PENDING and approval.change and actor.may_write_in(approval.project_id):
        shown["buttons"] += [Button("Withdraw", url("approval-withdraw", approval.id), at_once=True)]
    return shown


def on_page_of(actor: Actor, row: Request | Lease) -> dict[str, Any] | None:
    if row.status != Lease.Status.PENDING_APPROVAL and not row.project.approval_above:
        return None
    found = approvals.about(row).filter(status=PENDING).first()
    return panel(actor, found) if found else None


def asked_instead(tx: Write, question: Values) -> Done:
    """For a form whose change was refused with `ApprovalNeeded`."""
    replaces = approvals.pending().filter(subject_id=question.get("request") or question["lease"]).exists()
    approval = actions.ask(tx, parse(actions.NewApproval, question))
    instead = ", in place of the change that was pending" if replaces else ""
    return Done(f"{approval.cause} A manager or an admin has been asked{instead}.")


def _decide_all(tx: Write, rows: list[Approval], values: Values, *, verdict: Any) -> None:
    for row in rows:
        verdict(tx, approvals.find(tx.actor, str(row.id)), parse(actions.Verdict, values))


def _row_buttons(actor: Actor, managed: set[str], row: Any) -> str:
    if row["status"] != PENDING or not approvals.decides_on(actor, row["kind"], manages=row["project"] in managed):
        return ""
    buttons = _verdict_buttons(row["id"], "btn-sm", may_approve=actor.name not in row["asked_by"])
    return format_html_join(" ", "{}", ((badges.button(each),) for each in buttons))


LISTING = Listing(
    "approval",
    approvals,
    order="-sequence",
    columns=[
        name_column("approval"),
        Column("Asks for", lambda row: badges.size(row["amounts"])),
        Column("Kind", lambda row: KINDS[row["kind"]], sort="kind", css="nowrap"),
        Column("Status", lambda row: badges.state(row["status"]), sort="status"),
        Column("Project", "project", sort="project__name", css="nowrap"),
        Column("Asked by", lambda row: ", ".join(row["asked_by"])),
        Column("Since", "created_at", sort="sequence"),
    ],
    filters=[
        Filter("status", "Status", Approval.Status.choices),
        Filter("kind", "Kind", KINDS.items()),
        Filter("project", "Project", choices.project_names),
    ],
    bulk=[
        Bulk("Approve", partial(_decide_all, verdict=actions.approve), "Approved {}.", who=managers),
        Bulk(
            "Reject",
            partial(_decide_all, verdict=actions.reject),
            "Rejected {}.",
            VerdictForm,
            danger=True,
            who=managers,
        ),
    ],
    empty="Requests and leases above a project's threshold wait here, and so does asking for more quota.",
)


@page(everyone)
def approval_list(request: PageRequest) -> HttpResponse:
    actor = request.actor
    managed = {row.name for row in projects.visible(actor).filter(id__in=filter(actor.manages, actor.projects))}
    buttons = Column("", partial(_row_buttons, actor, managed), css="row-buttons")
    bulk = LISTING.bulk if actor.is_admin or managed else ()
    return list_view(request, replace(LISTING, columns=[*LISTING.columns, buttons], bulk=bulk))


@page(everyone)
def approval_detail(request: PageRequest, id: UUID) -> HttpResponse:
    row, _ = described(approvals, request.actor, id)
    if row.kind == Approval.Kind.QUOTA:
        subject = url("project", row.project_id)
    elif row.kind in (Approval.Kind.LEASE, Approval.Kind.LEASE_CHANGE):
        subject = url("lease", row.subject_id)
    elif Request.objects.filter(id=row.subject_id).exists():
        subject = url("request", row.subject_id)
    else:
        subject = url(
            "requests", project=row.project_id, **{"status": "PENDING_APPROVAL"} if row.status == PENDING else {}
        )
    context = {
        "title": row.name,
        "live": f"approval/{id} clock",
        "approval": panel(request.actor, row),
        "subject": subject,
    }
    return render(request, "teams/approval.html", context)


@page(members)
def approval_step(request: PageRequest, id: UUID, step: str) -> HttpResponse:
    row = approvals.find(request.actor, str(id))
    if step == "withdraw":
        request.actor.require_member(row.project_id)
    else:
        approvals.require_decider(request.actor, row)

    def save(tx: Write, values: Values) -> Done:
        current = approvals.find(tx.actor, str(id))
        if step == "withdraw":
            actions.withdraw(tx, current)
        else:
            getattr(actions, step)(tx, current, parse(actions.Verdict, values))
        return Done(f"{current.status.capitalize()}: {row.name}.")

    return form_view(
        request,
        PageForm if step == "withdraw" else VerdictForm,
        title=f"{step.capitalize()} {row.name}?",
        question=row.cause,
        submit=step.capitalize(),
        danger=step == "reject",
        save=save,
        back=request.htmx.current_url_abs_path or url("approval", id),
    )


@page(members)
def ask_for_quota(request: PageRequest, id: UUID) -> HttpResponse:
    project = projects.find(request.actor, str(id))
    request.actor.require_member(id)

    def save(tx: Write, values: Values) -> Done:
        approval = actions.ask(tx, parse(actions.NewApproval, values | {"project": str(id)}))
        return Done("An admin has been asked.", url("approval", approval.id))

    question, initial = "An admin approves or rejects it.", dict[str, Any](quota=project.quota)
    if pending := approvals.pending().filter(subject_id=id).first():
        shown = approvals.describe(request.actor, [pending])[0]
        question = f"{shown['asked_by'][-1]} has asked already, and those limits are filled in. This replaces that."
        initial = {"quota": project.quota | pending.amounts, "message": pending.message}
    return form_view(
        request,
        QuotaForm,
        title=f"Ask for more quota for {project.name}",
        question=question,
        submit="Ask",
        initial=initial,
        save=save,
        back=url("project", id),
    )


routes = [
    path("approvals/", approval_list, name="approvals"),
    path("approvals/<uuid:id>/", approval_detail, name="approval"),
    *(
        path(f"approvals/<uuid:id>/{step}/", approval_step, {"step": step}, name=f"approval-{step}")
        for step in ("approve", "reject", "withdraw")
    ),
    path("projects/<uuid:id>/quota/", ask_for_quota, name="project-ask-quota"),
]
