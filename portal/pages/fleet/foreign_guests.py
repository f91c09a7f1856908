"""The guests that Moorage did not make: listing them, adopting several, and leaving one alone."""

from typing import Any
from uuid import UUID

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.pages.kit import Done, PageForm, PageRequest, admins, badges, choices, fleet_viewers, form_view, page, url
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import guest_adoption
from scheduler.actions.fleet import unknown_guests as actions
from scheduler.actors import Actor
from scheduler.inputs import parse
from scheduler.models import Provider, UnknownGuest
from scheduler.queries.fleet import hosts, unknown_guests

MOST_SHOWN = 500


class SeveralForm(PageForm):
    project = forms.ChoiceField(help_text="They count against its quota, and its members can use their consoles.")
    guests = forms.MultipleChoiceField(
        widget=forms.CheckboxSelectMultiple({"class": "choices"}), help_text="Each keeps its name."
    )

    def adapt(self, actor: Actor) -> None:
        self.offer("project", choices.writable_projects(actor))
        self.offer("guests", self.initial["offered"])


def panel(actor: Actor, host: Provider | None = None) -> dict[str, Any]:
    rows: QuerySet[UnknownGuest] = unknown_guests.visible(actor).filter(foreign=True)
    rows = rows.filter(host=host) if host else rows
    shown = list(rows.order_by("left_alone", "host__name", "found_at", "guest_id")[:MOST_SHOWN])
    guests = unknown_guests.describe(actor, shown) if shown else []
    return {
        "guests": guests,
        "total": rows.count() if len(shown) == MOST_SHOWN else len(shown),
        "adoptable": sum(map(unknown_guests.is_on_offer, guests)),
    }


@page(fleet_viewers)
def foreign_guests(request: PageRequest) -> HttpResponse:
    context = {"title": "Guests to adopt", "foreign": panel(request.actor)}
    return render(request, "fleet/foreign_guests_page.html", context)


@page(admins)
def adopt_several(request: PageRequest, host: UUID) -> HttpResponse:
    row = hosts.find(request.actor, str(host))
    on_offer = unknown_guests.on_offer(request.actor, row)[: guest_adoption.MOST_AT_ONCE]
    offered = [(str(each["id"]), f"{each['name']} ({badges.size(each['resources'])})") for each in on_offer]

    def save(tx: Write, values: Values) -> Done:
        data = parse(guest_adoption.BulkAdoption, values)
        adopted = guest_adoption.adopt_several(tx, hosts.find(tx.actor, str(host)), data)
        return Done(f"Adopted {badges.counted(len(adopted), 'guest')} on {row.name}.")

    return form_view(
        request,
        SeveralForm,
        title=f"Adopt guests on {row.name}",
        question="None of them is restarted. All are adopted, or none is.",
        submit="Adopt",
        initial={"offered": offered, "guests": [id for id, _ in offered]},
        save=save,
        back=url("host", host),
    )


@page(admins)
def leave_alone(request: PageRequest, host: UUID, id: UUID, left_alone: bool) -> HttpResponse:
    def find(actor: Actor) -> UnknownGuest:
        return unknown_guests.find(actor, hosts.find(actor, str(host)), str(id))

    name = find(request.actor).name

    def save(tx: Write, values: Values) -> Done:
        actions.update(tx, find(tx.actor), actions.UnknownGuestChange(left_alone=left_alone))
        return Done(f"{name} is left alone." if left_alone else f"{name} is offered for adoption again.")

    if left_alone:
        title, verb = f"Leave {name} alone?", "Leave alone"
        question = "Its room stays held. It needs no attention any more, and adopting several passes it over."
    else:
        title, verb, question = f"Offer {name} again?", "Offer again", "It is listed among the guests to adopt."
    return form_view(request, title=title, question=question, submit=verb, save=save, back=url("host", host))


_ALL = "hosts/<uuid:host>/unknown-guests"
routes = [
    path("foreign-guests/", foreign_guests, name="foreign-guests"),
    path(f"{_ALL}/adopt/", adopt_several, name="unknown-guests-adopt"),
    path(f"{_ALL}/<uuid:id>/leave/", leave_alone, {"left_alone": True}, name="unknown-guest-leave"),
    path(f"{_ALL}/<uuid:id>/offer/", leave_alone, {"left_alone": False}, name="unknown-guest-offer"),
]
