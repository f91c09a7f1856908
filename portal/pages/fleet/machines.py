"""Bare-metal machines. Each one's own page is its host's, with a card from here."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.urls import path
from django.utils.html import format_html

from portal.pages.fleet import impact
from portal.pages.fleet.host_forms import without_a_reason
from portal.pages.kit import (
    Bulk,
    Button,
    Column,
    Done,
    Filter,
    Listing,
    PageForm,
    PageRequest,
    TimeField,
    admins,
    badges,
    choices,
    described,
    fleet_viewers,
    form_view,
    list_view,
    page,
    url,
)
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import machines as actions
from scheduler.actions.imports import ironic
from scheduler.actors import Actor
from scheduler.files import limits, summaries
from scheduler.inputs import parse
from scheduler.models import Provider
from scheduler.queries.fleet import machines

WIPING = "The provisioning tool is asked to erase the disks. Nobody gets a machine until it reports success."


class MaintenanceForm(PageForm):
    reason = forms.CharField(required=False, help_text="A consumer that has the machine keeps it.")


class AdoptionForm(PageForm):
    project = forms.ChoiceField(help_text="The machine counts against its quota.")
    name = forms.CharField(label="Name of the request")
    expires_at = TimeField(label="Release at", required=False)

    def adapt(self, actor: Actor) -> None:
        self.offer("project", choices.writable_projects(actor))


class WipeForm(PageForm):
    status = forms.ChoiceField(label="The wipe", choices=[("succeeded", "Succeeded"), ("failed", "Failed")])
    reason = forms.CharField(required=False, help_text="For a failure.")


class NodesForm(PageForm):
    file = forms.FileField(help_text=f"The output of: {summaries.IRONIC_LIST_COMMAND}")
    prune = forms.BooleanField(label="Delete imported machines that the file no longer has", required=False)
    complete = forms.BooleanField(label="The listing is complete, even if it looks cut short", required=False)


def states(machine: machines.MachineView) -> str:
    also = machine["maintenance"] and machine["state"] != "maintenance"
    return format_html("{} {}", badges.state(machine["state"]), badges.state("maintenance") if also else "")


def holder(machine: machines.MachineView) -> str:
    if machine["request"]:
        return badges.link(machine["request"], "request", machine["consumer"])
    if machine["consumer"]:
        return "A Placement client"
    if not machine["lease"]:
        return badges.NOTHING
    lease = badges.link(machine["lease"], "lease")
    if machine["state"] == "leased":
        return format_html("Lease {}", lease)
    return format_html("Lease {}<br>from {}", lease, badges.when(machine["lease_start"]))


def _maintenance(on: bool) -> Any:
    def run(tx: Write, rows: list[Provider], values: Values) -> None:
        for row in without_a_reason(rows) if on else rows:
            actions.set_maintenance(tx, row, parse(actions.Maintenance, {**values, "maintenance": on}))

    return run


def _wipe_all(tx: Write, rows: list[Provider], values: Values) -> None:
    for row in rows:
        actions.ask_for_wipe(tx, row)


LISTING = Listing(
    "machine",
    machines,
    columns=[
        Column("Name", lambda each: badges.link(each["name"], "host", each["id"]), sort="name", css="name"),
        Column("State", states, sort="standing", css="nowrap"),
        Column("Offers", lambda each: badges.size(each["resources"])),
        Column("Traits", lambda each: badges.labels(each["traits"], 3)),
        Column("Held by", holder, css="nowrap"),
        Column("Project", "project", css="nowrap"),
        Column("Reason", lambda each: each["reason"] or each["maintenance_reason"], css="sentence"),
    ],
    filters=[
        Filter("state", "State", [(state, badges.state_label(state)) for state in machines.STATES]),
        Filter("resource_class", "Resource class"),
        Filter("aggregate", "Aggregate", suggest="aggregate"),
    ],
    bulk=[
        Bulk(
            "Start maintenance", _maintenance(True), "Took {} out of the pool.", MaintenanceForm, warning=impact.warning
        ),
        Bulk("End maintenance", _maintenance(False), "Ended maintenance on {}."),
        Bulk("Wipe", _wipe_all, "Asked for a wipe of {}.", question=WIPING, danger=True),
    ],
    empty="A bare-metal machine goes whole to one consumer. Import Ironic's nodes, or add a host of that kind.",
    live="host/ request/ lease/",
)


@page(fleet_viewers)
def machine_list(request: PageRequest) -> HttpResponse:
    buttons = [Button("Import from Ironic", url("machine-import"), "upload")] if request.actor.is_admin else []
    return list_view(request, LISTING, buttons=buttons)


def panel(actor: Actor, host: Provider) -> dict[str, Any] | None:
    if host.kind != Provider.Kind.BAREMETAL:
        return None
    machine = described(machines, actor, host.id)[1]
    dirty = machine["state"] in (actions.CLEANING, actions.CLEAN_FAILED)
    return {**machine, "states": states(machine), "holder": holder(machine), "dirty": dirty}


@page(admins)
def machine_adopt(request: PageRequest, id: UUID) -> HttpResponse:
    name = machines.find(request.actor, str(id)).name

    def save(tx: Write, values: Values) -> Done:
        adopted = actions.adopt(tx, machines.find(tx.actor, str(id)), parse(actions.Adoption, values))
        return Done(f"Adopted {name}.", url("request", adopted.id))

    return form_view(
        request,
        AdoptionForm,
        title=f"Adopt {name}",
        question="For a machine that is in use already. It becomes a running request, and nothing on it is touched.",
        submit="Adopt",
        initial={"name": name},
        save=save,
        back=url("host", id),
    )


@page(admins)
def machine_report(request: PageRequest, id: UUID) -> HttpResponse:
    machine = described(machines, request.actor, id)[1]

    def save(tx: Write, values: Values) -> Done:
        report = parse(actions.WipeReport, {**values, "wipe": machine["wipe"]})
        actions.report_wipe(tx, machines.find(tx.actor, str(id)), report)
        return Done(f"Reported that the wipe {report.status}.")

    return form_view(
        request,
        WipeForm,
        title=f"Report the wipe of {machine['name']}",
        question="A success offers the machine to the next consumer, so be sure that its disks are erased.",
        submit="Report",
        version=(machine["wipe"], "The machine needs a newer wipe by now. Check that this one is done too."),
        save=save,
        back=url("host", id),
    )


@page(admins)
def machine_clean(request: PageRequest, id: UUID) -> HttpResponse:
    name = machines.find(request.actor, str(id)).name

    def save(tx: Write, values: Values) -> Done:
        actions.ask_for_wipe(tx, machines.find(tx.actor, str(id)))
        return Done(f"Asked for a wipe of {name}.")

    back = url("host", id)
    return form_view(request, title=f"Wipe {name}?", question=WIPING, submit="Wipe", danger=True, save=save, back=back)


@page(admins)
def machine_import(request: PageRequest) -> HttpResponse:
    def save(tx: Write, values: Values) -> Done:
        values["file"].seek(0)  # A warning saves twice: once to find it, and once to show it.
        listing = ironic.read(values["file"].read(limits.MAX_BYTES + 1))
        result = ironic.sync(tx, listing, prune=values["prune"], complete=values["complete"])
        summary = " ".join([summaries.of_nodes(result), *result["notes"][:5]])
        return Done(summary, unchanged=summary)

    return form_view(
        request,
        NodesForm,
        title="Import from Ironic",
        submit="Import",
        warning=impact.warning,
        save=save,
        back=url("machines"),
    )


routes = [
    path("machines/", machine_list, name="machines"),
    path("machines/import/", machine_import, name="machine-import"),
    path("machines/<uuid:id>/adopt/", machine_adopt, name="machine-adopt"),
    path("machines/<uuid:id>/report/", machine_report, name="machine-report"),
    path("machines/<uuid:id>/clean/", machine_clean, name="machine-clean"),
]
