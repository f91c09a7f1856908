"""API tokens. A new one's secret is shown in the reply to the form, and is never stored or put in a cookie."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone
from django.utils.html import format_html

from portal.accounts import tokens
from portal.accounts.models import Token, User
from portal.openstack import clouds
from portal.pages.kit import (
    Bulk,
    Button,
    Column,
    Done,
    Filter,
    Listing,
    PageForm,
    PageRequest,
    Suggest,
    TimeField,
    badges,
    everyone,
    form_view,
    list_view,
    page,
    url,
)
from portal.pages.kit.access import account_viewers
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.inputs import parse

REVOKING = "Programs that use it lose access at once, and their open sockets close."
SUGGESTED_LIFE = timedelta(days=90)


class OwnedForm(PageForm):
    """For something of your own, which an admin may also make for another user."""

    user = forms.CharField(label="For user", required=False, widget=Suggest("user"), help_text="You, if left empty.")

    def adapt(self, actor: Actor) -> None:
        field = self.fields.pop("user")
        if actor.is_admin:
            self.fields["user"] = field

    def values(self) -> Values:
        return {**self.cleaned_data, "user": self.cleaned_data.get("user") or None}


class TokenForm(OwnedForm):
    name = forms.CharField(help_text="What will use it, such as terraform or monitoring.")
    expires_at = TimeField(
        label="Expires",
        required=False,
        initial=lambda: (timezone.now() + SUGGESTED_LIFE).replace(second=0),
        help_text="Empty it for a token that never expires.",
    )
    read_only = forms.BooleanField(label="Read-only", required=False)


OWNER_COLUMN = Column("User", lambda row: badges.link(row["user"], "user"), sort="user__name", who=account_viewers)
OWNER_FILTER = Filter("user", "User", suggest="user", who=account_viewers)


def with_row_button(listing: Listing, actor: Actor, label: str, url_name: str) -> Listing:
    """Adds a button to the rows that the actor may remove."""

    def cell(row: Any) -> str:
        button = Button(label, url(url_name, row["id"]), style="btn-sm destructive", dialog=True)
        return badges.button(button) if actor.is_admin or row["user"] == actor.name else ""

    return replace(listing, columns=[*listing.columns, Column("", cell, css="row-buttons")])


def _expiry(token: tokens.TokenView) -> str:
    if token["expires_at"] is None:
        return "Never"
    state = badges.state("expired") if token["expires_at"] <= timezone.now() else ""
    return format_html("{} {}", badges.when(token["expires_at"]), state)


def _revoke_all(tx: Write, rows: list[Any], values: Values) -> None:
    for token in rows:
        tokens.delete(tx, token)


LISTING = Listing(
    "token",
    tokens,
    columns=[
        Column("Name", "name", sort="name", css="name"),
        OWNER_COLUMN,
        Column("Access", lambda token: "Read-only" if token["read_only"] else "Read and write", sort="read_only"),
        Column("Created", "created_at", sort="created_at"),
        Column("Expires", _expiry, sort="expires_at"),
    ],
    filters=[OWNER_FILTER],
    bulk=[Bulk("Revoke", _revoke_all, "Revoked {}.", question=REVOKING, danger=True, who=everyone)],
    empty="A token lets a script or a tool act as you, through the API.",
)


@page(everyone)
def token_list(request: PageRequest) -> HttpResponse:
    listing = with_row_button(LISTING, request.actor, "Revoke", "token-revoke")
    buttons = [
        Button("clouds.yaml", url("clouds-yaml"), "download"),
        Button("New token", url("token-new"), "plus", "btn-primary", key="n"),
    ]
    return list_view(request, listing, buttons=buttons, context={"title": "API tokens"})


def _address(request: PageRequest) -> str:
    return request.build_absolute_uri("/").rstrip("/")


def _clouds_yaml(request: PageRequest, user: User, token: Token | None = None, secret: str | None = None) -> str:
    projects = sorted(user.memberships.values_list("project__name", flat=True))
    return clouds.clouds_yaml(_address(request), token, secret, user.name, projects)


@page(everyone)
def clouds_yaml(request: PageRequest) -> HttpResponse:
    """It holds no secret, so clients ask for the password. A new token's page has one that needs none."""
    content = _clouds_yaml(request, User.objects.get(id=str(request.actor.user_id)))
    return HttpResponse(
        content, "application/yaml", headers={"Content-Disposition": 'attachment; filename="clouds.yaml"'}
    )


@page(everyone)
def token_new(request: PageRequest) -> HttpResponse:
    def save(tx: Write, values: Values) -> Done:
        token, secret = tokens.create(tx, parse(tokens.NewToken, values))
        example = request.build_absolute_uri(url("api:requests-list"))
        context = {"title": "Your new token", "example": example, "token": token, "secret": secret}
        context |= {"address": _address(request), "clouds": _clouds_yaml(request, token.user, token, secret)}
        return Done(
            f"Created {token.name}.", secret_page=partial(render, request, "accounts/token_issued.html", context)
        )

    initial = {"user": request.GET.get("user")}
    return form_view(
        request, TokenForm, title="New API token", submit="Create", initial=initial, save=save, back=url("tokens")
    )


@page(everyone)
def token_revoke(request: PageRequest, id: UUID) -> HttpResponse:
    token = tokens.find(request.actor, str(id))
    tokens.require_own_or_admin(request.actor, token.user)

    def save(tx: Write, values: Values) -> Done:
        tokens.delete(tx, tokens.find(tx.actor, str(id)))
        return Done(f"Revoked {token.name}.")

    title = f"Revoke the token {token.name}?"
    return form_view(
        request, title=title, question=REVOKING, submit="Revoke", danger=True, save=save, back=url("tokens")
    )


routes = [
    path("tokens/", token_list, name="tokens"),
    path("tokens/clouds.yaml", clouds_yaml, name="clouds-yaml"),
    path("tokens/new/", token_new, name="token-new"),
    path("tokens/<uuid:id>/revoke/", token_revoke, name="token-revoke"),
]
