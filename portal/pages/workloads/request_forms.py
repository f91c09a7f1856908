import json
from collections.abc import Mapping
from math import inf
from typing import Any

from django import forms

from portal.pages.fleet.unknown_guests import RemovalForm
from portal.pages.kit import AmountsField, NamesField, PageForm, PairsField, TimeField, badges, choices
from portal.pages.kit.forms import Values
from portal.pages.networks.network_fields import NetworksField, offer_networks
from portal.pages.storage import disk_fields
from portal.pages.workloads import option_fields
from portal.pages.workloads.boot_fields import BootFields
from scheduler import request_options
from scheduler.actions.workloads.requests import MAX_BULK
from scheduler.actors import Actor
from scheduler.db.names import Natural
from scheduler.models import Request
from scheduler.models.requests import TO_BE_PLACED
from scheduler.queries import lookup
from scheduler.queries.catalog import flavors, images
from scheduler.queries.fleet import machines
from scheduler.queries.leases import leases
from scheduler.queries.workloads import groups

CUSTOM_SIZE_HELP = "In place of a flavor, or for classes that the flavor does not set."


def _optional(**options: Any) -> forms.TypedChoiceField:
    return forms.TypedChoiceField(required=False, empty_value=None, **options)


def flavor_options(actor: Actor) -> choices.Options:
    rows = flavors.visible(actor).values_list("name", "resources")
    by_size = sorted(rows, key=lambda row: ([row[1].get(name, inf) for name in badges.COMMON_CLASSES], row[0]))
    return [*((name, f"{name} ({badges.size(resources)})") for name, resources in by_size), ("", "Custom size")]


class SizedForm(PageForm):
    def suggest_flavors(self, field: str, flavor_by_option: dict[str, str]) -> None:
        """The flavor follows another select, whose first option is the default."""
        chosen = self[field].value() if self[field].value() in flavor_by_option else next(iter(flavor_by_option))
        self.initial.setdefault("flavor", flavor_by_option[chosen])
        self.fields[field].widget.attrs |= {"data-suggests": json.dumps(flavor_by_option), "data-was": chosen}


class RequestForm(BootFields, SizedForm):
    side_by_side = ("name", "count", "project", "kind", "image", "reference", "zone", "group", "lease", "expires_at")
    field_order = (
        "name",
        "count",
        "project",
        "kind",
        "flavor",
        "image",
        "reference",
        "zone",
        "command",
        "environment",
        "networks",
        "resources",
    )
    advanced = (
        "resources",
        "more_keys",
        "user_data",
        "root_pool",
        "volumes",
        "group",
        "lease",
        "expires_at",
        "extra_specs",
        "candidate_hosts",
        "atomic",
        *request_options.BY_NAME,
    )

    name = forms.CharField(required=False, help_text="Made up if left empty. Several get -1, -2 and so on.")
    count = forms.IntegerField(label="How many", initial=1, min_value=1, max_value=MAX_BULK)
    project = forms.ChoiceField()
    kind = forms.ChoiceField(choices=Request.Kind.choices)
    flavor = _optional()
    image = _optional()
    zone = _optional()
    group = _optional(help_text="Keeps its members together or apart.")
    lease = _optional(help_text="It waits for the start, and is deleted at the end.")
    expires_at = TimeField(label="Delete at", required=False)
    networks = NetworksField()
    resources = AmountsField(
        label="Custom size",
        initial=dict.fromkeys(badges.COMMON_CLASSES, ""),
        help_text=CUSTOM_SIZE_HELP,
    )
    extra_specs = PairsField(help_text="Added to the flavor's, such as disk = ssd.")
    candidate_hosts = NamesField(
        label="Place it on one of these hosts",
        rows=1,
        help_text="Names, with commas between them. A later move leaves this list only if nothing on it fits.",
    )
    atomic = forms.BooleanField(label="Place all of them together, or none until all fit", required=False)

    def adapt(self, actor: Actor) -> None:
        super().adapt(actor)
        self.fields |= option_fields.fields()
        disk_fields.add_to(self, actor)
        self.offer("project", projects := choices.writable_projects(actor))
        self.offer("image", [("", "None"), *choices.names(images.visible(actor))])
        self.offer("zone", [("", "Any zone"), *choices.zones(actor)])
        self._start_from_lease(actor)
        project = self["project"].value()
        self._offer_within(actor, project if project in dict(projects) else next(iter(dict(projects)), ""))
        self._offer_sizes(actor)
        offer_networks(self, actor)
        if not actor.is_admin:
            del self.fields["candidate_hosts"]

    def _start_from_lease(self, actor: Actor) -> None:
        id = lookup.as_uuid(self.initial.get("lease", ""))
        if id and (lease := leases.visible(actor).filter(id=id).first()):
            image = lease.image.name if lease.image else ""
            self.initial.update(project=lease.project.name, kind=lease.kind, zone=lease.zone, image=image)
            self.initial.update(flavor=lease.flavor.name if lease.flavor else "", reference=image)

    def _offer_within(self, actor: Actor, project: str) -> None:
        """The groups and leases of the chosen project. Choosing another fetches these two selects again."""
        own = groups.visible(actor).filter(project__name=project).order_by(Natural("name"))
        self.offer("group", [("", "None"), *((str(each.id), f"{each.name} ({each.policy})") for each in own)])
        live = leases.live(leases.visible(actor)).filter(project__name=project).order_by(Natural("name"))
        self.offer("lease", [("", "None"), *((str(id), name) for id, name in live.values_list("id", "name"))])
        fetch = {"hx-get": badges.url("request-new"), "hx-select-oob": "#id_group,#id_lease", "hx-swap": "none"}
        self.fields["project"].widget.attrs |= fetch

    def _offer_sizes(self, actor: Actor) -> None:
        *named, custom = flavor_options(actor)
        classes = machines.resource_classes()
        self.machine_sizes = {f"one {name}": {name: 1} for name in classes if f"one {name}" not in dict(named)}
        whole = [(key, f"A machine with {badges.class_label(*size)}") for key, size in self.machine_sizes.items()]
        self.offer("flavor", [*named, *whole, custom])
        only_whole = [*machines.flavors_for_machines(actor), *self.machine_sizes]
        self.fields["flavor"].widget.attrs["data-machines"] = json.dumps(only_whole)
        if self.initial.get("flavor") in only_whole:
            self.initial.setdefault("kind", "baremetal")
        smallest = next(name for name, _ in [*named, custom] if name not in only_whole)
        for_machine = (classes and machines.flavor_with_room(actor)) or [*whole, (smallest, "")][0][0]
        self.suggest_flavors("kind", {"vm": smallest, "container": smallest, "baremetal": for_machine})

    def shows_advanced(self) -> bool:
        return (
            super().shows_advanced()
            or not self["flavor"].value()
            or bool(self["group"].value() or self["lease"].value())
        )

    def values(self) -> Values:
        values = {**super().values(), "candidate_hosts": self.cleaned_data.get("candidate_hosts") or None}
        if size := self.machine_sizes.get(values["flavor"]):
            values |= {"flavor": None, "resources": size | values["resources"]}
        if "priority" not in self.changed_data:
            del values["priority"]  # The project's highest may be below the default.
        # What is left open is the lease's to fill in.
        open_to_lease = [name for name in ("zone", "image") if values["lease"] and not values.get(name)]
        return {name: value for name, value in values.items() if name not in open_to_lease}


