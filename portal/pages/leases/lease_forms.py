from typing import Any

from django import forms

from portal.pages.kit import AmountsField, PageForm, PairsField, TimeField, badges, choices
from portal.pages.kit.forms import Values
from portal.pages.workloads.request_forms import SizedForm, flavor_options
from scheduler.actions.leases.lease_admission import MAX_COUNT
from scheduler.actors import Actor
from scheduler.models import Lease
from scheduler.queries.catalog import images

UNITS = [("instances", "Instances of a size"), ("hosts", "Whole hosts"), ("machines", "Bare-metal machines")]


def _optional(**options: Any) -> forms.TypedChoiceField:
    return forms.TypedChoiceField(required=False, empty_value=None, **options)


class SizeForm(SizedForm):
    """What to reserve, without when."""

    project = forms.ChoiceField()
    unit = forms.ChoiceField(label="Reserve", choices=UNITS)
    count = forms.IntegerField(label="How many", initial=1, min_value=1, max_value=MAX_COUNT)
    flavor = _optional(label="Size")
    zone = _optional()

    def adapt(self, actor: Actor) -> None:
        self.offer("project", self.projects(actor))
        self.offer("flavor", sizes := [*flavor_options(actor)[:-1], ("", "Custom size, or any whole host")])
        self.suggest_flavors("unit", {"instances": sizes[0][0], "hosts": sizes[0][0], "machines": ""})
        self.offer("zone", [("", "Any zone"), *choices.zones(actor)])

    def projects(self, actor: Actor) -> choices.Options:
        return choices.project_names(actor)

    def values(self) -> Values:
        values = dict(self.cleaned_data)
        unit = values.pop("unit")
        return values | {"whole_hosts": unit != "instances"} | ({"kind": "baremetal"} if unit == "machines" else {})


class LeaseForm(SizeForm):
    side_by_side = ("name", "project", "start", "end", "unit", "count", "flavor", "zone")
    field_order = side_by_side
    advanced = ("resources", "extra_specs", "containers", "image")

    name = forms.CharField(required=False, help_text="Made up if left empty.")
    start = TimeField(required=False, help_text="Now, if left empty.")
    end = TimeField(help_text="Its requests are deleted then.")
    resources = AmountsField(
        label="Custom size",
        initial=dict.fromkeys(badges.COMMON_CLASSES, ""),
        help_text="Of one instance. For whole hosts and machines, the least that each must have.",
    )
    extra_specs = PairsField(help_text="Added to the flavor's, such as disk = ssd.")
    containers = forms.BooleanField(label="On hosts that run containers, rather than VMs", required=False)
    image = _optional(help_text="Needed only to reach hosts that are kept for an image.")

    def adapt(self, actor: Actor) -> None:
        super().adapt(actor)
        self.offer("image", [("", "None"), *choices.names(images.visible(actor))])

    def projects(self, actor: Actor) -> choices.Options:
        return choices.writable_projects(actor)

    def shows_advanced(self) -> bool:
        return super().shows_advanced() or not self["flavor"].value()

    def values(self) -> Values:
        values = {name: value for name, value in super().values().items() if value != ""}
        return ({"kind": "container"} if values.pop("containers") else {}) | values


class LeaseEditForm(PageForm):
    side_by_side = ("name", "count", "start", "end")

    name = forms.CharField()
    count = forms.IntegerField(label="How many", min_value=1, max_value=MAX_COUNT)
    start = TimeField()
    end = TimeField()

    def adapt(self, actor: Actor) -> None:
        if self.initial["status"] not in (Lease.Status.PENDING, Lease.Status.PENDING_APPROVAL):
            del self.fields["start"]

    def values(self) -> Values:
        # The boxes hold whole seconds, so a time that was left alone must not be sent back rounded.
        return {name: self.cleaned_data[name] for name in self.changed_data}
