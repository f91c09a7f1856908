"""Adopting and removing the guests that the review's page lists."""

from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.urls import path

from portal.pages.kit import AmountsField, Done, PageForm, PageRequest, admins, badges, choices, form_view, page, url
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import guest_adoption
from scheduler.actions.fleet import unknown_guests as actions
from scheduler.actors import Actor
from scheduler.inputs import parse
from scheduler.models import Provider, UnknownGuest
from scheduler.queries.fleet import hosts, unknown_guests


class AdoptionForm(PageForm):
    project = forms.ChoiceField(help_text="The guest counts against its quota.")
    name = forms.CharField(label="Name of the request")
    resources = AmountsField(label="Size", help_text="Its host's agent is too old to tell. The guest gets this size.")

    def adapt(self, actor: Actor) -> None:
        self.offer("project", choices.writable_projects(actor))
        if self.initial["sized"]:
            del self.fields["resources"]


def _find(actor: Actor, host: UUID, id: UUID) -> UnknownGuest:
    return unknown_guests.find(actor, hosts.find(actor, str(host)), str(id))


@page(admins)
def adopt(request: PageRequest, host: UUID, id: UUID) -> HttpResponse:
    [guest] = unknown_guests.describe(request.actor, [_find(request.actor, host, id)])
    verb = "Re-attach" if guest["request"] else "Adopt"

    def save(tx: Write, values: Values) -> Done:
        adopted = guest_adoption.adopt(tx, _find(tx.actor, host, id), parse(guest_adoption.GuestAdoption, values))
        return Done(f"{verb}ed {adopted.name} on {guest['host']}.")

    return form_view(
        request,
        PageForm if guest["request"] else AdoptionForm,
        title=f"{verb} {guest['name']} on {guest['host']}",
        question="The ledger records the guest where it is. Nothing is done to the guest.",
        submit=verb,
        initial={"name": guest["name"], "project": guest["project"], "sized": bool(guest["resources"])},
        save=save,
        back=url("review"),
    )


@page(admins)
def reattach_all(request: PageRequest) -> HttpResponse:
    def save(tx: Write, values: Values) -> Done:
        count = len(guest_adoption.reattach_all(tx))
        return Done(f"Re-attached {badges.counted(count, 'guest')}.", unchanged="No guest was left to re-attach.")

    question = "Each guest that is its request's only known copy is recorded where it is. Nothing is done to any guest."
    return form_view(
        request, title="Re-attach all?", question=question, submit="Re-attach", save=save, back=url("review")
    )


@page(admins)
def remove(request: PageRequest, host: UUID, id: UUID, force: bool = False) -> HttpResponse:
    row = _find(request.actor, host, id)

    def save(tx: Write, values: Values) -> Done:
        actions.remove(tx, _find(tx.actor, host, id), force=force)
        return Done(f"Freed the room of {row.name}." if force else f"Asked {row.host.name} to delete {row.name}.")

    if force:
        question = "This is for a host that is gone. Nothing is deleted. If the host reports the guest, it is back."
    else:
        question = "Its host deletes it, with its disk. This cannot be undone."
        question += " The host is down, so that waits until it is back." * (row.host.state != Provider.State.UP)
    verb = "Forget" if force else "Remove"
    title = f"{verb} {row.name} on {row.host.name}?"
    return form_view(request, title=title, question=question, submit=verb, danger=True, save=save, back=url("review"))


_ONE = "hosts/<uuid:host>/unknown-guests/<uuid:id>"
routes = [
    path("review/reattach/", reattach_all, name="review-reattach"),
    path(f"{_ONE}/adopt/", adopt, name="unknown-guest-adopt"),
    path(f"{_ONE}/remove/", remove, name="unknown-guest-remove"),
    path(f"{_ONE}/forget/", remove, {"force": True}, name="unknown-guest-forget"),
]
