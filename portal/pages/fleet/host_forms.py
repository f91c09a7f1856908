from collections.abc import Sequence
from typing import Any

from django import forms

from portal.pages.kit import AmountsField, NamesField, PageForm, PairsField, Suggest
from portal.pages.kit.forms import Values
from scheduler.actions.planning import plans
from scheduler.actors import Actor
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.models import Provider


class InventoryField(AmountsField):
    headings = ("Resource class", "Total", "Reserved", "Overcommit ratio")
    PARTS = ("total", "reserved", "allocation_ratio")

    def cells(self, value: Any) -> Sequence[object]:
        return [str(value.get(part, "")).removesuffix(".0") for part in self.PARTS]

    def read(self, key: str, cells: list[str]) -> Any:
        if any(cells) and not cells[0]:
            raise forms.ValidationError(f"{key} needs a total.")
        return {part: cell for part, cell in zip(self.PARTS, cells, strict=True) if cell} or None


class HostForm(PageForm):
    side_by_side = ("name", "kind")
    advanced = ("facts", "opted_in")

    name = forms.CharField()
    kind = forms.ChoiceField(choices=Provider.Kind.choices)
    inventory = InventoryField(
        initial={"VCPU": {}, "MEMORY_MB": {}, "DISK_GB": {}},
        help_text="Capacity is total less reserved, times the ratio: 1 if empty, unless an aggregate overrides it.",
    )
    aggregates = NamesField(help_text="Names, with commas between them. Aggregates give a host its zone and metadata.")
    traits = NamesField(help_text="Such as HW_CPU_X86_AVX2. Your own start with CUSTOM_.")
    facts = PairsField(help_text="Flavors test these with capabilities:KEY.")
    opted_in = forms.BooleanField(required=False, label="Take requests even if Nova owns this host")

    def adapt(self, actor: Actor) -> None:
        # Enable and Disable own this trait.
        self.initial["traits"] = [trait for trait in self.initial.get("traits", []) if trait != DISABLED_TRAIT]

    def values(self) -> Values:
        values, had = dict(self.cleaned_data), self.initial.get("inventory", {})
        values["inventory"] = {name: _units(had.get(name, {})) | each for name, each in values["inventory"].items()}
        if not self.initial.get("enabled", True):
            values["traits"] = [*values["traits"], DISABLED_TRAIT]
        return values


def _units(inventory: dict[str, Any]) -> dict[str, Any]:
    """The parts that have no box in the form, and so must outlast an edit."""
    return {part: value for part, value in inventory.items() if part not in InventoryField.PARTS}


class DisableForm(PageForm):
    disabled_reason = forms.CharField(label="Reason", help_text="Shown on the host and kept in the audit log.")


class AggregateChoice(PageForm):
    aggregate = forms.CharField(widget=Suggest("aggregate"))


def without_a_reason(rows: list[Provider]) -> list[Provider]:
    """Those that no admin has disabled. A drain's reason gives way, or cancelling it would enable the host."""
    return [host for host in rows if not host.disabled_by_admin or plans.is_disabled_by_drain(host)]
