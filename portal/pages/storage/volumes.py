from dataclasses import replace
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.html import format_html

from portal.pages.kit import (
    Column,
    Done,
    Editor,
    Filter,
    Listing,
    PageForm,
    PageRequest,
    Suggest,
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
from scheduler.actions.storage import volumes as actions
from scheduler.actors import Actor
from scheduler.engine.records import DISK
from scheduler.errors import Conflict
from scheduler.inputs import parse
from scheduler.models import Request, Volume, VolumeStatus
from scheduler.models.requests import TO_BE_PLACED
from scheduler.queries.imports import exports
from scheduler.queries.storage import pools, volumes
from scheduler.queries.workloads import requests

LIVE = "volume/ pool/"
_DETACHING = "Unmount it in the guest first, or what the guest has not written yet is lost. The volume keeps its data."


def pool_names(actor: Actor) -> choices.Options:
    return choices.names(pools.visible(actor))


class VolumeForm(PageForm):
    side_by_side = ("name", "project", "size_gb", "pool")

    name = forms.CharField()
    project = forms.ChoiceField()
    size_gb = forms.IntegerField(label="Size in GB", initial=10, help_text="It can grow later, but never shrink.")
    pool = forms.ChoiceField()
    request = forms.CharField(
        label="Attach it to",
        required=False,
        empty_value=None,
        widget=Suggest("request"),
        help_text="A VM of the project.",
    )

    def adapt(self, actor: Actor) -> None:
        if "id" not in self.initial:
            self.offer("project", choices.writable_projects(actor))
            self.offer("pool", pool_names(actor))
            self.fields["pool"].error_messages["required"] = "There is no pool yet. An admin makes one."
            return
        del self.fields["pool"], self.fields["request"]
        if self.initial["status"] == VolumeStatus.UNKNOWN:
            self.offer("project", choices.writable_projects(actor))
        else:
            del self.fields["project"]


class ToRequestForm(PageForm):
    request = forms.CharField(label="VM", widget=Suggest("request"), help_text="One of the volume's project.")


class FromRequestForm(PageForm):
    volume = forms.ChoiceField()

    def adapt(self, actor: Actor) -> None:
        free = volumes.visible(actor).filter(project_id=self.initial["project_id"], status=VolumeStatus.AVAILABLE)
        labels = ((each, f"{each.name} ({each.size_gb:,} GB in {each.pool.name})") for each in free.order_by("name"))
        self.offer("volume", [(str(each.id), label) for each, label in labels])


editor = Editor(
    "volume",
    volumes,
    actions,
    VolumeForm,
    actions.NewVolume,
    actions.VolumeChange,
    deleting="Everything on it is lost for good. A volume that is attached cannot be deleted.",
    who=members,
)


def _status(volume: volumes.VolumeView) -> str:
    reason = format_html('<div class="text-secondary">{}</div>', volume["reason"]) if volume["reason"] else ""
    return format_html("{}{}", badges.state(volume["status"]), reason)


LISTING = Listing(
    "volume",
    volumes,
    columns=[
        name_column("volume"),
        Column("Project", lambda volume: badges.link(volume["project"], "project"), sort="project__name"),
        Column("Status", _status, sort="status"),
        Column("Size", lambda volume: badges.amount(volume["size_gb"], DISK), sort="size_gb", css="number"),
        Column("Pool", "pool", sort="pool__name"),
        Column("VM", lambda volume: badges.link(volume["request"], "request", volume["request_id"])),
    ],
    filters=[
        Filter("status", "Status", VolumeStatus.choices),
        Filter("project", "Project", choices.project_names),
        Filter("pool", "Pool", pool_names),
    ],
    bulk=[editor.bulk_delete()],
    empty="A volume is a disk in a shared pool. It is attached to one VM at a time, and outlives it.",
    live=LIVE,
    export=lambda actor, rows: exports.table("volumes", actor, rows),
)
IN_POOL = replace(LISTING, filters=[each for each in LISTING.filters if each.name != "pool"])


def _may_change(actor: Actor, volume: Volume) -> bool:
    return actor.may_write_in(volume.project_id) if volume.project_id else actor.is_admin and not actor.read_only


@page(everyone)
def volume_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING, buttons=editor.buttons(request.actor, importable=True))


