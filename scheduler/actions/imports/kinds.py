"""How the rows of aggregates and requests find what is stored, and the list of every kind's importer."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from uuid import UUID

from scheduler.actions.accounting import write_limits
from scheduler.actions.fleet import aggregates
from scheduler.actions.imports.catalog import Flavors, Images, PciAliases
from scheduler.actions.imports.host_names import HostNames
from scheduler.actions.imports.hosts import Hosts
from scheduler.actions.imports.importer import Importer
from scheduler.actions.imports.networks import Networks
from scheduler.actions.imports.projects import Groups, Projects
from scheduler.actions.imports.steps import Step
from scheduler.actions.imports.storage import Pools, Volumes
from scheduler.actions.workloads import requests
from scheduler.actions.workloads.admission import NewRequest, RequestChange
from scheduler.actions.workloads.admitted_ahead import Admitted
from scheduler.engine.metadata import ZONE
from scheduler.errors import Invalid
from scheduler.files import Record, attachments
from scheduler.files.table import check_limit, shorten
from scheduler.files.values import keyword, normalized
from scheduler.inputs import parse
from scheduler.models import Aggregate, Provider, Request
from scheduler.queries.imports import exports
from scheduler.queries.networks import wiring

_DELETED = {"deleted", "deleting", "requesteddelete", "softdeleted", "terminated"}


class Aggregates(Importer):
    kind = "aggregates"

    def find(self, records: Sequence[Record]) -> list[Any]:
        # Nova tells the Placement API only an aggregate's UUID, which then stands in as its name.
        unnamed = {
            row.id: row
            for row in Aggregate.objects.filter(id__in=filter(None, (self.ids[record.row] for record in records)))
            if row.name == str(row.id)
        }
        pairs = zip(records, super().find(records), strict=True)
        return [row or unnamed.pop(self.ids[record.row] or UUID(int=0), None) for record, row in pairs]

    def adapt(self, fields: exports.Fields, stored: Any, current: exports.Fields) -> exports.Fields | None:
        if fields.pop("deleted", None):
            self.note("These aggregates were left out, since the file marks them as deleted", fields["name"])
            return None
        if "hosts" in fields:
            fields["hosts"] = self._host_names(fields["hosts"])
        if ZONE in fields.get("metadata", ()):
            fields["metadata"] = dict(fields["metadata"])
            zones = set(filter(None, [fields["metadata"].pop(ZONE), fields.get("zone")]))
            if len(zones) > 1:
                raise Invalid(f"The row gives two zones: {' and '.join(sorted(zones))}.", field="zone")
            fields["zone"] = zones.pop() if zones else None
        return fields

    @cached_property
    def providers(self) -> dict[str, bool]:
        """Name → whether it is a host."""
        return {normalized(name): is_host for name, is_host in Provider.objects.values_list("name", "is_host")}

    @cached_property
    def host_names(self) -> HostNames:
        return HostNames(name for name, is_host in self.providers.items() if is_host)

    def _host_names(self, names: list[str]) -> list[str]:
        given_as: dict[str, str] = {}
        for name in names:
            alike = [] if name in self.providers else self.host_names.like(name)
            if len(alike) > 1:
                message = f"'{shorten(name)}' could be {' or '.join(alike[:5])}. Give the full name."
                raise Invalid(message, field="hosts")
            host = alike[0] if alike else name
            if (other := given_as.setdefault(host, name)) != name and not HostNames([other]).like(name):
                raise Invalid(f"'{other}' and '{name}' cannot both be {host}. Give its own name.", field="hosts")
            if alike:
                self.note("These names were matched to the only host that they can mean", f"{name} to {host}")
        return list(given_as)

    def write_one(self, step: Step) -> None:
        body: exports.Fields = {field: step.changed[field] for field in ("name", "hosts") if field in step.changed}
        keys = (each["column"].partition(":") for each in step.differences)
        body["metadata"] = {key: step.wanted["metadata"].get(key) for group, _, key in keys if group == "metadata"}
        if "zone" in step.changed:
            body["metadata"][ZONE] = step.changed["zone"]
        change = parse(aggregates.AggregateChange, body)
        try:
            aggregates.update(self.tx, step.stored or Aggregate(id=self.free_id(step, Aggregate)), change)
        except Invalid as refusal:
            if refusal.code != "unknown_reference":
                raise
            raise Invalid(f"{refusal.message} Import the hosts first.", field="hosts") from None


class Requests(Importer):
    kind = "requests"

    def prepare(self, records: Sequence[Record]) -> None:
        spec_count = sum(len(record.fields.get("extra_specs", ())) for record in records)
        if not self.tx.actor.is_admin:
            check_limit(spec_count, write_limits.MAX_SPECS, "cells of specs")
        self.admitted = Admitted(self.tx, lambda: self._as_if_new(records), count=len(records), spec_count=spec_count)

    def _as_if_new(self, records: Sequence[Record]) -> Iterator[tuple[int, object, NewRequest]]:
        """It runs after its write was undone, so its notes go nowhere."""
        for record in records:
            if step := self.step(record, None, {}):
                yield record.row, step.changed, parse(NewRequest, _as_input(step.changed))

    def find(self, records: Sequence[Record]) -> list[Any]:
        # Leaving out what this import made turns a request that the file names twice into a clash.
        earlier = exports.visible(self.tx.actor, self.kind).filter(sequence__lte=self.tx.began_at_revision)
        return self.find_within_projects(records, earlier)

    def adapt(self, fields: exports.Fields, stored: Request | None, current: exports.Fields) -> exports.Fields | None:
        status, host, name = fields.pop("status", None), fields.pop("host", None), fields["name"]
        if keyword(status) in _DELETED and status != current.get("status"):
            self.note("These requests were left out, since the file marks them as deleted", name)
            return None
        if status not in (None, current.get("status")):
            self.note("An import sets no status, and a new request is started. The status was left out for", name)
        if host not in (None, current.get("host")):
            self.note("The scheduler chooses the host, so the file's host was left out for", name)
        if not stored and fields.get("kind") == Request.Kind.CONTAINER and not fields.get("image"):
            self.note("These containers have no image, so a host that needs one does not take them", name)
        if "volumes" in fields and set(fields["volumes"]) == set(current.get("volumes", ())):
            del fields["volumes"]  # Their order means nothing.
        if fields.get("expires_at"):
            with contextlib.suppress(ValueError, OverflowError):
                if (time := datetime.fromisoformat(fields["expires_at"])).tzinfo:
                    fields["expires_at"] = time.astimezone(UTC).isoformat()
        if stored:
            fields.pop("project", None)
            # A list of requests often repeats the amounts of their flavors, and their interfaces' bandwidth.
            implied = wiring.own_resources(stored)
            fields["resources"] = {
                name: amount
                for name, amount in fields.get("resources", {}).items()
                if name in stored.own_resources or amount not in (stored.flavor_resources.get(name), implied.get(name))
            }
        return fields

    def write(self, steps: list[Step]) -> None:
        super().write([step for step in steps if step.stored])
        self.write_together(
            [step for step in steps if not step.stored],
            lambda step: self.admitted.take(step.row, step.changed) or parse(NewRequest, _as_input(step.changed)),
            lambda items: requests.create_admitted(self.tx, self.admitted, items),
        )

    def write_one(self, step: Step) -> None:
        requests.update(self.tx, step.stored, parse(RequestChange, _as_input(step.changed)))


def _as_input(fields: exports.Fields) -> exports.Fields:
    return fields | {"networks": attachments.as_input(fields["networks"])} if "networks" in fields else fields


IMPORTERS = {
    importer.kind: importer
    for importer in (
        Projects,
        Hosts,
        Aggregates,
        PciAliases,
        Flavors,
        Images,
        Networks,
        Pools,
        Groups,
        Volumes,
        Requests,
    )
}
