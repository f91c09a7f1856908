from collections.abc import Sequence
from typing import Any

from scheduler.actions.catalog import flavors, images, pci_aliases, resource_names
from scheduler.actions.imports.importer import Importer
from scheduler.actions.imports.steps import Step
from scheduler.files import Record
from scheduler.inputs import parse
from scheduler.models import Flavor, Image, PciAlias
from scheduler.queries.imports import exports


def _emptied(fields: exports.Fields, *texts: str) -> exports.Fields:
    """For columns in which no value is stored as empty text."""
    return {name: "" if value is None and name in texts else value for name, value in fields.items()}


class Flavors(Importer):
    kind = "flavors"

    def adapt(self, fields: exports.Fields, stored: Any, current: exports.Fields) -> exports.Fields | None:
        if fields.pop("disabled", None):
            self.note("These flavors were left out, since the file marks them as disabled", fields["name"])
            return None
        if fields.get("projects") and fields.get("public") is None:
            fields["public"] = False
        if fields.get("public") is False and not (current | fields).get("projects"):
            self.note("These flavors are private and name no project, so only admins can use them", fields["name"])
        if stored and fields.get("compute_id") == str(stored.id):
            fields["compute_id"] = None
        return fields

    def write_one(self, step: Step) -> None:
        change = parse(flavors.FlavorChange, _emptied(step.changed, "description"))
        for name in change.resources:
            resource_names.check_classes([name], f"resources.{name}")
        flavors.update(self.tx, step.stored or Flavor(), change)


class PciAliases(Importer):
    kind = "pci-aliases"

    def adapt(self, fields: exports.Fields, stored: Any, current: exports.Fields) -> exports.Fields | None:
        for name in ("vendor_id", "product_id"):
            if fields.get(name):
                # A spreadsheet drops the zeros in front of an id that looks like a number.
                fields[name] = fields[name].lower().removeprefix("0x").zfill(4)
        return {name: value for name, value in fields.items() if value or name != "numa_policy"}

    def write_one(self, step: Step) -> None:
        change = _emptied(step.changed, *step.changed)
        pci_aliases.update(self.tx, step.stored or PciAlias(), parse(pci_aliases.PciAliasChange, change))


class Images(Importer):
    kind = "images"

    def find(self, records: Sequence[Record]) -> list[Any]:
        return self.find_by_id_first(records, super().find(records))

    def adapt(self, fields: exports.Fields, stored: Any, current: exports.Fields) -> exports.Fields | None:
        status, visibility = fields.pop("status", None), fields.pop("visibility", None)
        if status not in (None, "active"):
            self.note("These images were left out, since they are not active", fields["name"])
            return None
        if visibility in ("private", "shared"):
            self.note(
                "These images were left out, since they are not public and every project would see them", fields["name"]
            )
            return None
        if not (current | fields).get("url"):
            self.note(
                "These images have no url, so a host with an agent cannot start a guest from them", fields["name"]
            )
        if fields.get("sha256"):
            fields["sha256"] = fields["sha256"].lower()
        return fields

    def write_one(self, step: Step) -> None:
        change = parse(images.ImageChange, _emptied(step.changed, "url", "sha256"))
        images.update(self.tx, step.stored or Image(id=self.free_id(step, Image)), change)
