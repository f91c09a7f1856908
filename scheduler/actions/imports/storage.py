"""Pools and volumes in an import. A file holds their records, and none of their data."""

from collections.abc import Sequence
from typing import Any

from scheduler.actions.imports.importer import Importer
from scheduler.actions.imports.steps import Step
from scheduler.actions.storage import pools, volumes
from scheduler.files import Record
from scheduler.inputs import parse
from scheduler.queries.imports import exports


class Pools(Importer):
    kind = "pools"

    def write_one(self, step: Step) -> None:
        given = step.changed | ({"path": step.changed["path"] or ""} if "path" in step.changed else {})
        if step.stored:
            pools.update(self.tx, step.stored, parse(pools.PoolChange, given))
        else:
            pools.create(self.tx, parse(pools.NewPool, given))


class Volumes(Importer):
    kind = "volumes"

    def find(self, records: Sequence[Record]) -> list[Any]:
        return self.find_within_projects(records, exports.visible(self.tx.actor, self.kind))

    def adapt(self, fields: exports.Fields, stored: Any, current: exports.Fields) -> exports.Fields | None:
        if stored:
            fields.pop("project", None)
        else:
            self.note("A file holds no data, so these volumes are new and empty", fields["name"])
        return fields

    def write_one(self, step: Step) -> None:
        if step.stored:
            volumes.update(self.tx, step.stored, parse(volumes.VolumeChange, step.changed))
        else:
            volumes.create(self.tx, parse(volumes.NewVolume, step.changed))
