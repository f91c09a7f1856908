"""How many more fit, and what would make a waiting request fit."""

from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.pages.kit import (
    Done,
    PageForm,
    PageRequest,
    Suggest,
    everyone,
    fleet_viewers,
    form_view,
    members,
    page,
)
from portal.pages.kit.badges import url
from portal.pages.kit.forms import Values
from portal.pages.storage import disk_fields
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.planning import fixes
from scheduler.actions.workloads import requests as request_actions
from scheduler.actions.workloads.admission import RequestChange
from scheduler.actors import Actor
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import parse
from scheduler.models.requests import PENDING
from scheduler.queries.fleet import hosts
from scheduler.queries.planning import capacity
from scheduler.queries.workloads import requests


def zone_choices(actor: Actor) -> list[tuple[str, str]]:
    return [("", "Any"), *((zone, zone) for zone in hosts.zones(actor))]


def given(values: Values) -> Values:
    """Without what was left empty. A 0 was typed, so it counts."""
    return {name: value for name, value in values.items() if value or type(value) is int}


class CapacityForm(PageForm):
    by = forms.ChoiceField(
        label="One row for each",
        required=False,
        choices=[(by, by.capitalize()) for by in ("flavor", "zone", "aggregate", "project")],
    )
    flavor = forms.CharField(required=False, widget=Suggest("flavor"))
    aggregate = forms.CharField(required=False, widget=Suggest("aggregate"))
    zone = forms.ChoiceField(required=False)
    project = forms.CharField(required=False, widget=Suggest("project"))
    network = forms.CharField(required=False, widget=Suggest("network"))

    def adapt(self, actor: Actor) -> None:
        self.offer("zone", zone_choices(actor))
        disk_fields.add_to(self, actor, volumes=False)


@page(fleet_viewers)
def capacity_table(request: PageRequest) -> HttpResponse:
    form, table = CapacityForm(request.GET, actor=request.actor), None
    if form.is_valid():
        try:
            table = capacity.table(request.actor, parse(capacity.TableQuestion, given(form.values())))
        except Invalid as refusal:
            form.show(refusal)
    return render(request, "planning/capacity.html", {"title": "Capacity", "form": form, "table": table})


@page(everyone)
def request_fixes(request: PageRequest, id: UUID) -> HttpResponse:
    row = requests.find(request.actor, str(id))
    found = fixes.suggest(request.actor, row) if row.status in PENDING else None
    context = {"title": f"What would make {row.name} fit", "row": row, "fixes": found}
    return render(request, "planning/fixes.html", context | {"writable": request.actor.may_write_in(row.project_id)})


@page(members)
def request_fix(request: PageRequest, id: UUID) -> HttpResponse:
    row, wanted = requests.find(request.actor, str(id)), request.GET.dict()
    request.actor.require_member(row.project_id)

    def save(tx: Write, values: Values) -> Done:
        current = requests.find(tx.actor, str(id))
        if not (change := fixes.checked_change(tx.actor, current, wanted)):
            raise Conflict("The fleet has changed, and the request would not fit that way now.", code="fix_stale")
        request_actions.update(tx, current, parse(RequestChange, change))
        return Done(f"Changed {current.name}.")

    question = " ".join(f"Its {name} becomes {wanted[name]}." for name in fixes.EDITS if name in wanted)
    back = url("request", id)
    return form_view(request, title=f"Change {row.name}?", question=question, submit="Change", save=save, back=back)


routes = [
    path("capacity/", capacity_table, name="capacity"),
    path("requests/<uuid:id>/fixes/", request_fixes, name="request-fixes"),
    path("requests/<uuid:id>/fix/", request_fix, name="request-fix"),
]
