"""Turns the rows of a table into typed values, and gathers every fault by row and column."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from scheduler.errors import NotFound
from scheduler.files import attachments, limits, loose_columns, values
from scheduler.files.columns import (
    CLASS_GROUPS,
    GROUPS,
    INVENTORY_DETAILS,
    KINDS,
    LIMIT_GROUPS,
    READ_ONLY,
    Column,
    find_column,
    likely_meant,
    quota_key,
)
from scheduler.files.reading import read_table
from scheduler.files.table import BadFile, Problem, Row, Table, shorten
from scheduler.files.values import BadValue
from scheduler.request_options import BY_NAME as OPTIONS
from scheduler.request_options import Option

_FOREIGN_NETWORKS = "The networks column lists addresses in another cloud, and was left out."
_NO_LIMIT = ("", "unlimited", "none")
_NUMERIC_METADATA = ("_allocation_ratio", "_weight_multiplier")
_DECIMAL_COMMA = re.compile(r"(-?[0-9]+),([0-9]+)")
_COMPARISON_WITH_COMMA = re.compile(r"((?:=|==|!=|>=|<=) +-?[0-9]+),([0-9]{1,2})")


@dataclass(slots=True)
class Record:
    """One row. A field or key that is missing was not mentioned; None, 0 and [] mean that it has none."""

    row: int
    fields: dict[str, Any]
    whole: frozenset[str] = frozenset()
    """The groups that it gives as one mapping."""

    @property
    def name(self) -> str:
        return self.fields["name"]


@dataclass
class ParsedFile:
    kind: str
    format: str
    records: list[Record] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The file's own spelling of each column, by path such as "resources.VCPU".
    headers: dict[str, str] = field(default_factory=dict)


def check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise NotFound(f'There is no kind "{shorten(kind)}". Choose one of: {", ".join(KINDS)}.')


def read_file(kind: str, data: bytes, encoding: str | None = None) -> ParsedFile:
    check_kind(kind)
    return from_table(kind, read_table(kind, data, encoding))


def from_table(kind: str, table: Table) -> ParsedFile:
    return _Reader(kind, table).read()


class _Reader:
    def __init__(self, kind: str, table: Table) -> None:
        self.kind = kind
        self.table = table
        self.parsed = ParsedFile(kind, table.format, notes=table.notes)
        self.problems: list[Problem] = []
        self.columns = self._match_columns()
        self.has_whole_groups = any(map(self._is_whole_group, self.columns.values()))
        self.decimal_mark = table.decimal_mark or self._shown_decimal_mark()

    def read(self) -> ParsedFile:
        if self.problems:
            raise BadFile(self.problems)
        first_rows: dict[tuple[str, str | None], int] = {}
        for row in self.table.rows:
            if record := self._record(row):
                first = first_rows.setdefault((record.name, record.fields.get("project")), row.number)
                if first != row.number:
                    message = f'"{shorten(record.name)}" is also in row {first}. Keep one of the two.'
                    self.problems.append(Problem(row.number, self.parsed.headers["name"], message))
                self.parsed.records.append(record)
            if len(self.problems) >= limits.MAX_PROBLEMS:
                break
        if self.problems:
            raise BadFile(self.problems)
        self._drop_totals()
        self._adapt_flavors()
        if not self.parsed.records:
            self.parsed.notes.append("The file has no rows.")
        return self.parsed

    def _match_columns(self) -> dict[str, Column]:
        columns, ignored = {}, []
        matched, self.problems = loose_columns.match(self.kind, self.table)
        for header, column in matched.items():
            if column is None and (meant := likely_meant(self.kind, header)) and not find_column(self.kind, header):
                message = f"There is no such column. Rename it to {shorten(meant)}, or remove it."
                self.problems.append(Problem(None, header, message))
            elif column is None:
                ignored.append(shorten(header))
            elif column != READ_ONLY:
                columns[header] = column
                self.parsed.headers.setdefault(column.path, header)
                if column.field not in (*CLASS_GROUPS, *LIMIT_GROUPS) and ":" in header and column.key not in header:
                    self.parsed.notes.append(f"The column {shorten(header)} was read as the key {shorten(column.key)}.")
        if ignored:
            self.parsed.notes.append(
                f"These columns mean nothing for {self.kind} and were left out: {', '.join(ignored)}."
            )
        return columns

    def _is_whole_group(self, column: Column) -> bool:
        return column.field in GROUPS[self.kind] and not column.key

    def _shown_decimal_mark(self) -> str | None:
        # Nobody means a fraction of a megabyte, so 262.144 there has thousands.
        marks = {
            values.shown_decimal_mark(row.cells.get(header), is_whole=column == Column("resources", "MEMORY_MB", "mb"))
            for header, column in self.columns.items()
            if column.field in CLASS_GROUPS
            for row in self.table.rows
        }
        marks.discard(None)
        return marks.pop() if len(marks) == 1 else None

    def _record(self, row: Row) -> Record | None:
        fields: dict[str, Any] = {}
        faults = len(self.problems)
        for header, cell in row.cells.items():
            if column := self.columns.get(header):
                try:
                    self._store(fields, column, cell)
                except BadValue as error:
                    self.problems.append(Problem(row.number, header, str(error)))
        if len(self.problems) == faults and not fields.get("name"):
            self.problems.append(Problem(row.number, self.parsed.headers.get("name", "name"), "The name is missing."))
        given = (self.columns.get(header) for header in row.cells) if self.has_whole_groups else ()
        whole = frozenset(each.field for each in given if each and self._is_whole_group(each))
        return Record(row.number, fields, whole) if len(self.problems) == faults else None

    def _store(self, fields: dict[str, Any], column: Column, cell: object) -> None:
        if column == Column("used") and not isinstance(cell, dict):
            return
        if column.field == "networks" and attachments.is_openstacks(cell):
            self.parsed.notes += [_FOREIGN_NETWORKS] * (_FOREIGN_NETWORKS not in self.parsed.notes)
            return
        if column.field in (*GROUPS[self.kind], "used") and not column.key:
            for key, item in values.pairs(cell).items():
                self._store_pair(fields, column.field, values.text(key), item)
            return
        value = self._value(column, cell)
        holder = fields.setdefault(column.field, {}) if column.key else fields
        if holder.setdefault(column.key or column.field, value) != value:
            other = self.parsed.headers.get(column.path, column.path)
            raise BadValue(f"The column {shorten(other)} means the same and has another value. Remove one of the two.")

    def _store_pair(self, fields: dict[str, Any], group: str, key: str, item: object) -> None:
        if not key:
            raise BadValue("A key is empty.")
        key = key.upper() if group in CLASS_GROUPS else quota_key(key) if group in LIMIT_GROUPS else key
        details = item if group == "resources" and self.kind == "hosts" and isinstance(item, dict) else None
        try:
            if details is None:
                self._store(fields, Column(group, key), item)
            for detail, value in (details or {}).items():
                if detail not in ("total", *INVENTORY_DETAILS):
                    raise BadValue(f'"{shorten(detail)}" is not one of: total, {", ".join(INVENTORY_DETAILS)}.')
                self._store(fields, Column("resources" if detail == "total" else detail, key), value)
        except BadValue as error:
            raise BadValue(f"{shorten(key)}: {error}") from None

    def _value(self, column: Column, cell: object) -> object:
        if self.kind == "requests" and column.field in OPTIONS:
            return self._option(OPTIONS[column.field], cell)
        match column.field:
            case "resources":
                return self._amount(column, cell)
            case "used":
                return self._use(column, cell)
            case "state" | "status" if isinstance(cell, dict):
                # As NetBox writes a choice.
                return values.text(cell.get("value")) or None
            case "ephemeral" | "swap":
                return values.amount(cell, unit="mb", bare_unit=column.unit, decimal_mark=".", round_up=True)
            case "traits":
                return [trait.upper() for item in values.names(cell) for trait in item.split()]
            case "aggregates" | "hosts" | "dns" | "excluded" | "volumes" | "projects":
                return values.names(cell)
            case _ if values.is_blank(cell):
                return None
            case "networks":
                return attachments.read(cell)
            case "quota" | "approval_above":
                return (
                    None
                    if values.keyword(cell) in _NO_LIMIT or values.text(cell) == "-1"
                    else self._amount(column, cell)
                )
            case "share":
                return values.ratio(cell)
            case "policy":
                return values.text(cell).lower().replace("_", "-")
            case "mtu" | "max_priority" | "max_per_scope" | "max_lifetime":
                return values.whole_number(cell, self.decimal_mark)
            case "capacity_gb" | "size_gb":
                up = column.field == "size_gb"
                return values.amount(cell, unit="gb", bare_unit="gb", decimal_mark=self.decimal_mark, round_up=up)
            case "allocation_ratio":
                return values.ratio(cell)
            case "reserved" | "min_unit" | "max_unit" | "step_size":
                return self._amount(column, cell)
            case "enabled" | "opted_in" | "public" | "deleted" | "disabled" | "confined" | "queue_over_quota":
                return values.boolean(cell)
            case "kind":
                return values.keyword(cell)
            case "metadata" | "facts" if isinstance(cell, list):
                return ",".join(map(values.text, cell))
            case "metadata" if column.key.endswith(_NUMERIC_METADATA):
                return _with_decimal_point(_DECIMAL_COMMA, values.text(cell))
            case "extra_specs":
                return _with_decimal_point(_COMPARISON_WITH_COMMA, values.text(cell))
        return values.text(cell)

    def _option(self, option: Option, cell: object) -> object:
        if option.kind is list:
            return values.names(cell)
        if values.is_blank(cell):
            return None
        if option.kind is int:
            return values.whole_number(cell, self.decimal_mark)
        return (
            values.boolean(cell) if option.kind is bool else (values.keyword if option.choices else values.text)(cell)
        )

    def _amount(self, column: Column, cell: object) -> int:
        unit = values.CLASS_UNITS.get(column.key, "")
        # Rounding never promises more than a host has, nor less than a request asked for.
        round_up = self.kind not in ("hosts", "projects") or column.field == "reserved"
        return values.amount(
            cell, unit=unit, bare_unit=column.unit or unit, decimal_mark=self.decimal_mark, round_up=round_up
        )

    def _use(self, column: Column, cell: object) -> int:
        """Use is only told in a note, so a tool's word for not knowing it is no fault."""
        return 0 if isinstance(cell, str) and cell in values.NO_VALUE else self._amount(column, cell)

    def _drop_totals(self) -> None:
        records = self.parsed.records
        if len(records) < 2 or values.keyword(records[-1].name).rstrip(":") not in (
            "total",
            "totals",
            "grandtotal",
            "sum",
        ):
            return
        last, group = records[-1], "quota" if self.kind == "projects" else "resources"
        amounts = last.fields.get(group, {})
        if any(amounts.values()) and all(
            not total or total == sum(record.fields.get(group, {}).get(key) or 0 for record in records[:-1])
            for key, total in amounts.items()
        ):
            self.parsed.notes.append(f"Row {records.pop().row} holds totals and was left out.")
        else:
            self.parsed.notes.append(f'Row {last.row} was taken as one of the {self.kind}, named "{last.name}".')

    def _adapt_flavors(self) -> None:
        """Nova claims root, ephemeral and swap space as one amount of disk."""
        for record in self.parsed.records:
            if extra_mb := record.fields.pop("ephemeral", 0) + record.fields.pop("swap", 0):
                resources = record.fields.setdefault("resources", {})
                resources["DISK_GB"] = resources.get("DISK_GB", 0) + math.ceil(extra_mb / 1024)


def _with_decimal_point(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.fullmatch(text)
    return f"{match[1]}.{match[2]}" if match else text
