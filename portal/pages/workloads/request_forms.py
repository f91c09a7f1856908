from math import inf
from typing import Any

from django import forms

from portal.pages.kit import AmountsField, NamesField, PageForm, PairsField, TimeField, badges, choices
from portal.pages.kit.forms import Values
from portal.pages.workloads.boot_fields import BootFields
from scheduler.actions.workloads.requests import MAX_BULK
from scheduler.actors import Actor
from scheduler.models import Request
from scheduler.models.requests import PENDING
from scheduler.queries.catalog import flavors, images
from scheduler.queries.leases import leases
from scheduler.queries.workloads import groups


def _optional(**options: Any) -> forms.TypedChoiceField:
    return forms.TypedChoiceField(required=False, empty_value=None, **options)


def flavor_options(actor: Actor) -> choices.Options:
    rows = flavors.visible(actor).values_list("name", "resources")
    by_size = sorted(rows, key=lambda row: ([row[1].get(name, inf) for name in badges.COMMON_CLASSES], row[0]))
    return [*((name, f"{name} ({badges.size(resources)})") for name, resources in by_size), ("", "Custom size")]


class RequestForm(BootFields):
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
        "resources",
    )
    advanced = (
        "resources",
        "more_keys",
        "user_data",
        "group",
        "lease",
        "expires_at",
        "extra_specs",
        "candidate_hosts",
        "wait",
        "atomic",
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
    resources = AmountsField(
        label="Custom size",
        initial=dict.fromkeys(badges.COMMON_CLASSES, ""),
        help_text="In place of a flavor, or for classes that the flavor does not set.",
    )
    extra_specs = PairsField(help_text="Added to the flavor's, such as disk = ssd.")
    candidate_hosts = NamesField(label="Only these hosts", rows=1, help_text="Names, with commas between them.")
    wait = forms.BooleanField(label="Wait in the queue if nothing fits now", required=False, initial=True)
    atomic = forms.BooleanField(label="Place all of them together, or none until all fit", required=False)

    def adapt(self, actor: Actor) -> None:
        super().adapt(actor)
        self.offer("project", choices.writable_projects(actor))
        self.offer("flavor", sizes := flavor_options(actor))
        self.offer("image", [("", "None"), *choices.names(images.visible(actor))])
        self.offer("zone", [("", "Any zone"), *choices.zones(actor)])
        own = groups.visible(actor).order_by("project__name", "name")
        named = [(str(each.id), f"{each.name} ({each.project.name}, {each.policy})") for each in own]
        self.offer("group", [("", "None"), *named])
        self._offer_leases(actor)
        self.initial.setdefault("flavor", sizes[0][0])
        if not actor.is_admin:
            del self.fields["candidate_hosts"]

    def _offer_leases(self, actor: Actor) -> None:
        live = leases.live(leases.visible(actor)).order_by("project__name", "name").defer("slots", "explanation")
        self.offer("lease", [("", "None"), *((str(each.id), f"{each.name} ({each.project.name})") for each in live)])
        for lease in (each for each in live if str(each.id) == self.initial.get("lease")):
            self.initial.update(kind=lease.kind, flavor=lease.flavor.name if lease.flavor else "")

    def shows_advanced(self) -> bool:
        return (
            super().shows_advanced()
            or not self["flavor"].value()
            or bool(self["group"].value() or self["lease"].value())
        )

    def values(self) -> Values:
        return {**super().values(), "candidate_hosts": self.cleaned_data.get("candidate_hosts") or None}


class RequestEditForm(PageForm):
    name = forms.CharField()
    group = _optional()
    expires_at = TimeField(label="Delete at", required=False)
    flavor = _optional()
    zone = _optional()

    def adapt(self, actor: Actor) -> None:
        own = groups.visible(actor).filter(project__name=self.initial["project"])
        self.offer("group", [("", "None"), *choices.names(own)])
        if self.initial["status"] in PENDING:
            self.offer("flavor", flavor_options(actor))
            self.offer("zone", [("", "Any zone"), *choices.zones(actor)])
        else:
            del self.fields["flavor"], self.fields["zone"]

    def values(self) -> Values:
        # Naming the same flavor again would take up the edits made to it since.
        return {name: self.cleaned_data[name] for name in self.changed_data}


class ForceForm(PageForm):
    force = forms.BooleanField(
        label="Free the claim now, without the host's word",
        required=False,
        help_text="Only if the guest is surely gone. Otherwise the host could be given more than it holds.",
    )

    def adapt(self, actor: Actor) -> None:
        if not actor.is_admin:
            del self.fields["force"]


class ReportForm(PageForm):
    status = forms.ChoiceField()
    reason = forms.CharField(required=False, help_text="For an error. Tenants do not see it.")

    def adapt(self, actor: Actor) -> None:
        self.offer("status", [(status, badges.state_label(status)) for status in self.initial["possible"]])
