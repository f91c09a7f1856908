"""Can we lose it, and what if: the questions that a worker answers."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django import forms
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.pages.kit import (
    AmountsField,
    Column,
    Done,
    Listing,
    NamesField,
    PageForm,
    PageRequest,
    PairsField,
    Suggest,
    badges,
    described,
    fleet_viewers,
    form_view,
    list_view,
    name_column,
    page,
)
from portal.pages.kit.access import require
from portal.pages.kit.forms import Values
from portal.pages.planning.capacity import given, zone_choices
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.planning import losses, what_if
from scheduler.actions.planning import studies as actions
from scheduler.actors import Actor
from scheduler.engine.metadata import KNOWN_KEYS
from scheduler.inputs import parse
from scheduler.queries.accounting import snapshots
from scheduler.queries.planning import studies

PLACES_SHOWN = 50


class LossesForm(PageForm):
    key = forms.ChoiceField(
        label="Lose one", help_text="A host, or all the hosts that share a value of a metadata key."
    )
    value = forms.CharField(label="Only this one", required=False, help_text="Leave it empty to try each in turn.")

    def adapt(self, actor: Actor) -> None:
        self.offer("key", [(key, key) for key in losses.keys_in_use(snapshots.current().topology)])

    def values(self) -> Values:
        return given(self.cleaned_data)


class FlavorCountsField(PairsField):
    headings = ("Flavor", "How many")


class WhatIfForm(PageForm):
    count = forms.IntegerField(label="Add this many hosts", required=False, min_value=0)
    like = forms.CharField(label="Like host", required=False, widget=Suggest("host"))
    remove_hosts = NamesField(label="Remove these hosts", rows=1)
    aggregate = forms.CharField(label="Change the metadata of aggregate", required=False, widget=Suggest("aggregate"))
    metadata = PairsField(
        known={key: known.help for key, known in KNOWN_KEYS.items()},
        help_text="Overcommit ratios are set here too. An empty value removes the key.",
    )
    add_requests = FlavorCountsField(label="Add requests")
    inventory = AmountsField(label="Inventory of the new hosts")
    aggregates = NamesField(label="Aggregates of the new hosts", rows=1)
    zone = forms.ChoiceField(label="Zone of the new requests", required=False)
    project = forms.CharField(label="Project of the new requests", required=False, widget=Suggest("project"))
    side_by_side = ("count", "like", "zone", "project")
    advanced = ("inventory", "aggregates", "zone", "project")

    def adapt(self, actor: Actor) -> None:
        self.offer("zone", zone_choices(actor))

    def clean(self) -> Values:
        if self.cleaned_data.get("metadata") and not self.cleaned_data.get("aggregate"):
            self.add_error("aggregate", "Name the aggregate whose metadata would change.")
        return self.cleaned_data

    def values(self) -> Values:
        typed = self.cleaned_data

        def some(*names: str) -> Values:
            return given({name: typed[name] for name in names})

        new_hosts, changes = some("count", "like", "inventory", "aggregates"), typed["metadata"].items()
        wanted = typed["add_requests"].items()
        return given(
            {
                "add_hosts": new_hosts and typed["count"] != 0 and [new_hosts],
                "remove_hosts": typed["remove_hosts"],
                "metadata": changes and {typed["aggregate"]: {key: value or None for key, value in changes}},
                "add_requests": [{"flavor": name, "count": n or 1, **some("zone", "project")} for name, n in wanted],
            }
        )


_NEW: dict[str, tuple[str, type[PageForm], Any]] = {
    "losses": ("Can we lose it?", LossesForm, losses.LossQuestion),
    "what-if": ("What if?", WhatIfForm, what_if.WhatIfQuestion),
}

LISTING = Listing(
    "study",
    studies,
    plural="studies",
    columns=[
        name_column("study"),
        Column("Status", lambda study: badges.state(study["status"]), sort="status"),
        Column("Progress", lambda study: f"{study['progress']:.0%}", css="number"),
        Column("By", "owner"),
        Column("Asked", "created_at", sort="sequence"),
    ],
    order="-sequence",
    empty="Ask whether the fleet could lose a host, a rack or a zone, or what a change would do. Nothing is changed.",
)


@page(fleet_viewers)
def study_list(request: PageRequest) -> HttpResponse:
    buttons = [
        badges.Button("Can we lose it?", badges.url("study-losses"), "shield-check", dialog=True),
        badges.Button("What if?", badges.url("study-what-if"), "flask", "btn-primary"),
    ]
    return list_view(request, LISTING, buttons=buttons)


@page(fleet_viewers)
def study_new(request: PageRequest, kind: str) -> HttpResponse:
    title, form, question = _NEW[kind]

    def save(tx: Write, values: Values) -> Done:
        study = actions.create(tx, actions.draft(tx.actor, parse(question, values)))
        return Done("The answer will appear here.", badges.url("study", study.id))

    return form_view(request, form, title=title, submit="Find out", save=save, back=badges.url("studies"))


def _changes(question: what_if.WhatIfQuestion) -> Iterator[tuple[str, object]]:
    """The question, as lines of a heading and its details."""
    for hosts in question.add_hosts:
        inventory = {name: each.total for name, each in hosts.inventory.items()}
        details = [
            hosts.like and f"like {hosts.like}",
            inventory and badges.size(inventory),
            *hosts.traits,
            *(f"in {name}" for name in hosts.aggregates),
        ]
        yield f"Add {badges.counted(hosts.count, 'host')}", list(filter(None, details))
    if question.remove_hosts:
        yield f"Remove {badges.counted(len(question.remove_hosts), 'host')}", badges.labels(question.remove_hosts, 40)
    for aggregate, metadata in question.metadata.items():
        yield f"Change {aggregate}", [f"no {key}" if new is None else f"{key}={new}" for key, new in metadata.items()]
    for added in question.add_requests:
        where = [added.zone and f"zone {added.zone}", added.project and f"project {added.project}"]
        yield f"Add {badges.counted(added.count, 'request')}", [added.flavor, *filter(None, where)]


@page(fleet_viewers)
def study_detail(request: PageRequest, id: UUID) -> HttpResponse:
    row, study = described(studies, request.actor, id)
    context = {"title": study["name"], "live": f"study/{id}", "study": study, "answer": row.answer}
    if row.kind == row.Kind.WHAT_IF:
        context["changes"] = list(_changes(what_if.WhatIfQuestion.model_validate(row.question)))
    if row.answer and row.kind == row.Kind.LOSSES:
        context["paging"] = Paginator(row.answer["places"], PLACES_SHOWN).get_page(request.GET.get("page"))
    elif row.answer:
        before, after = row.answer["before"], row.answer["after"]
        context["classes"] = [
            (name, *((side["used"].get(name, 0), side["capacity"].get(name, 0)) for side in (before, after)))
            for name in badges.in_order(before["capacity"] | after["capacity"])
        ]
        fits = ((name, before["fits"].get(name, 0), count) for name, count in sorted(after["fits"].items()))
        context["flavors"] = [(name, old, new, f"{new - old:+,}" if new != old else "") for name, old, new in fits]
    return render(request, "planning/study.html", context | {"deletable": actions.may_delete(request.actor, row)})


@page(fleet_viewers)
def study_delete(request: PageRequest, id: UUID) -> HttpResponse:
    def save(tx: Write, values: Values) -> Done:
        actions.delete(tx, studies.find(tx.actor, str(id)))
        return Done("Deleted the study.", badges.url("studies"))

    study = studies.find(request.actor, str(id))
    require(lambda actor: actions.may_delete(actor, study), request.actor)
    title, back = f"Delete '{study.name}'?", badges.url("study", id)
    return form_view(request, title=title, submit="Delete", danger=True, save=save, back=back)


routes = [
    path("studies/", study_list, name="studies"),
    *(path(f"studies/{kind}/", study_new, {"kind": kind}, name=f"study-{kind}") for kind in _NEW),
    path("studies/<uuid:id>/", study_detail, name="study"),
    path("studies/<uuid:id>/delete/", study_delete, name="study-delete"),
]
