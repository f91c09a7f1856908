"""Join tokens, and the agent on a host's page."""

from functools import partial
from uuid import UUID

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.pages.kit import (
    Bulk,
    Button,
    Column,
    Done,
    Listing,
    NamesField,
    PageForm,
    PageRequest,
    Suggest,
    TimeField,
    admins,
    badges,
    form_view,
    list_view,
    page,
    url,
)
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import agents as agent_actions
from scheduler.actions.fleet import join_tokens as actions
from scheduler.inputs import parse
from scheduler.models import JoinToken, Provider
from scheduler.queries.fleet import agents, hosts, join_tokens


class JoinTokenForm(PageForm):
    side_by_side = ("name", "max_uses")
    advanced = ("expires_at", "host", "adopt_unmanaged")

    name = forms.CharField(required=False, help_text="A label, to tell tokens apart.")
    max_uses = forms.IntegerField(label="Most hosts", required=False, help_text="Any number, if left empty.")
    aggregates = NamesField(rows=1, help_text="Hosts join these as they enrol, such as their zone and rack.")
    expires_at = TimeField(label="Expires", required=False, help_text="In a day, if left empty.")
    host = forms.CharField(
        label="Take over this host",
        required=False,
        widget=Suggest("host"),
        help_text="For a reinstalled host. The agent gets its record and claims, and any earlier agent is shut out.",
    )
    adopt_unmanaged = forms.BooleanField(label="Agents take over the unmanaged hosts of the same name", required=False)

    def shows_advanced(self) -> bool:
        return super().shows_advanced() or bool(self["host"].value())

    def values(self) -> Values:
        return {name: value for name, value in self.cleaned_data.items() if value != ""}


def _revoke_tokens(tx: Write, tokens: list[JoinToken], values: Values) -> None:
    for token in tokens:
        actions.delete(tx, token)


def _purpose(token: join_tokens.JoinTokenView) -> object:
    if token["host"]:
        return badges.link(token["host"], "host")
    return "New and unmanaged hosts" if token["adopt_unmanaged"] else "New hosts"


LISTING = Listing(
    "join token",
    join_tokens,
    columns=[
        Column("Name", "name", sort="name", css="name"),
        Column("State", lambda token: badges.state("active" if token["usable"] else "ended")),
        Column("For", _purpose),
        Column("Aggregates", lambda token: badges.links(token["aggregates"], "aggregate", 4)),
        Column("Used", "uses", sort="uses", css="number"),
        Column("Most hosts", "max_uses", css="number"),
        Column("Expires", "expires_at", sort="expires_at"),
    ],
    order="-created_at",
    bulk=[
        Bulk(
            "Revoke", _revoke_tokens, "Revoked {}.", question="Hosts that have enrolled are not affected.", danger=True
        )
    ],
    live="join_token/ host/",
    empty="A join token lets a host's agent enrol. The host then gets a credential of its own.",
)


@page(admins)
def token_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING, buttons=[Button("Enrol hosts", url("join-token-new"), "plus", "btn-primary")])


@page(admins)
def token_new(request: PageRequest) -> HttpResponse:
    initial, title = {"host": request.GET.get("host", "")}, "Enrol hosts"

    def save(tx: Write, values: Values) -> Done:
        token, secret = actions.create(tx, parse(actions.NewJoinToken, values))
        server = settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")
        command = f"MOORAGE_TOKEN={secret} moorage agent --url {server} --driver libvirt"
        context = {"title": title, "command": command, "token": token}
        return Done(
            f"Created {token.name}.", secret_page=partial(render, request, "fleet/join_token_issued.html", context)
        )

    return form_view(
        request, JoinTokenForm, title=title, submit="Make a token", initial=initial, save=save, back=url("join-tokens")
    )


def panel(host: Provider) -> agents.AgentView | None:
    return agents.describe(host.agent) if hasattr(host, "agent") else None


@page(admins)
def revoke(request: PageRequest, id: UUID) -> HttpResponse:
    name = hosts.find(request.actor, str(id)).name

    def save(tx: Write, values: Values) -> Done:
        agent_actions.revoke(tx, hosts.find(tx.actor, str(id)))
        return Done(f"Revoked the credential of {name}.")

    return form_view(
        request,
        title=f"Revoke the credential of {name}?",
        question="Its agent stops, and the host is down until it enrols again. Its guests run on, with their claims.",
        submit="Revoke",
        danger=True,
        save=save,
        back=url("host", id),
    )


routes = [
    path("join-tokens/", token_list, name="join-tokens"),
    path("join-tokens/new/", token_new, name="join-token-new"),
    path("hosts/<uuid:id>/revoke/", revoke, name="host-revoke"),
]
