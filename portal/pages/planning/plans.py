"""Drains, rebalances and the other plans of moves."""

from typing import Any
from uuid import UUID

from django import forms
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.pages.kit import (
    Column,
    Done,
    Filter,
    Listing,
    NamesField,
    PageForm,
    PageRequest,
    Suggest,
    admins,
    badges,
    described,
    fleet_viewers,
    form_view,
    list_view,
    name_column,
    page,
)
from portal.pages.kit.forms import Values
from portal.pages.planning import plan_hosts
from portal.pages.planning.capacity import given, zone_choices
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.planning import plans as actions
from scheduler.actions.planning import proposals
from scheduler.actors import Actor
from scheduler.inputs import parse
from scheduler.models import Plan, PlanStatus
from scheduler.queries.planning import plans

SHOWN = 200


class DrainForm(PageForm):
    aggregate = forms.CharField(required=False, widget=Suggest("aggregate"), help_text="All of its hosts: a rack, say.")
    hosts = NamesField(help_text="Or these, with commas between them.")


class MaintenanceForm(DrainForm):
    at_once = forms.IntegerField(label="Hosts out at once", initial=1, min_value=1, max_value=proposals.MAX_AT_ONCE)
    return_timeout = forms.IntegerField(
        label="Seconds to wait for a host to come back",
        initial=proposals.NewPlan.model_fields["return_timeout"].default,
        min_value=1,
    )
    side_by_side = ("at_once", "return_timeout")


class RebalanceForm(PageForm):
    goal = forms.ChoiceField(
        choices=[
            ("even", "Even out the claims"),
            ("empty", "Empty as many hosts as possible"),
            ("load", "Cool hot hosts, by measured load"),
        ]
    )
    budget = forms.IntegerField(label="Most moves", initial=10, min_value=1, max_value=proposals.MAX_BUDGET)
    aggregate = forms.CharField(label="Only within aggregate", required=False, widget=Suggest("aggregate"))
    zone = forms.ChoiceField(label="Only within zone", required=False)
    side_by_side = ("goal", "budget", "aggregate", "zone")

    def adapt(self, actor: Actor) -> None:
        self.offer("zone", zone_choices(actor))


class RoomForm(PageForm):
    request = forms.CharField(widget=forms.HiddenInput)


class PlanOptionsForm(PageForm):
    max_concurrent = forms.IntegerField(label="Moves at once")
    partial = forms.BooleanField(label="Move what can be moved, although blockers will stay", required=False)

    def adapt(self, actor: Actor) -> None:
        if self.initial["kind"] == Plan.Kind.MAINTENANCE:
            self.fields["partial"].label = "Skip the hosts that cannot be taken out of service"
        elif self.initial["kind"] != Plan.Kind.DRAIN:
            del self.fields["partial"]


_NEW = {
    "drain": ("Drain hosts", DrainForm),
    "maintenance": ("Rolling maintenance", MaintenanceForm),
    "rebalance": ("Rebalance", RebalanceForm),
    "make_room": ("Make room", RoomForm),
}
_STEPS: dict[str, tuple[Any, str, str, str]] = {
    "apply": (actions.apply, "Apply", "player-play", "Each move is checked again as it starts."),
    "resume": (actions.resume, "Resume", "player-play", "It plans again if the fleet has changed."),
    "pause": (actions.pause, "Pause", "player-pause", "Moves under way run to their end, and no more start."),
    "replan": (actions.replan, "Plan again", "refresh", "Its moves are worked out anew for the fleet as it is now."),
    "cancel": (
        actions.cancel,
        "Cancel plan",
        "x",
        "Moves that have started are kept. Hosts that it disabled are enabled.",
    ),
}
_IN_MAINTENANCE = {
    "apply": "Each host is drained and handed over in turn, and enabled again once it is reported as done.",
    "cancel": "Hosts that are draining are enabled. Those that are handed over stay out until they are done.",
}

LISTING = Listing(
    "plan",
    plans,
    columns=[
        name_column("plan"),
        Column("Status", lambda plan: badges.state(plan["status"]), sort="status"),
        Column("Moves done", lambda plan: f"{plan['moves']['done']:,} of {plan['moves']['total']:,}", css="number"),
        Column("Blockers", lambda plan: len(plan["blockers"]), css="number"),
        Column("By", "owner"),
        Column("Made", "created_at", sort="sequence"),
    ],
    order="-sequence",
    filters=[
        Filter("status", "Status", PlanStatus.choices),
        Filter("kind", "Kind", [(kind, badges.state_label(kind)) for kind in Plan.Kind.values]),
    ],
    empty="A plan shows every move of a drain or a rebalance before any is made.",
)


