from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.notices import webhooks
from portal.notices.models import Webhook
from portal.pages.kit import (
    Button,
    Column,
    Done,
    Editor,
    Filter,
    Listing,
    PageForm,
    PageRequest,
    badges,
    choices,
    described,
    everyone,
    form_view,
    list_view,
    members,
    name_column,
    page,
    url,
)
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.inputs import parse

DELIVERIES_SHOWN = 50


class WebhookForm(PageForm):
    side_by_side = ("name", "project")

    name = forms.CharField()
    project = forms.TypedChoiceField(required=False, empty_value=None)
    url = forms.CharField(
        label="URL", help_text="Each event is posted here as JSON, with a Standard Webhooks signature."
    )
    prefix = forms.CharField(  # type: ignore[assignment]
        required=False, help_text="Only the events whose key starts with this, such as request/."
    )
    enabled = forms.BooleanField(required=False, initial=True, help_text="Events wait while it is off.")

    def adapt(self, actor: Actor) -> None:
        if "id" in self.initial:
            del self.fields["project"]
        else:
            self.offer(
                "project", [*[("", "None: every event, whole")] * actor.is_admin, *choices.writable_projects(actor)]
            )

    def values(self) -> Values:
        return {name: value for name, value in self.cleaned_data.items() if name != "url" or name in self.changed_data}


def _with_secret(request: PageRequest, message: str, made: tuple[Webhook, str]) -> Done:
    context = {"title": f"The secret of {made[0].name}", "hook": made[0], "secret": made[1]}
    page = partial(render, request, "notices/secret_issued.html", context)
    return Done(message, url("webhook", made[0].id), secret_page=page)


def _own(request: PageRequest, id: UUID) -> Webhook:
    hook = webhooks.find(request.actor, str(id))
    webhooks.require_owner(request.actor, hook)
    return hook


class _Editor(Editor):
    def add(self, request: PageRequest) -> HttpResponse:
        def save(tx: Write, values: Values) -> Done:
            made = webhooks.create(tx, parse(webhooks.NewWebhook, values))
            return _with_secret(request, f"Created {made[0].name}.", made)

        return form_view(request, self.form, title="New webhook", submit="Create", save=save, back=url("webhooks"))


editor = _Editor(
    "webhook",
    webhooks,
    webhooks,
    WebhookForm,
    webhooks.NewWebhook,
    webhooks.WebhookChange,
    deleting="What it has not delivered yet is never sent.",
    who=members,
)


def _state(hook: Any) -> str:
    return badges.state("disabled" if not hook["enabled"] else "failing" if hook["error"] else "enabled")


LISTING = Listing(
    "webhook",
    webhooks,
    columns=[
        name_column("webhook"),
        Column("State", _state),
        Column("Project", "project", sort="project__name"),
        Column("Prefix", "prefix", sort="prefix"),
        Column("Problem", "error", css="sentence"),
    ],
    filters=[Filter("project", "Project", choices.project_names)],
    bulk=[editor.bulk_delete()],
    empty="A webhook posts events to a program of yours, in order and signed.",
    live="webhook/ clock",
)


@page(everyone)
def webhook_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING, buttons=editor.buttons(request.actor))


@page(everyone)
def webhook_detail(request: PageRequest, id: UUID) -> HttpResponse:
    row, hook = described(webhooks, request.actor, id)
    deliveries = webhooks.describe_deliveries(list(row.deliveries.order_by("-id")[:DELIVERIES_SHOWN]))

    def replay_from(revision: int) -> Button:
        return Button("Replay from here", url("webhook-replay", id, after=revision - 1), style="btn-sm", dialog=True)

    context = {
        "title": row.name,
        "live": f"webhook/{id} clock {row.prefix or '*'}",
        "hook": hook,
        "state": _state(hook),
        "writable": webhooks.may_own(request.actor, row),
        "deliveries": [{**each, "replay": each["key"] and replay_from(each["revision"])} for each in deliveries],
    }
    return render(request, "notices/webhook.html", context)


class ReplayForm(PageForm):
    after = forms.IntegerField(label="After revision", help_text="Every later event is delivered again, in order.")


@page(members)
def webhook_replay(request: PageRequest, id: UUID) -> HttpResponse:
    name = _own(request, id).name

    def save(tx: Write, values: Values) -> Done:
        webhooks.replay(tx, webhooks.find(tx.actor, str(id)), parse(webhooks.Replay, values))
        return Done(f"Replaying to {name}.")

    initial, back = {"after": request.GET.get("after")}, url("webhook", id)
    return form_view(
        request, ReplayForm, title=f"Replay to {name}", submit="Replay", initial=initial, save=save, back=back
    )


@page(members)
def webhook_rotate(request: PageRequest, id: UUID) -> HttpResponse:
    name = _own(request, id).name

    def save(tx: Write, values: Values) -> Done:
        return _with_secret(
            request, f"Gave {name} a new secret.", webhooks.rotate(tx, webhooks.find(tx.actor, str(id)))
        )

    question = "Deliveries that your receiver refuses until it has the new one are tried again."
    title, back = f"Give {name} a new secret?", url("webhook", id)
    return form_view(request, title=title, question=question, submit="Replace", danger=True, save=save, back=back)


routes = [
    *editor.routes(webhook_list, webhook_detail),
    path("webhooks/<uuid:id>/replay/", webhook_replay, name="webhook-replay"),
    path("webhooks/<uuid:id>/rotate/", webhook_rotate, name="webhook-rotate"),
]
