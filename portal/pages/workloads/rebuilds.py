"""Rebuilding a request's guest from an image."""

from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.urls import path

from portal.pages.kit import Done, PageForm, PageRequest, choices, form_view, members, page, url
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads import rebuilds
from scheduler.actors import Actor
from scheduler.inputs import parse
from scheduler.models import Request
from scheduler.queries.catalog import images
from scheduler.queries.workloads import requests

_QUESTION = (
    "Once its host has the image, the guest is replaced, and everything on its disk is lost. "
    "It keeps its host, size, name and settings."
)


class VmForm(PageForm):
    image = forms.ChoiceField()

    def adapt(self, actor: Actor) -> None:
        self.offer("image", choices.names(images.visible(actor)))


class ContainerForm(PageForm):
    image = forms.CharField(help_text="Such as docker.io/library/nginx:1.27. It is pulled only if the host lacks it.")


@page(members)
def rebuild(request: PageRequest, id: UUID) -> HttpResponse:
    row = requests.find(request.actor, str(id))
    request.actor.require_member(row.project_id)

    def save(tx: Write, values: Values) -> Done:
        rebuilds.start(tx, requests.find(tx.actor, str(id)), parse(rebuilds.NewRebuild, values))
        return Done(f"Asked the host to rebuild {row.name}.")

    return form_view(
        request,
        ContainerForm if row.kind == Request.Kind.CONTAINER else VmForm,
        title=f"Rebuild {row.name}?",
        question=_QUESTION,
        submit="Rebuild",
        danger=True,
        initial={"image": row.image.name if row.image else row.boot.get("image")},
        version=(row.attempt, "It was rebuilt meanwhile. Confirm again to rebuild it once more."),
        save=save,
        back=url("request", id),
    )


routes = [path("requests/<uuid:id>/rebuild/", rebuild, name="request-rebuild")]
