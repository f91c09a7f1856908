"""Adopting and removing the guests that the ledger does not have."""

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
        if self.initial["resources"]:
            self.fields["resources"].help_text = "It has no limit in these, so they are guesses. No limit is set."
        elif self.initial["sized"]:
            del self.fields["resources"]


class RemovalForm(PageForm):
    delete_disks = forms.BooleanField(
        label="Delete the disks and volumes that it came with, too",
        required=False,
        help_text="Except those that are read-only, block devices or folders, or that another guest uses.",
    )


def _back(row: UnknownGuest) -> str:
    return url("host", row.host_id) if row.foreign else url("review")


def _find(actor: Actor, host: UUID, id: UUID) -> UnknownGuest:
    return unknown_guests.find(actor, hosts.find(actor, str(host)), str(id))


@page(admins)
def adopt(request: PageRequest, host: UUID, id: UUID) -> HttpResponse:
    [guest] = unknown_guests.describe(request.actor, [row := _find(request.actor, host, id)])
    guesses = {name: guest["resources"].get(name) for name in guest["estimated"]}
    effect = "It is not restarted." if row.foreign else "Nothing is done to the guest."
    verb = "Re-attach" if guest["request"] else "Adopt"

    def save(tx: Write, values: Values) -> Done:
        adopted = guest_adoption.adopt(tx, _find(tx.actor, host, id), parse(guest_adoption.GuestAdoption, values))
        return Done(f"{verb}ed {adopted.name} on {guest['host']}.")

    return form_view(
        request,
        PageForm if guest["request"] else AdoptionForm,
        title=f"{verb} {guest['name']} on {guest['host']}",
        question=" ".join(["The ledger records the guest where it is.", effect, *guest["notes"]]),
        submit=verb,
        initial={
            "name": guest["name"],
            "project": guest["project"],
            "sized": bool(guest["resources"]),
            "resources": guesses,
        },
        save=save,
        back=_back(row),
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
    came_with_disks = row.foreign or unknown_guests.holding_of(row).adopted

    def save(tx: Write, values: Values) -> Done:
        actions.remove(tx, _find(tx.actor, host, id), force=force, **values)
        return Done(f"Freed the room of {row.name}." if force else f"Asked {row.host.name} to delete {row.name}.")

    if force:
        question = "This is for a host that is gone. Nothing is deleted. If the host reports the guest, it is back."
    else:
        disks = "but not the disks that it came with" if came_with_disks else "with its local disk"
        question = f"Its host deletes it, {disks}. Disks in a storage pool stay. This cannot be undone."
        question += " The host is down, so that waits until it is back." * (row.host.state != Provider.State.UP)
    verb = "Forget" if force else "Remove"
    title = f"{verb} {row.name} on {row.host.name}?"
    form = RemovalForm if came_with_disks and not force else PageForm
    return form_view(
        request, form, title=title, question=question, submit=verb, danger=True, save=save, back=_back(row)
    )


_ONE = "hosts/<uuid:host>/unknown-guests/<uuid:id>"
routes = [
    path("review/reattach/", reattach_all, name="review-reattach"),
    path(f"{_ONE}/adopt/", adopt, name="unknown-guest-adopt"),
    path(f"{_ONE}/remove/", remove, name="unknown-guest-remove"),
    path(f"{_ONE}/forget/", remove, {"force": True}, name="unknown-guest-forget"),
]
