"""What the kinds share: finding what a row updates, planning its step, and gathering refusals and notes."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar
from uuid import UUID

from django.db.models import QuerySet

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.imports.steps import RowErrors, Step, lay_over
from scheduler.errors import Refusal
from scheduler.files import Record
from scheduler.files.table import shorten
from scheduler.files.values import NO_VALUE, normalized
from scheduler.queries.accounting import projects
from scheduler.queries.imports import exports

NAMES_IN_A_NOTE = 10
MAX_NOTES = 100
# These are free text, so that nothing else would refuse a zone named None.
_MAY_BE_MARKED = ("zone", "disabled_reason", "aggregates")


class Importer:
    kind: ClassVar[str]

    def __init__(self, tx: Write, errors: RowErrors) -> None:
        self.tx, self.errors = tx, errors
        self._noted: dict[str, dict[str, None]] = {}

    def prepare(self, records: Sequence[Record]) -> None:
        """Given the whole file, before any of it is planned."""

    def plan(self, records: Sequence[Record]) -> list[Step]:
        stored = self.find(records)
        found = [row for row in stored if row is not None]
        current = iter(exports.FIELDS_OF[self.kind](self.tx.actor, found))
        steps = []
        for record, row in zip(records, stored, strict=True):
            fields = {} if row is None else next(current)
            with self.for_row(record.row):
                if given := self.adapt(self._without_markers(record, fields), row, fields):
                    steps.append(lay_over(Record(record.row, given), row, fields))
        for step in steps:
            for each in step.differences:
                if isinstance(each["after"], str) and each["after"] in NO_VALUE:
                    sentence = f"In the column {shorten(each['column'])}, {each['after']} was stored as text"
                    self.note(f"{sentence}. For no value, leave the cell empty", step.wanted["name"])
        return steps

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

    def note(self, sentence: str, name: str) -> None:
        """Rows with the same sentence share one note."""
        self._noted.setdefault(sentence, {})[name] = None

    def notes(self) -> list[str]:
        notes = []
        for sentence, names in islice(self._noted.items(), MAX_NOTES):
            more = f" and {len(names) - NAMES_IN_A_NOTE:,} more" * (len(names) > NAMES_IN_A_NOTE)
            listed = ", ".join(shorten(name, 150) for name in islice(names, NAMES_IN_A_NOTE))
            notes.append(f"{sentence}: {listed}{more}.")
        return notes + [f"And {len(self._noted) - MAX_NOTES:,} more notes."] * (len(self._noted) > MAX_NOTES)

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
