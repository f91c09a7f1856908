"""How the rows of each kind find what is stored, and which action writes them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar
from uuid import UUID

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import flavors, resource_names
from scheduler.actions.fleet import aggregates, hosts, providers
from scheduler.actions.imports.steps import RowErrors, Step, lay_over
from scheduler.actions.workloads import requests
from scheduler.actions.workloads.admission import NewRequest, RequestChange
from scheduler.engine.metadata import ZONE
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.errors import Conflict, Invalid, Refusal
from scheduler.files import Record
from scheduler.files.columns import CLASS_GROUPS, INVENTORY_DETAILS
from scheduler.files.table import shorten
from scheduler.files.values import normalized
from scheduler.inputs import parse
from scheduler.models import Aggregate, Flavor, Provider, Request
from scheduler.queries import lookup
from scheduler.queries.accounting import projects
from scheduler.queries.imports import exports


class Importer:
    kind: ClassVar[str]

    def __init__(self, tx: Write, errors: RowErrors) -> None:
        self.tx, self.errors = tx, errors

    def plan(self, records: Sequence[Record]) -> list[Step]:
        stored = self.find(records)
        found = [row for row in stored if row is not None]
        current = iter(exports.FIELDS_OF[self.kind](self.tx.actor, found))
        steps = []
        for record, row in zip(records, stored, strict=True):
            fields = {} if row is None else next(current)
            with self.for_row(record.row):
                steps.append(lay_over(Record(record.row, self.adapt(dict(record.fields), row)), row, fields))
        return steps

    def find(self, records: Sequence[Record]) -> list[Any]:
        """For each record, the stored row that it updates, or None."""
        rows = exports.visible(self.tx.actor, self.kind)
        ids = [self.ids_by_name.get(record.name) for record in records]
        found = rows.in_bulk(list(filter(None, ids)))
        return [found.get(id) for id in ids]

    @cached_property
    def ids_by_name(self) -> dict[str, UUID]:
        exact = dict(exports.visible(self.tx.actor, self.kind).values_list("name", "id"))
        return {normalized(name): id for name, id in exact.items()} | exact

    def adapt(self, fields: exports.Fields, stored: Any) -> exports.Fields:
        """Spell a record as an export would."""
        return fields

    def write(self, steps: list[Step]) -> None:
        for step in steps:
            with self.for_row(step.row):
                self.write_one(step)

    def write_one(self, step: Step) -> None:
        raise NotImplementedError

    def notes(self, steps: list[Step]) -> list[str]:
        return []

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


class Hosts(Importer):
    kind = "hosts"

    def __init__(self, tx: Write, errors: RowErrors) -> None:
        super().__init__(tx, errors)
        known = tx.snapshot.topology.aggregates.values()
        self.aggregate_names = {normalized(each.name): each.name for each in known} | {e.id: e.name for e in known}
        self.folded_names = {each.name.casefold(): each.name for each in known}
        self.new_aggregates: list[str] = []
        self.other_providers = set(Provider.objects.filter(is_host=False).values_list("name", flat=True))

    def adapt(self, fields: exports.Fields, stored: Any) -> exports.Fields:
        if fields["name"] in self.other_providers:
            raise Conflict("A shared pool or a child of a host has this name.", code="name_taken", field="name")
        if DISABLED_TRAIT in fields.get("traits", ()):
            fields["traits"] = [trait for trait in fields["traits"] if trait != DISABLED_TRAIT]
            fields["enabled"] = fields.get("enabled") or False
        return fields

    def write(self, steps: list[Step]) -> None:
        self.write_together(steps, self._change, lambda changes: hosts.update_all(self.tx, changes))

    def _change(self, step: Step) -> tuple[Provider, hosts.HostChange]:
        wanted = step.wanted
        body = {field: value for field, value in step.changed.items() if field not in CLASS_GROUPS}
        if len(body) < len(step.changed):
            body["inventory"] = {
                name: {"total": total} | {d: wanted[d][name] for d in INVENTORY_DETAILS if name in wanted.get(d, ())}
                for name, total in wanted.get("resources", {}).items()
            }
        if "disabled_reason" in body:
            body["disabled_reason"] = body["disabled_reason"] or ""
        if "traits" in body and "enabled" not in body and wanted.get("enabled") is False:
            body["traits"] = [*body["traits"], DISABLED_TRAIT]
        change = parse(hosts.HostChange, body)
        for name in change.inventory:
            resource_names.check_classes([name], f"resources.{name}")
        if change.gives("aggregates"):
            change.aggregates = [self._aggregate(name) for name in change.aggregates]
        return step.stored or providers.new(change.name), change

    def _aggregate(self, name: str) -> str:
        """Hosts name their aggregates and aggregates their hosts, so one of the two files must be able to go first."""
        if name not in self.aggregate_names:
            if other := self.folded_names.get(name.casefold()):
                raise Invalid(f"There is no aggregate '{name}'. Did you mean '{other}'?", field="aggregates")
            aggregates.create(self.tx, aggregates.NewAggregate(name=name))
            self.aggregate_names[name] = self.folded_names[name.casefold()] = name
            self.new_aggregates.append(name)
        return self.aggregate_names[name]

    def notes(self, steps: list[Step]) -> list[str]:
        notes = []
        if self.new_aggregates:
            notes.append(f"New aggregates, with no metadata yet: {shorten(', '.join(self.new_aggregates), 300)}.")
        if empty := [step.wanted["name"] for step in steps if step.stored is None and not step.wanted.get("resources")]:
            notes.append(
                f"These hosts have no inventory, so they take no work yet: {shorten(', '.join(empty), 200)}. "
                "`openstack hypervisor list --long` prints capacity only with --os-compute-api-version 2.87."
            )
        return notes


class Aggregates(Importer):
    kind = "aggregates"

    def find(self, records: Sequence[Record]) -> list[Any]:
        # Nova tells the Placement API only an aggregate's UUID, which then stands in as its name.
        self.ids = {record.row: lookup.as_uuid(record.fields.get("id") or "") for record in records}
        unnamed = {
            row.id: row
            for row in Aggregate.objects.filter(id__in=filter(None, self.ids.values()))
            if row.name == str(row.id)
        }
        pairs = zip(records, super().find(records), strict=True)
        return [row or unnamed.pop(self.ids[record.row] or UUID(int=0), None) for record, row in pairs]

    def adapt(self, fields: exports.Fields, stored: Any) -> exports.Fields:
        fields.pop("id", None)
        if ZONE in fields.get("metadata", ()):
            fields["metadata"] = dict(fields["metadata"])
            zones = set(filter(None, [fields["metadata"].pop(ZONE), fields.get("zone")]))
            if len(zones) > 1:
                raise Invalid(f"The row gives two zones: {' and '.join(sorted(zones))}.", field="zone")
            fields["zone"] = zones.pop() if zones else None
        return fields

    def write_one(self, step: Step) -> None:
        body: exports.Fields = {field: step.changed[field] for field in ("name", "hosts") if field in step.changed}
        keys = (each["column"].partition(":") for each in step.differences)
        body["metadata"] = {key: step.wanted["metadata"].get(key) for group, _, key in keys if group == "metadata"}
        if "zone" in step.changed:
            body["metadata"][ZONE] = step.changed["zone"]
        change = parse(aggregates.AggregateChange, body)
        try:
            aggregates.update(self.tx, step.stored or self._new(self.ids[step.row]), change)
        except Invalid as refusal:
            if refusal.code != "unknown_reference":
                raise
            raise Invalid(f"{refusal.message} Import the hosts first.", field="hosts") from None

    def _new(self, wished_id: UUID | None) -> Aggregate:
        is_free = wished_id and not Aggregate.objects.filter(id=wished_id).exists()
        return Aggregate(id=wished_id) if wished_id and is_free else Aggregate()


class Flavors(Importer):
    kind = "flavors"

    def write_one(self, step: Step) -> None:
        change = parse(flavors.FlavorChange, step.changed)
        for name in change.resources:
            resource_names.check_classes([name], f"resources.{name}")
        flavors.update(self.tx, step.stored or Flavor(), change)


class Requests(Importer):
    kind = "requests"

    def find(self, records: Sequence[Record]) -> list[Any]:
        project_ids: dict[str | None, UUID | None] = {}
        for record in records:
            if (reference := record.fields.get("project")) not in project_ids:
                project_ids[reference] = None
                with self.for_row(record.row):
                    project_ids[reference] = projects.chosen(self.tx.actor, reference).id
        self.errors.raise_if_any()
        # Leaving out what this import made turns a request that the file names twice into a clash.
        earlier = exports.visible(self.tx.actor, self.kind).filter(sequence__lte=self.tx.began_at_revision)
        found = earlier.filter(name__in=[record.name for record in records])
        by_name = {(row.project_id, row.name): row for row in found}
        return [by_name.get((project_ids[record.fields.get("project")], record.name)) for record in records]

    def adapt(self, fields: exports.Fields, stored: Request | None) -> exports.Fields:
        if fields.get("expires_at"):
            with contextlib.suppress(ValueError, OverflowError):
                if (time := datetime.fromisoformat(fields["expires_at"])).tzinfo:
                    fields["expires_at"] = time.astimezone(UTC).isoformat()
        if stored:
            fields.pop("project", None)
            # A list of requests often repeats the amounts of their flavors.
            fields["resources"] = {
                name: amount
                for name, amount in fields.get("resources", {}).items()
                if name in stored.own_resources or amount != stored.flavor_resources.get(name)
            }
        return fields

    def write(self, steps: list[Step]) -> None:
        super().write([step for step in steps if step.stored])
        self.write_together(
            [step for step in steps if not step.stored],
            lambda step: parse(NewRequest, step.changed),
            lambda items: requests.create_all(self.tx, items),
        )

    def write_one(self, step: Step) -> None:
        requests.update(self.tx, step.stored, parse(RequestChange, step.changed))


IMPORTERS = {importer.kind: importer for importer in (Hosts, Aggregates, Flavors, Requests)}
