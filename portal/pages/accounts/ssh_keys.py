from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.urls import path

from portal.accounts import ssh_keys
from portal.accounts.tokens import require_own_or_admin
from portal.pages.accounts.tokens import OWNER_COLUMN, OWNER_FILTER, OwnedForm, with_row_button
from portal.pages.kit import Bulk, Button, Column, Done, Listing, PageRequest, everyone, form_view, list_view, page, url
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.inputs import parse

DELETING = "Guests that already have it keep it."


class SshKeyForm(OwnedForm):
    public_key = forms.CharField(
        widget=forms.Textarea({"rows": 4, "spellcheck": "false", "placeholder": "ssh-ed25519 AAAA…"}),
        help_text="The contents of a file such as ~/.ssh/id_ed25519.pub.",
    )
    name = forms.CharField(required=False, help_text="The key's comment, if left empty.")


def _delete_all(tx: Write, rows: list[Any], values: Values) -> None:
    for key in rows:
        ssh_keys.delete(tx, key)


LISTING = Listing(
    "SSH key",
    ssh_keys,
    columns=[
        Column("Name", "name", sort="name", css="name"),
        OWNER_COLUMN,
        Column("Type", lambda key: key["public_key"].split()[0]),
        Column("Fingerprint", "fingerprint", css="font-monospace"),
        Column("Added", "created_at", sort="created_at"),
    ],
    filters=[OWNER_FILTER],
    bulk=[Bulk("Delete", _delete_all, "Deleted {}.", question=DELETING, danger=True, who=everyone)],
    empty="Add your public key, and the request form will offer to put it on your VMs.",
    live="ssh-key/",
)


@page(everyone)
def key_list(request: PageRequest) -> HttpResponse:
    listing = with_row_button(LISTING, request.actor, "Delete", "ssh-key-delete")
    buttons = [Button("Add a key", url("ssh-key-new"), "plus", "btn-primary", key="n")]
    return list_view(request, listing, buttons=buttons, context={"title": "SSH keys"})


@page(everyone)
def key_new(request: PageRequest) -> HttpResponse:
    def save(tx: Write, values: Values) -> Done:
        return Done(f"Added {ssh_keys.create(tx, parse(ssh_keys.NewSshKey, values)).name}.")

    return form_view(request, SshKeyForm, title="Add an SSH key", submit="Add", save=save, back=url("ssh-keys"))


@page(everyone)
def key_delete(request: PageRequest, id: UUID) -> HttpResponse:
    key = ssh_keys.find(request.actor, str(id))
    require_own_or_admin(request.actor, key.user)

    def save(tx: Write, values: Values) -> Done:
        ssh_keys.delete(tx, ssh_keys.find(tx.actor, str(id)))
        return Done(f"Deleted {key.name}.")

    title, back = f"Delete the key {key.name}?", url("ssh-keys")
    return form_view(request, title=title, question=DELETING, submit="Delete", danger=True, save=save, back=back)


routes = [
    path("ssh-keys/", key_list, name="ssh-keys"),
    path("ssh-keys/new/", key_new, name="ssh-key-new"),
    path("ssh-keys/<uuid:id>/delete/", key_delete, name="ssh-key-delete"),
]