class RequestEditForm(PageForm):
    advanced = ("resources", "metadata", *(each.name for each in request_options.ALL if not each.editable_once_placed))

    name = forms.CharField()
    group = _optional()
    expires_at = TimeField(label="Delete at", required=False)
    flavor = _optional()
    zone = _optional()
    networks = NetworksField()
    resources = AmountsField(label="Custom size", help_text=CUSTOM_SIZE_HELP)
    metadata = PairsField(help_text="Your own keys and values. They bear on nothing.")

    @staticmethod
    def initial_of(row: Request, view: Mapping[str, Any]) -> Values:
        # The id stands for a flavor that is gone, since a new flavor may have taken its name.
        flavor = row.flavor.name if row.flavor else row.flavor_name and str(row.id)
        return {**view, "flavor": flavor, "flavor_name": row.flavor_name, "resources": row.own_resources}

    def adapt(self, actor: Actor) -> None:
        own = groups.visible(actor).filter(project__name=self.initial["project"])
        self.offer("group", [("", "None"), *choices.names(own)])
        self.fields |= option_fields.fields(placed=self.initial["status"] not in TO_BE_PLACED)
        if self.initial["status"] not in TO_BE_PLACED:
            del self.fields["flavor"], self.fields["zone"], self.fields["resources"], self.fields["networks"]
            return
        offer_networks(self, actor)
        gone = (str(self.initial["id"]), f"{self.initial['flavor_name']} (deleted; keeps its size)")
        self.offer("flavor", [*([gone] if self.initial["flavor"] == gone[0] else []), *flavor_options(actor)])
        self.offer("zone", [("", "Any zone"), *choices.zones(actor)])

    def shows_advanced(self) -> bool:
        has_custom_size = "flavor" in self.fields and (bool(self.initial["resources"]) or not self["flavor"].value())
        return super().shows_advanced() or has_custom_size

    def values(self) -> Values:
        # Naming the same flavor again would take up the edits made to it since.
        values = {name: self.cleaned_data[name] for name in self.changed_data}
        if values.get("flavor") and not self.initial["flavor"]:
            values.setdefault("resources", {})  # The flavor takes the place of the custom size.
        return values


class ForceForm(PageForm):
    force = forms.BooleanField(
        label="Free the claim now, without the host's word",
        required=False,
        help_text="Only if the guest is surely gone. Otherwise the host could be given more than it holds.",
    )

    def adapt(self, actor: Actor) -> None:
        if not actor.is_admin:
            del self.fields["force"]


class AdoptedDeleteForm(ForceForm, RemovalForm):
    def adapt(self, actor: Actor) -> None:
        super().adapt(actor)
        if not actor.is_admin:
            del self.fields["delete_disks"]


class ReportForm(PageForm):
    status = forms.ChoiceField()
    reason = forms.CharField(required=False, help_text="For an error. Tenants do not see it.")

    def adapt(self, actor: Actor) -> None:
        self.offer("status", [(status, badges.state_label(status)) for status in self.initial["possible"]])