@page(fleet_viewers)
def plan_list(request: PageRequest) -> HttpResponse:
    buttons = [
        badges.Button("Rebalance", badges.url("plan-rebalance"), "scale", dialog=True),
        badges.Button("Rolling maintenance", badges.url("plan-maintenance"), "tool", dialog=True),
        badges.Button("Drain hosts", badges.url("plan-drain"), "route", "btn-primary", dialog=True),
    ]
    return list_view(request, LISTING, buttons=buttons if request.actor.is_admin else ())


@page(admins)
def plan_new(request: PageRequest, kind: str) -> HttpResponse:
    def save(tx: Write, values: Values) -> Done:
        plan = actions.create(tx, proposals.draft(tx.actor, parse(proposals.NewPlan, given(values) | {"kind": kind})))
        return Done("Nothing moves until you apply the plan.", badges.url("plan", plan.id))

    title, form = _NEW[kind]
    initial = request.GET.dict() | {"hosts": request.GET.getlist("host")}
    question = "You will see each move and each blocker before anything changes."
    back = badges.url("plans")
    return form_view(
        request, form, title=title, question=question, submit="Plan", initial=initial, save=save, back=back
    )


@page(fleet_viewers)
def plan_detail(request: PageRequest, id: UUID) -> HttpResponse:
    row, plan = described(plans, request.actor, id)
    steps = Paginator(row.steps.order_by("position"), SHOWN).get_page(request.GET.get("page"))
    buttons = [
        badges.Button(
            label, badges.url(f"plan-{doing}", id), icon, "btn-primary" * (icon == "player-play"), dialog=True
        )
        for doing, (_, label, icon, _) in _STEPS.items()
        if request.actor.is_admin and row.status in plans.OPEN_IN[doing]
    ]
    context = {
        "title": plan["name"],
        "live": f"plan/{id}",
        "plan": plan,
        "buttons": buttons,
        "paging": steps,
        "steps": plans.describe_steps(list(steps)),
        "blockers": plan["blockers"][:SHOWN],
        "ended": sum(plan["moves"][status] for status in ("done", "failed", "skipped")),
    }
    return render(request, "planning/plan.html", context | plan_hosts.on_plan_page(request, row))


@page(admins)
def plan_step(request: PageRequest, id: UUID, doing: str) -> HttpResponse:
    row, (act, label, _, question) = plans.find(request.actor, str(id)), _STEPS[doing]
    starts = doing in ("apply", "resume")

    def save(tx: Write, values: Values) -> Done:
        plan = act(tx, plans.find(tx.actor, str(id)), *([parse(actions.PlanOptions, values)] if starts else []))
        return Done(f"{plan.name}: {plan.get_status_display().lower()}.")

    if starts and row.kind == Plan.Kind.DRAIN:
        question = f"The hosts are disabled first, and stay so afterwards. {question}"
    if row.kind == Plan.Kind.MAINTENANCE:
        question = _IN_MAINTENANCE.get(doing, question)
    moves = list(row.steps.order_by("position").values_list("request_id", "destination")) if doing == "apply" else None
    return form_view(
        request,
        PlanOptionsForm if starts else PageForm,
        title=row.name,
        question=question,
        submit=label,
        danger=doing == "cancel",
        initial={"kind": row.kind, "max_concurrent": row.max_concurrent, "partial": row.partial},
        version=(moves, "The plan was worked out again meanwhile. Look at its new moves before you apply it."),
        save=save,
        back=badges.url("plan", id),
    )


routes = [
    path("plans/", plan_list, name="plans"),
    *(path(f"plans/{kind.replace('_', '-')}/", plan_new, {"kind": kind}, name=f"plan-{kind}") for kind in _NEW),
    *plan_hosts.routes,
    path("plans/<uuid:id>/", plan_detail, name="plan"),
    *(path(f"plans/<uuid:id>/{doing}/", plan_step, {"doing": doing}, name=f"plan-{doing}") for doing in _STEPS),
]
