from functools import partial
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from portal.pages.fleet import impact
from portal.pages.kit import (
    Column,
    Editor,
    Listing,
    PageForm,
    PageRequest,
    PairsField,
    badges,
    described,
    everyone,
    fleet_viewers,
    list_view,
    name_column,
    page,
)
from scheduler.actions.catalog import images as actions
from scheduler.queries.catalog import images
from scheduler.queries.imports import exports


class ImageForm(PageForm):
    name = forms.CharField()
    url = forms.CharField(
        label="URL", required=False, help_text="Hosts fetch the image from here. Tenants do not see it."
    )
    sha256 = forms.CharField(label="SHA-256", required=False, help_text="Hosts refuse a download that does not match.")
    properties = PairsField(
        known={"trait:": "With a trait's name after the colon. Takes 'required' or 'forbidden'."},
        help_text="Where a host's metadata has the same key, the value must be among the host's.",
    )


editor = Editor(
    "image",
    images,
    actions,
    ImageForm,
    actions.NewImage,
    actions.ImageChange,
    deleting="An image that a request uses cannot be deleted.",
    warning=impact.warning,
)

LISTING = Listing(
    "image",
    images,
    columns=[
        name_column("image"),
        Column("Properties", lambda image: badges.labels(image["properties"], 4)),
        Column("URL", "url", css="sentence text-break", who=fleet_viewers),
        Column("Added", "created_at", sort="created_at"),
    ],
    bulk=[editor.bulk_delete()],
    export=partial(exports.table, "images"),
    empty="An image is the disk that a VM starts from. Admins add them by URL.",
)


@page(everyone)
def image_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING, buttons=editor.buttons(request.actor, importable=True))


@page(everyone)
def image_detail(request: PageRequest, id: UUID) -> HttpResponse:
    _, image = described(images, request.actor, id)
    return render(request, "catalog/image.html", {"title": image["name"], "live": f"image/{id}", "image": image})


routes = editor.routes(image_list, image_detail)
