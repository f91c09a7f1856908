from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from portal.pages.kit import (
    Bulk,
    Button,
    Column,
    Done,
    Filter,
    Listing,
    PageRequest,
    admins,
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
from portal.pages.kit.editors import import_buttons
from portal.pages.kit.forms import Values
from portal.pages.load import panels
from portal.pages.moves import new_move
from portal.pages.scheduling import queue
from portal.pages.storage import volumes
from portal.pages.teams import approvals
from portal.pages.workloads import guests, new_request, option_fields
from portal.pages.workloads.request_forms import AdoptedDeleteForm, ForceForm, ReportForm, RequestEditForm
from scheduler import request_options
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.teams.lifetimes import Extension, extend
from scheduler.actions.workloads import reports
from scheduler.actions.workloads import requests as actions
from scheduler.actions.workloads.admission import RequestChange
from scheduler.actors import Actor
from scheduler.errors import Conflict, NotFound
from scheduler.inputs import parse
from scheduler.models import Lease, Provider, Request, Status
from scheduler.models.leases import LIVE
from scheduler.queries.accounting import events
from scheduler.queries.imports import exports
from scheduler.queries.recovery import eligibility
from scheduler.queries.teams import lifetimes
from scheduler.queries.workloads import locks, requests

DELETING = "The guest and its disk are destroyed, and any volumes are kept. This cannot be undone."
DELETING_MANY = "Each guest and its disk are destroyed, and any volumes are kept. This cannot be undone."
DELETING_ADOPTED = (
    "The guest is destroyed. The disks that it came with stay where they are. "
    "If it has moved since, it runs on copies of them, and those are destroyed. This cannot be undone."
)
# Tenants get no events of hosts, so they learn of one that is down by the clock.
HOST_STATES = "host/ clock"
ENDED = (Status.REQUESTED_DELETE, Status.DELETED)


def _delete_all(tx: Write, rows: list[Request], values: Values) -> None:
    for row in rows:
        actions.delete(tx, row, **values)


LISTING = Listing(
    "request",
    requests,
    order="-sequence",
    columns=[
        name_column("request"),
        Column("Status", badges.request_state, sort="status", css="nowrap"),
        Column("Project", "project", sort="project__name", css="nowrap"),
        Column("Size", lambda each: each["flavor"] or badges.size(each["resources"]), sort="flavor_name", css="size"),
        Column("Host", lambda each: badges.link(each["host"], "host"), css="nowrap", who=fleet_viewers),
        Column("Since", "status_at", sort="status_at"),
        Column("Reason", lambda each: badges.brief(each["notice"] or each["reason"]), css="sentence"),
    ],
    filters=[
        Filter("status", "Status", [(status, badges.state_label(status)) for status in Status.values]),
        Filter("project", "Project", choices.project_names),
        Filter("flavor", "Flavor", choices.flavor_names),
        Filter("kind", "Kind", Request.Kind.choices),
        *(Filter(each.name, each.label) for each in request_options.ALL if each.kind is list),
        Filter("host", "Host", suggest="host", who=fleet_viewers),
    ],
    bulk=[Bulk("Delete", _delete_all, "Deleting {}.", ForceForm, DELETING_MANY, danger=True, who=members)],
    export=partial(exports.table, "requests"),
    empty="Ask for a VM, a container or a whole machine, and watch it get a host.",
    live=f"request/ {HOST_STATES}",
)


def _listed(request: PageRequest) -> QuerySet[Request]:
    """Deleted requests show only when asked for by status."""
    rows = requests.visible(request.actor)
    # Not `requests.live`: SQLite would match that to the index of live names, and sort five times more slowly.
    return rows if request.GET.get("status") else rows.exclude(status__in=[Status.DELETED, ""])


def _new_button(**initial: object) -> Button:
    return Button("New request", url("request-new", **initial), "plus", "btn-primary", key="n")


@page(everyone)
def request_list(request: PageRequest) -> HttpResponse:
    buttons = [*import_buttons("requests"), _new_button()] if members(request.actor) else []
    # Only in the plain list can the browser tell where a row belongs.
    takes_rows = not any(value for name, value in request.GET.items() if name != "size")
    return list_view(request, LISTING, rows=_listed(request), buttons=buttons, context={"takes_rows": takes_rows})


def list_within(
    request: PageRequest, field: str, owner: Any, template: str, context: Mapping[str, Any]
) -> HttpResponse:
    """The page of a project or a group, with its requests."""
    project = getattr(owner, "project", owner)
    initial = {field: owner.id, "project": project.name}
    listing = replace(LISTING, filters=[each for each in LISTING.filters if each.name != "project"])
    takes_requests = not isinstance(owner, Lease) or owner.status in LIVE
    buttons = [_new_button(**initial)] if takes_requests and request.actor.may_write_in(project.id) else []
    rows = _listed(request).filter(**{field: owner})
    return list_view(request, listing, rows=rows, buttons=buttons, template=template, context=context)


def _reportable(actor: Actor, row: Request) -> list[str]:
    """A host with no agent needs someone to report for it."""
    if not (actor.is_admin and row.host and row.host.state == Provider.State.UNMANAGED):
        return []
    return [status for status, after in reports.MAY_FOLLOW.items() if row.status in after]


@page(everyone)
def request_detail(request: PageRequest, id: UUID) -> HttpResponse:
    actor = request.actor
    row, item = described(requests, actor, id)
    try:
        explanation = requests.explanation(actor, row)
    except NotFound:
        explanation = None
    writable = actor.may_write_in(row.project_id)
    context = {
        "title": item["name"],
        "live": f"request/{'' if item['queue'] else id} volume/ pool/ approval/ {HOST_STATES}",
        "item": item,
        "row": row,
        "options": option_fields.facts(item),
        "guest": guests.panel(actor, row),
        "measured": panels.on_request_page(request, row),
        "place": queue.on_request_page(actor, row),
        "disks": volumes.on_request_page(actor, row),
        "not_restarted": eligibility.why_unprotected(row) if row.ha else None,
        "approval": approvals.on_page_of(actor, row),
        "extended": writable and row.status not in ENDED and lifetimes.extended(row, timezone.now()),
        "ended": row.status in ENDED,
        "explanation": explanation,
        "timeline": events.history(actor, f"request/{id}", without=("guest", "move", "console")),
        "moves": new_move.on_request_page(actor, row),
        "editable": writable and row.status not in ENDED,
        "deletable": writable and (row.status not in ENDED or (actor.is_admin and row.host is not None)),
        "reportable": _reportable(actor, row),
    }
    return render(request, "workloads/request.html", context)


@page(members)
def request_edit(request: PageRequest, id: UUID) -> HttpResponse:
    row, item = described(requests, request.actor, id)
    request.actor.require_member(row.project_id)

    def save(tx: Write, values: Values) -> Done:
        saved = actions.update(tx, requests.find(tx.actor, str(id)), parse(RequestChange, values))
        return Done(f"Saved {saved.name}.")

    title, back = f"Edit {row.name}", url("request", id)
    initial = RequestEditForm.initial_of(row, item)
    return form_view(request, RequestEditForm, title=title, initial=initial, save=save, back=back)


@page(members)
def request_extend(request: PageRequest, id: UUID) -> HttpResponse:
    row = requests.find(request.actor, str(id))
    request.actor.require_member(row.project_id)

    def save(tx: Write, values: Values) -> Done:
        later = extend(tx, requests.find(tx.actor, str(id)), Extension()).expires_at
        return Done(badges.local_times(f"{row.name} now expires at {later:%F %T} UTC."))

    return form_view(request, title=f"Extend {row.name}?", submit="Extend", save=save, back=url("request", id))


@page(members)
def request_delete(request: PageRequest, id: UUID) -> HttpResponse:
    row = requests.find(request.actor, str(id))
    request.actor.require_member(row.project_id)
    if request.method != "POST" and row.status not in ENDED:
        locks.require_unlocked(row, "deleted")

    def save(tx: Write, values: Values) -> Done:
        ended = actions.delete(tx, requests.find(tx.actor, str(id)), **values)
        if ended.status == Status.DELETED:
            return Done(f"Deleted {row.name}.")
        by_agent = ended.host and ended.host.state == Provider.State.UP
        return Done(f"Asked the host to delete {row.name}." if by_agent else f"Marked {row.name} to be deleted.")

    form, question = (AdoptedDeleteForm, DELETING_ADOPTED) if row.adopted else (ForceForm, DELETING)
    question = question if row.host else "It holds nothing, so it is deleted at once."
    title, back = f"Delete {row.name}?", url("request", id)
    return form_view(request, form, title=title, question=question, submit="Delete", danger=True, save=save, back=back)


@page(admins)
def request_report(request: PageRequest, id: UUID) -> HttpResponse:
    row = requests.find(request.actor, str(id))
    if not (possible := _reportable(request.actor, row)):
        raise Conflict(f"There is nothing to report for {row.name}: it is not on an unmanaged host, or it has ended.")

    def save(tx: Write, values: Values) -> Done:
        report = parse(reports.Report, {**values, "attempt": row.attempt})
        reports.report(tx, requests.find(tx.actor, str(id)), report)
        return Done(f"Reported {row.name} as {badges.state_label(report.status).lower()}.")

    return form_view(
        request,
        ReportForm,
        title=f"Report for {row.host}",
        question=f"This host has no agent. Say what became of {row.name} there.",
        submit="Report",
        initial={"possible": possible},
        version=(row.attempt, "The request was placed again meanwhile. Check its host before you report."),
        save=save,
        back=url("request", id),
    )


routes = [
    path("requests/", request_list, name="requests"),
    path("requests/new/", new_request.request_new, name="request-new"),
    path("requests/<uuid:id>/", request_detail, name="request"),
    path("requests/<uuid:id>/edit/", request_edit, name="request-edit"),
    path("requests/<uuid:id>/extend/", request_extend, name="request-extend"),
    path("requests/<uuid:id>/delete/", request_delete, name="request-delete"),
    path("requests/<uuid:id>/report/", request_report, name="request-report"),
]
