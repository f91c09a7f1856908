"""What the kinds share: finding what a row updates, planning its step, and gathering refusals and notes."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar
from uuid import UUID, uuid4

from django.db.models import QuerySet

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.imports.steps import RowErrors, Step, lay_over
from scheduler.errors import Refusal
from scheduler.files import Record
from scheduler.files.notes import Notes
from scheduler.files.table import shorten
from scheduler.files.values import NO_VALUE, normalized
from scheduler.queries import lookup
from scheduler.queries.accounting import projects
from scheduler.queries.imports import exports

# These are free text, so that nothing else would refuse a zone named None.
_MAY_BE_MARKED = ("zone", "disabled_reason", "aggregates")


class Importer:
    kind: ClassVar[str]

    exact = False
    """A group that a row gives as one mapping loses the keys that the mapping lacks."""

    def __init__(self, tx: Write, errors: RowErrors) -> None:
        self.tx, self.errors = tx, errors
        self.ids: dict[int, UUID | None] = {}
        """By row: the id that another installation has for it."""
        self.notes = Notes()
        self.note = self.notes.add

    def prepare(self, records: Sequence[Record]) -> None:
        """Given the whole file, before any of it is planned."""

    def plan(self, records: Sequence[Record]) -> list[Step]:
        self.ids |= {record.row: lookup.as_uuid(record.fields.get("id") or "") for record in records}
        stored = self.find(records)
        found = [row for row in stored if row is not None]
        current = iter(exports.FIELDS_OF[self.kind](self.tx.actor, found))
        steps = []
        for record, row in zip(records, stored, strict=True):
            fields = {} if row is None else next(current)
            with self.for_row(record.row):
                if step := self.step(record, row, fields):
                    steps.append(step)
        for step in steps:
            for each in step.differences:
                if isinstance(each["after"], str) and each["after"] in NO_VALUE:
                    sentence = f"In the column {shorten(each['column'])}, {each['after']} was stored as text"
                    self.note(f"{sentence}. For no value, leave the cell empty", step.wanted["name"])
        return steps

    def step(self, record: Record, stored: Any, current: exports.Fields) -> Step | None:
        said = self._without_markers(record, current)
        said.pop("id", None)
        for group in record.whole if self.exact else ():
            said[group] = dict.fromkeys(current.get(group, ())) | said.get(group, {})
        given = self.adapt(said, stored, current)
        return lay_over(Record(record.row, given), stored, current) if given else None

    def _without_markers(self, record: Record, current: exports.Fields) -> exports.Fields:
        """Tools write None or N/A for no value. Where that very text is stored, the file is an export."""
        fields = dict(record.fields)
        for field in _MAY_BE_MARKED:
            value = fields.get(field)
            text = value[0] if isinstance(value, list) and len(value) == 1 else value
            if isinstance(text, str) and text in NO_VALUE and value != current.get(field):
                fields[field] = [] if isinstance(value, list) else None
                self.note(f"In the column {self.errors.headers[field]}, {text} was read as no value", record.name)
        return fields

    def find(self, records: Sequence[Record]) -> list[Any]:
        """For each record, the stored row that it updates, or None."""
        rows = exports.visible(self.tx.actor, self.kind)
        ids = [self.ids_by_name.get(record.name) for record in records]
        found = rows.in_bulk(list(filter(None, ids)))
        return [found.get(id) for id in ids]

    def find_by_id_first(self, records: Sequence[Record], by_name: list[Any]) -> list[Any]:
        """So that a row which was renamed at its source is renamed here."""
        ids = [self.ids[record.row] for record in records]
        found = exports.visible(self.tx.actor, self.kind).in_bulk(list(filter(None, ids)))
        return [found.get(id) or row for id, row in zip(ids, by_name, strict=True)]

    def free_id(self, step: Step, model: Any) -> UUID:
        """For a new row: the id that the file gives, unless that is taken."""
        wished = self.ids[step.row]
        return wished if wished and not model.objects.filter(id=wished).exists() else uuid4()

    def find_within_projects(self, records: Sequence[Record], rows: QuerySet) -> list[Any]:
        """As `find`, for a kind whose names are unique only within a project."""
        project_ids: dict[str | None, UUID | None] = {}
        for record in records:
            if (reference := record.fields.get("project")) not in project_ids:
                project_ids[reference] = None
                with self.for_row(record.row):
                    project_ids[reference] = projects.chosen(self.tx.actor, reference).id
        self.errors.raise_if_any()
        by_name = {(row.project_id, row.name): row for row in rows.filter(name__in=[each.name for each in records])}
        return [by_name.get((project_ids[record.fields.get("project")], record.name)) for record in records]

    @cached_property
    def ids_by_name(self) -> dict[str, UUID]:
        exact = dict(exports.visible(self.tx.actor, self.kind).values_list("name", "id"))
        return {normalized(name): id for name, id in exact.items()} | exact

    def adapt(self, fields: exports.Fields, stored: Any, current: exports.Fields) -> exports.Fields | None:
        """Spell a record as an export would. None leaves the row out."""
        return fields

    def write(self, steps: list[Step]) -> None:
        for step in steps:
            with self.for_row(step.row):
                self.write_one(step)

    def write_one(self, step: Step) -> None:
        raise NotImplementedError

    @contextlib.contextmanager
    def for_row(self, row: int) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self.errors.add(row, refusal)

    def write_together(self, steps: list[Step], prepare: Callable[[Step], Any], action: Callable[[list], Any]) -> None:
        """For a bulk action, which stores nothing when it refuses an item and names that item as KIND.INDEX."""
        ready = []
        for step in steps:
            with self.for_row(step.row):
                ready.append((step.row, prepare(step)))
        while ready:
            try:
                action([item for _, item in ready])
                return
            except Refusal as refusal:
                noun, _, rest = next(iter(refusal.errors), "").partition(".")
                if noun != self.kind:
                    self.errors.add(None, refusal)
                    self.errors.raise_if_any()
                index = int(rest.partition(".")[0])
                self.errors.add(ready[index][0], refusal, f"{noun}.{index}")
                ready = ready[index + 1 :]
