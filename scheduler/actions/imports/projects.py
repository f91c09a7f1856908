from collections.abc import Sequence
from typing import Any

from scheduler.actions.accounting import projects
from scheduler.actions.imports.importer import Importer
from scheduler.actions.imports.steps import Step
from scheduler.actions.workloads import groups
from scheduler.files import Record
from scheduler.inputs import parse
from scheduler.models import Group, Project
from scheduler.queries.accounting.projects import chosen
from scheduler.queries.imports import exports


class Projects(Importer):
    kind = "projects"

    def find(self, records: Sequence[Record]) -> list[Any]:
        return self.find_by_id_first(records, super().find(records))

    def adapt(self, fields: exports.Fields, stored: Any, current: exports.Fields) -> exports.Fields | None:
        if fields.pop("enabled", None) is False:
            self.note("A project cannot be disabled, so these are like any other", fields["name"])
        return fields

    def write_one(self, step: Step) -> None:
        project = step.stored or Project(id=self.free_id(step, Project))
        projects.update(self.tx, project, parse(projects.ProjectChange, step.changed))


class Groups(Importer):
    kind = "groups"

    def find(self, records: Sequence[Record]) -> list[Any]:
        by_name = self.find_within_projects(records, exports.visible(self.tx.actor, self.kind))
        return self.find_by_id_first(records, by_name)

    def adapt(self, fields: exports.Fields, stored: Any, current: exports.Fields) -> exports.Fields | None:
        if stored:
            fields.pop("project", None)
        return fields

    def write_one(self, step: Step) -> None:
        if step.stored:
            groups.update(self.tx, step.stored, parse(groups.GroupChange, step.changed))
        else:
            data = parse(groups.NewGroup, step.changed)
            groups.update(
                self.tx, Group(id=self.free_id(step, Group), project=chosen(self.tx.actor, data.project)), data
            )
