"""Imports hosts, with what other tools say of their state, zone and use."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django.db.models import Sum

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import aggregates, hosts, providers
from scheduler.actions.imports import host_states
from scheduler.actions.imports.host_names import HostNames
from scheduler.actions.imports.importer import Importer
from scheduler.actions.imports.steps import Difference, RowErrors, Step
from scheduler.engine import units
from scheduler.engine.metadata import DEFAULT_ZONE, ZONE
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.errors import Conflict, Invalid
from scheduler.files.columns import AMOUNT_HEADERS, CLASS_GROUPS, INVENTORY_DETAILS, header_for
from scheduler.files.table import shorten
from scheduler.files.values import normalized
from scheduler.inputs import parse
from scheduler.models import Claim, Provider
from scheduler.queries.imports import exports
from scheduler.queries.imports.exports import Fields

_WHY_NOT_STORED = {
    "disabled_reason": "the host is enabled",
    "facts": "the host's agent sets it",
    **dict.fromkeys(INVENTORY_DETAILS, "the host has none of that class"),
}


class Hosts(Importer):
    kind = "hosts"

    def __init__(self, tx: Write, errors: RowErrors) -> None:
        super().__init__(tx, errors)
        known = tx.snapshot.topology.aggregates.values()
        self.aggregate_names = {normalized(each.name): each.name for each in known} | {e.id: e.name for e in known}
        self.folded_names = {each.name.casefold(): each.name for each in known}
        self.zones = {each.name: each.metadata.get(ZONE) for each in known}
        self.other_providers = set(Provider.objects.filter(is_host=False).values_list("name", flat=True))
        self.host_names = HostNames(self.ids_by_name)

    def adapt(self, fields: Fields, stored: Provider | None, current: Fields) -> Fields:
        name = fields["name"]
        if name in self.other_providers:
            raise Conflict("A shared pool or a child of a host has this name.", code="name_taken", field="name")
        if stored is None and (alike := self.host_names.like(name)):
            self.note("These were added, though a host of much the same name exists", f"{name} (see {alike[0]})")
        if DISABLED_TRAIT in fields.get("traits", ()):
            fields["traits"] = [trait for trait in fields["traits"] if trait != DISABLED_TRAIT]
            fields["enabled"] = fields.get("enabled") or False
        if "aggregates" in fields:
            fields["aggregates"] = [self.aggregate_names.get(each, each) for each in fields["aggregates"]]
        if zone := fields.pop("zone", None):
            self._put_in_zone(fields, current, zone)
        self._follow_states(fields, stored, current, fields.pop("state", {}))
        self._tell_use(name, stored, fields.pop("used", {}))
        return fields

    def _put_in_zone(self, fields: Fields, current: Fields, zone: str) -> None:
        """A host has its zone from an aggregate, so it joins the one that is named after the zone."""
        names = (current | fields).get("aggregates") or []
        zoned = [name for name in names if self.zones.get(name)]
        if zone == (self.zones[zoned[0]] if zoned else DEFAULT_ZONE):
            return
        if zoned:
            message = f"Aggregate {zoned[0]} puts the host in zone {self.zones[zoned[0]]}. Change its aggregates too."
            raise Conflict(message, code="zone_conflict", field="zone")
        if zone not in self.zones:
            aggregates.create(self.tx, parse(aggregates.NewAggregate, {"name": zone, "metadata": {ZONE: zone}}))
            self.aggregate_names[zone] = self.folded_names[zone.casefold()] = self.zones[zone] = zone
        elif self.zones[zone] != zone:
            message = f"Aggregate {zone} is not in zone {zone}. Give it that zone, or list an aggregate that has it."
            raise Conflict(message, code="zone_conflict", field="zone")
        fields["aggregates"] = list(dict.fromkeys([*names, zone]))
        if zone not in current.get("aggregates", ()):
            self.note("To be in their zone, hosts joined the aggregate of its name", zone)

    def _follow_states(self, fields: Fields, stored: Provider | None, current: Fields, states: Fields) -> None:
        name, reason = fields["name"], current.get("disabled_reason") or ""
        faults, recovered = [], False
        for column, text in states.items():
            header = self.errors.headers[f"state.{column}"]
            said, takes_work = shorten(f"{header}: {text}", 100), text and host_states.takes_work(column, text)
            if text and column == "state" and stored and stored.state != Provider.State.UNMANAGED:
                if text.lower() != stored.state:
                    self.note(f"The column {header} was left out where Moorage keeps a host's state itself", name)
            elif takes_work:
                recovered |= reason.startswith(f"{host_states.REASON}{header}: ")
            elif takes_work is False:
                faults.append(said)
            elif text:
                self.note(f"The column {header} was left out where its value is not known", f"{name} ({text})")
        if faults:
            fields["enabled"] = False
            self.note(f'These hosts are disabled, since the file says "{faults[0]}"', name)
            # An admin's reason stays, and so no later import enables the host.
            if current.get("enabled", True) or recovered:
                fields["disabled_reason"] = fields.get("disabled_reason") or host_states.REASON + faults[0]
            elif not fields.get("disabled_reason"):
                fields.pop("disabled_reason", None)
        elif recovered and fields.get("enabled") is not False:
            fields |= {"enabled": True, "disabled_reason": None}
            self.note("These hosts are enabled again, since the file shows them working", name)

    @cached_property
    def claimed(self) -> dict[tuple[Any, str], int]:
        sums = Claim.objects.values_list("provider__root_id", "resource_class").annotate(Sum("amount"))
        return {(host_id, name): amount for host_id, name, amount in sums}

    def _tell_use(self, name: str, stored: Provider | None, used: Fields) -> None:
        unclaimed = [
            f"{units.amount(key, amount)} {units.noun(key)}"
            for key, amount in used.items()
            if amount and amount > (self.claimed.get((stored.id, key), 0) if stored else 0)
        ]
        if unclaimed:
            self.note(
                "Moorage has no claims for the use that the file shows, so that room counts as free. Copy the claims "
                "with `moorage import placement`, or reserve the room on these hosts",
                f"{name} ({', '.join(unclaimed)})",
            )

    def write(self, steps: list[Step]) -> None:
        changes: list[tuple[Provider, hosts.HostChange]] = []

        def update_all(ready: list[tuple[Provider, hosts.HostChange]]) -> None:
            hosts.update_all(self.tx, ready)
            changes.extend(ready)

        self.write_together(steps, self._change, update_all)
        if len(changes) == len(steps):
            self._compare_with_stored(steps, [host for host, _ in changes])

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
        return step.stored or providers.new(change.name, id=self.free_id(step, Provider)), change

    def _aggregate(self, name: str) -> str:
        """Hosts name their aggregates and aggregates their hosts, so one of the two files must be able to go first."""
        if name not in self.aggregate_names:
            if other := self.folded_names.get(name.casefold()):
                raise Invalid(f"There is no aggregate '{name}'. Did you mean '{other}'?", field="aggregates")
            aggregates.create(self.tx, aggregates.NewAggregate(name=name))
            self.aggregate_names[name] = self.folded_names[name.casefold()] = name
            self.zones[name] = None
            self.note("New aggregates, with no metadata yet", name)
        return self.aggregate_names[name]

    def _compare_with_stored(self, steps: list[Step], rows: Sequence[Provider]) -> None:
        """A value that the action did not store is no change, and gets a note."""
        for step, fields in zip(steps, exports.of_hosts(self.tx.actor, rows), strict=True):
            now = dict(fields)
            for group, values in fields.items():
                if isinstance(values, dict):
                    now |= {header_for(group, key): value for key, value in values.items()}
            step.differences = [each for each in step.differences if self._took_effect(each, now)]
            self._tell_missing_inventory(step, fields)

    def _took_effect(self, difference: Difference, now: Fields) -> bool:
        column = difference["column"]
        if now.get(column) != difference["before"]:
            return True
        why = _WHY_NOT_STORED.get(column.partition(":")[0], "it cannot be set")
        self.note(f"The column {shorten(column)} was left out where {why}", now["name"])
        return False

    def _tell_missing_inventory(self, step: Step, fields: Fields) -> None:
        name, has = fields["name"], fields["resources"]
        if step.stored:
            for column in (each["column"] for each in step.differences if each["after"] is None):
                if column in AMOUNT_HEADERS.values() or column.startswith("resources:"):
                    self.note(f"These hosts lost their {column}, since its cell is empty or 0", name)
        elif not has:
            self.note(
                "These hosts have no inventory, so they take no work yet (`openstack hypervisor list --long` prints "
                "capacity only with --os-compute-api-version 2.87)",
                name,
            )
        elif fields["kind"] == Provider.Kind.HYPERVISOR:
            for key in ("VCPU", "MEMORY_MB"):
                if key not in has and f"resources.{key}" in self.errors.headers:
                    self.note(f"These hosts have no {AMOUNT_HEADERS[key]}, since its cell is empty or 0", name)
