"""The forms that start a move, and what a request's page shows of its moves."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.template.loader import render_to_string
from django.urls import path

from portal.pages.kit import AmountsField, Done, PageForm, PageRequest, Suggest, admins, form_view, members, page, url
from portal.pages.kit.forms import Values
from portal.pages.teams import approvals
from portal.pages.workloads.request_forms import flavor_options
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import evacuations
from scheduler.actions.moves import moves as actions
from scheduler.actors import Actor
from scheduler.errors import Conflict, Refusal
from scheduler.inputs import parse
from scheduler.models import Request
from scheduler.queries.fleet import hosts, impact, machines
from scheduler.queries.moves import allowed_steps, movability, moves
from scheduler.queries.teams.thresholds import ApprovalNeeded
from scheduler.queries.workloads import requests

MOVES_SHOWN = 5
QUESTIONS = {
    "migrate": "The guest moves to another host with its disk, and keeps running if it is.",
    "resize": "It stays on its host if the new size fits there. The guest restarts.",
    "evacuate": "The guest is built anew from its image. What is on its local disk stays on the dead host.",
}


def _host_is_off() -> forms.BooleanField:
    return forms.BooleanField(
        label="The host is off, and cannot start by itself",
        help_text="A host that is only out of reach still runs its guests, which would then run twice.",
        error_messages={"required": "Make sure that the host is off, and then tick this."},
    )


def _auto_confirm() -> forms.BooleanField:
    return forms.BooleanField(
        label="Confirm on arrival", required=False, help_text="Otherwise both ends are held until someone decides."
    )


class MoveForm(PageForm):
    advanced = ("resources",)

    flavor = forms.ChoiceField(required=False)
    host = forms.CharField(
        label="To host", required=False, widget=Suggest("host"), help_text="Leave it empty for the best one."
    )
    resources = AmountsField(label="Custom size", help_text="For classes that the flavor does not set.")
    evacuate = _host_is_off()
    auto_confirm = _auto_confirm()

    def adapt(self, actor: Actor) -> None:
        kind = self.initial["kind"]
        offered = {"host": actor.is_admin, "evacuate": kind == "evacuate", "auto_confirm": True}
        for name in [name for name in self.fields if not offered.get(name, kind == "resize")]:
            del self.fields[name]
        if "flavor" in self.fields:
            only_whole = machines.flavors_for_machines(actor)
            self.offer("flavor", [option for option in flavor_options(actor) if option[0] not in only_whole])

    def shows_advanced(self) -> bool:
        return "flavor" in self.fields and (super().shows_advanced() or not self["flavor"].value())

    def values(self) -> Values:
        given = {name: value for name, value in self.cleaned_data.items() if value}
        if "flavor" in given and given.get("resources") == self.initial["resources"]:
            del given["resources"]
        return given


@page(members)
def move_new(request: PageRequest, id: UUID, kind: str) -> HttpResponse:
    actor = request.actor
    row = requests.find(actor, str(id))
    actor.require_member(row.project_id)
    if kind == "evacuate":
        actor.require_admin("evacuate")
    if request.method != "POST" and (reason := movability.why_not(row, kind)):
        raise Conflict(reason)

    def wanted(values: Values) -> actions.NewMove:
        data = parse(actions.NewMove, values | {"evacuate": kind == "evacuate"})
        if kind == "resize" and not (data.flavor or data.resources):
            raise Conflict("Choose a flavor, or give a custom size.", field="flavor")
        return data

    def save(tx: Write, values: Values) -> Done:
        try:
            actions.start(tx, requests.find(tx.actor, str(id)), wanted(values))
        except ApprovalNeeded:
            return approvals.asked_instead(tx, {"request": str(id), "resize": values})
        return Done(f"Began to {kind} {row.name}.")

    def preview(form: MoveForm) -> str:
        form.is_valid()
        try:
            found: dict[str, Any] = {"explanation": actions.explain(actor, row, wanted(form.values()))}
        except Refusal as refusal:
            found = {"problem": refusal.message}
        return render_to_string("moves/preview.html", {**found, "row": row})

    return form_view(
        request,
        MoveForm,
        title=f"{kind.capitalize()} {row.name}",
        question=QUESTIONS[kind],
        submit=kind.capitalize(),
        danger=kind == "evacuate",
        initial={"kind": kind, "flavor": row.flavor.name if row.flavor else "", "resources": row.own_resources},
        preview=preview,
        save=save,
        back=url("request", id),
    )


class EvacuationForm(PageForm):
    is_off = _host_is_off()
    auto_confirm = _auto_confirm()


@page(admins)
def host_evacuate(request: PageRequest, id: UUID) -> HttpResponse:
    name, outcomes = hosts.find(request.actor, str(id)).name, []
    # The search may be long, so it comes before the write.
    searching = request.method == "POST" and not request.only_opening
    found = evacuations.search(request.actor, str(id)) if searching else None

    def save(tx: Write, values: Values) -> Done:
        outcomes.append(
            evacuations.start(tx, hosts.find(tx.actor, str(id)), parse(evacuations.Evacuation, values), found)
        )
        started, left = len(outcomes[-1].moves), len(outcomes[-1].left)
        return Done(f"Evacuating {started:,} of the {started + left:,} on {name}.", url("moves", host=name))

    def review(tx: Write) -> str:
        context: dict[str, Any] = {"moves": moves.describe(tx.actor, outcomes[-1].moves), "left": outcomes[-1].left}
        context |= {"notes": outcomes[-1].notes, "leases": impact.of_leases(tx.before, tx.snapshot)}
        return render_to_string("moves/evacuation.html", context)

    return form_view(
        request,
        EvacuationForm,
        title=f"Evacuate {name}",
        question="Each guest is built anew from its image on another host. Only disks in pools go with it.",
        submit="Evacuate",
        danger=True,
        review=review,
        save=save,
        back=url("host", id),
    )


def on_request_page(actor: Actor, row: Request) -> dict[str, Any]:
    kinds = [
        kind for kind in QUESTIONS if actor.may_write_in(row.project_id) and (actor.is_admin or kind != "evacuate")
    ]
    latest = list(moves.rows().filter(request=row).order_by("-sequence")[:MOVES_SHOWN])
    under_way = next((move for move in latest if move.id == row.move_id), None)
    return {
        "kinds": [kind for kind in kinds if not movability.why_not(row, kind)],
        "latest": moves.describe(actor, latest),
        "under_way": under_way,
        "steps": allowed_steps.open_to(actor, under_way) if under_way else [],
    }


routes = [
    *(path(f"requests/<uuid:id>/{kind}/", move_new, {"kind": kind}, name=f"request-{kind}") for kind in QUESTIONS),
    path("hosts/<uuid:id>/evacuate/", host_evacuate, name="host-evacuate"),
]
