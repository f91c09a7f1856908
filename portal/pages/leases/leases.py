from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.template.loader import render_to_string
from django.urls import path
from django.utils.html import format_html

from portal.pages.kit import (
    Bulk,
    Button,
    Column,
    Done,
    Filter,
    Listing,
    PageRequest,
    badges,
    choices,
    described,
    everyone,
    fleet_viewers,
    form_view,
    list_view,
    members,
    name_column,
    page,
    url,
)
from portal.pages.kit.forms import Values
from portal.pages.leases import lease_timeline
from portal.pages.leases.lease_forms import LeaseEditForm, LeaseForm
from portal.pages.leases.time_axis import Axis
from portal.pages.teams import approvals
from portal.pages.workloads import requests as request_pages
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.leases import availability
from scheduler.actions.leases import leases as actions
from scheduler.actions.leases.lease_admission import LeaseChange, NewLease
from scheduler.errors import Refusal
from scheduler.inputs import parse
from scheduler.models import Lease
from scheduler.models.leases import NOT_OVER
from scheduler.queries.accounting import events
from scheduler.queries.leases import leases
from scheduler.queries.teams.thresholds import ApprovalNeeded

CANCELLING = "What it reserved goes to others, and its requests are deleted with their disks. This cannot be undone."
PREFILLED = ("project", "unit", "count", "flavor", "zone")


def states(lease: leases.LeaseView) -> str:
    return format_html("{} {}", badges.state(lease["status"]), badges.state("degraded") if lease["degraded"] else "")


def reserved(lease: leases.LeaseView) -> str:
    size = lease["flavor"] or (badges.size(lease["resources"]) if lease["resources"] else "")
    if not lease["whole_hosts"]:
        return format_html("{} &times; {}", badges.number(lease["count"]), size)
    hosts = badges.counted(lease["count"], "machine" if lease["kind"] == "baremetal" else "whole host")
    return format_html("{} for {}", hosts, size) if size else hosts


def _cancel_all(tx: Write, rows: list[Lease], values: Values) -> None:
    for row in rows:
        actions.delete(tx, row)


LISTING = Listing(
    "lease",
    leases,
    order="-sequence",
    columns=[
        name_column("lease"),
        Column("Status", states, sort="status", css="nowrap"),
        Column("Project", "project", sort="project__name", css="nowrap"),
        Column("Reserves", reserved, sort="count"),
        Column("Start", "start", sort="start"),
        Column("End", "end", sort="end"),
        Column("Requests", "requests", css="number"),
    ],
    filters=[
        Filter("status", "Status", Lease.Status.choices),
        Filter("degraded", "Health", [("true", "Degraded"), ("false", "Sound")]),
        Filter("project", "Project", choices.project_names),
        Filter("host", "Host", suggest="host", who=fleet_viewers),
    ],
    bulk=[Bulk("Cancel leases", _cancel_all, "Cancelled {}.", question=CANCELLING, danger=True, who=members)],
    empty="A lease reserves instances or whole hosts for a time. Once accepted, nobody else can take them.",
    live="lease/ request/",
)


@page(everyone)
def lease_list(request: PageRequest) -> HttpResponse:
    buttons = [Button("Timeline", url("lease-timeline"), "calendar-time")]
    buttons += [Button("New lease", url("lease-new"), "plus", "btn-primary", key="n")] if members(request.actor) else []
    return list_view(request, LISTING, buttons=buttons)


@page(everyone)
def lease_detail(request: PageRequest, id: UUID) -> HttpResponse:
    actor = request.actor
    row, lease = described(leases, actor, id)
    context = {
        "title": row.name,
        "live": f"lease/{id} approval/",
        "lease": lease,
        "states": states(lease),
        "reserved": reserved(lease),
        "writable": actor.may_write_in(row.project_id) and row.status in NOT_OVER,
        "approval": approvals.on_page_of(actor, row),
        "explanation": leases.explanation(actor, row) if actor.sees_fleet else None,
        "timeline": events.history(actor, f"lease/{id}"),
    }
    return request_pages.list_within(request, "lease", row, "leases/lease.html", context)


def _preview(request: PageRequest, form: LeaseForm) -> str:
    context: dict[str, Any] = {}
    if not form.is_valid():
        context["problem"] = form.problems()
    else:
        try:
            wanted = parse(NewLease, form.values())
            found = availability.check(request.actor, wanted)
            axis = Axis(**found["shown"])
            asked = axis.place([{"start": wanted.start or axis.start, "end": wanted.end}])
            context |= {**found, "axis": axis, "strip": axis.place(found["free"]), "asked": asked}
        except Refusal as refusal:
            form.show(refusal)
            context["problem"] = form.problems()
    return render_to_string("leases/preview.html", context, request)


@page(members)
def lease_new(request: PageRequest) -> HttpResponse:
    def save(tx: Write, values: Values) -> Done:
        row = actions.create(tx, parse(NewLease, values))
        done = "Asked for" if row.status == Lease.Status.PENDING_APPROVAL else "Reserved"
        return Done(f"{done} {row.name}.", url("lease", row.id))

    return form_view(
        request,
        LeaseForm,
        title="New lease",
        submit="Reserve",
        initial={name: request.GET[name] for name in PREFILLED if name in request.GET},
        preview=partial(_preview, request),
        save=save,
        back=url("leases"),
    )


@page(members)
def lease_edit(request: PageRequest, id: UUID) -> HttpResponse:
    row, lease = described(leases, request.actor, id)
    request.actor.require_member(row.project_id)

    def save(tx: Write, values: Values) -> Done:
        try:
            return Done(f"Saved {actions.update(tx, leases.find(tx.actor, str(id)), parse(LeaseChange, values)).name}.")
        except ApprovalNeeded:
            return approvals.asked_instead(tx, {"lease": str(id), "change": values})

    initial = lease | {field: lease[field].replace(microsecond=0) for field in ("start", "end")}
    title, back = f"Edit {row.name}", url("lease", id)
    return form_view(request, LeaseEditForm, title=title, initial=initial, save=save, back=back)


@page(members)
def lease_cancel(request: PageRequest, id: UUID) -> HttpResponse:
    row = leases.find(request.actor, str(id))
    request.actor.require_member(row.project_id)

    def save(tx: Write, values: Values) -> Done:
        actions.delete(tx, leases.find(tx.actor, str(id)))
        return Done(f"Cancelled {row.name}.")

    title, back = f"Cancel lease {row.name}?", url("lease", id)
    return form_view(
        request, title=title, question=CANCELLING, submit="Cancel lease", danger=True, save=save, back=back
    )


routes = [
    path("leases/", lease_list, name="leases"),
    path("leases/new/", lease_new, name="lease-new"),
    path("leases/timeline/", lease_timeline.timeline_page, name="lease-timeline"),
    path("leases/<uuid:id>/", lease_detail, name="lease"),
    path("leases/<uuid:id>/edit/", lease_edit, name="lease-edit"),
    path("leases/<uuid:id>/cancel/", lease_cancel, name="lease-cancel"),
]
