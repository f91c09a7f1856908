from collections.abc import Sequence
from typing import Any

from scheduler.actions.imports.importer import Importer
from scheduler.actions.imports.steps import Step
from scheduler.actions.networks import networks
from scheduler.errors import Invalid
from scheduler.files import Record
from scheduler.inputs import parse
from scheduler.queries.accounting import projects
from scheduler.queries.imports import exports


class Networks(Importer):
    kind = "networks"

    def find(self, records: Sequence[Record]) -> list[Any]:
        """A row with no project means a shared network."""
        actor, found = self.tx.actor, list[Any]()
        named = exports.visible(actor, self.kind).filter(name__in=[record.name for record in records])
        stored = {(row.project_id, row.name): row for row in named}
        for record in records:
            with self.for_row(record.row):
                project = record.fields.get("project")
                found.append(stored.get((projects.chosen(actor, project).id if project else None, record.name)))
        self.errors.raise_if_any()
        return found

    def adapt(self, fields: exports.Fields, stored: Any, current: exports.Fields) -> exports.Fields | None:
        if stored:
            fields.pop("project", None)
            if fields.get("kind") not in (None, stored.kind):
                raise Invalid(f"Network {stored.name} is of the kind {stored.kind}, which cannot change.", field="kind")
        return fields

    def write_one(self, step: Step) -> None:
        if step.stored:
            networks.update(self.tx, step.stored, parse(networks.NetworkChange, step.changed))
        else:
            networks.create(self.tx, parse(networks.NewNetwork, step.changed))