@page(everyone)
def volume_detail(request: PageRequest, id: UUID) -> HttpResponse:
    row, volume = described(volumes, request.actor, id)
    live = f"volume/{id} pool/" + (f" request/{row.request_id}" if row.request_id else "")
    context = {"title": row.name, "live": live, "volume": volume, "row": row}
    return render(request, "storage/volume.html", context | {"writable": _may_change(request.actor, row)})


def _changing(tx: Write, id: UUID | str, request: object) -> Volume:
    change = parse(actions.VolumeChange, {"request": request})
    return actions.update(tx, volumes.find(tx.actor, str(id)), change)


def _attached(volume: Volume) -> Done:
    return Done(f"Gave {volume.name} to {volume.request}.")


def _dialog(request: PageRequest, project_id: UUID | None, form: type[PageForm], **options: Any) -> HttpResponse:
    if project_id is None:
        raise Conflict("The volume is in no project, so it cannot be attached.")
    request.actor.require_member(project_id)
    return form_view(request, form, **options)


@page(members)
def attach(request: PageRequest, id: UUID) -> HttpResponse:
    row = volumes.find(request.actor, str(id))

    def save(tx: Write, values: Values) -> Done:
        return _attached(_changing(tx, id, values["request"]))

    options = {"title": f"Attach {row.name}", "submit": "Attach", "save": save, "back": url("volume", id)}
    return _dialog(request, row.project_id, ToRequestForm, **options)


@page(members)
def attach_to_request(request: PageRequest, id: UUID) -> HttpResponse:
    row = requests.find(request.actor, str(id))

    def save(tx: Write, values: Values) -> Done:
        return _attached(_changing(tx, values["volume"], str(id)))

    options = {"title": f"Attach a volume to {row.name}", "submit": "Attach", "save": save, "back": url("request", id)}
    return _dialog(request, row.project_id, FromRequestForm, initial={"project_id": row.project_id}, **options)


@page(members)
def detach(request: PageRequest, id: UUID) -> HttpResponse:
    row = volumes.find(request.actor, str(id))

    def save(tx: Write, values: Values) -> Done:
        done = _changing(tx, id, None).status == VolumeStatus.AVAILABLE
        return Done(f"Detached {row.name}." if done else f"Asked the host to detach {row.name}.")

    title = f"Detach {row.name} from {row.request}?" if row.request else f"Detach {row.name}?"
    options = {"title": title, "question": _DETACHING, "submit": "Detach", "save": save, "back": url("volume", id)}
    return _dialog(request, row.project_id, PageForm, **options)


def on_request_page(actor: Actor, row: Request) -> dict[str, Any] | None:
    """None where there is nothing to show or to offer."""
    is_open = (
        row.kind == Request.Kind.VM
        and (row.host_id or row.status in TO_BE_PLACED)
        and actor.may_write_in(row.project_id)
    )
    can_attach = is_open and Volume.objects.filter(project_id=row.project_id, status=VolumeStatus.AVAILABLE).exists()
    attached = list(volumes.visible(actor).filter(request=row).order_by("name")) if row.volume_pools else []
    if not (attached or can_attach):
        return None
    return {"volumes": attached and volumes.describe(actor, attached), "can_attach": can_attach, "can_detach": is_open}


routes = [
    *editor.routes(volume_list, volume_detail),
    path("volumes/<uuid:id>/attach/", attach, name="volume-attach"),
    path("volumes/<uuid:id>/detach/", detach, name="volume-detach"),
    path("requests/<uuid:id>/attach/", attach_to_request, name="request-attach"),
]
