"""Resource-hours for a period. The database adds up seconds by group, so a report costs one pass over an index."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired
from uuid import UUID

from pydantic import Field
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.db.chunks import chunked
from scheduler.db.names import natural_key
from scheduler.errors import TooLarge
from scheduler.models import Consumer, Request, UsageGroup, UsageInterval, Volume
from scheduler.queries.accounting import snapshots
from scheduler.queries.usage import periods, prices
from scheduler.queries.usage.periods import Period, Scope

MAX_EXPORTED = 250_000
_PARTS = {Consumer.Kind.MOVE.value: "move_hours", UsageGroup.UNUSED_LEASE: "unused_lease_hours"}
_SUBJECT_KINDS = {Consumer.Kind.MOVE.value: "request", UsageGroup.UNUSED_LEASE: "lease"}
PARTS = ("hours", "move_hours", "unused_lease_hours")


class Question(Period):
    by: Literal["project", "request", "flavor", "zone"] = "project"
    limit: Annotated[int, Field(ge=1, le=10_000)] = 1000
    """With `after`, it pages a report by request. The others come whole."""
    after: UUID | None = None


class UsageRow(TypedDict):
    project: NotRequired[str]
    """By project and by request."""
    request: NotRequired[str]
    """Its name. Volumes, leases and Placement clients' consumers have rows too, as `kind` tells."""
    id: NotRequired[UUID]
    kind: NotRequired[str]
    flavor: NotRequired[str | None]
    zone: NotRequired[str | None]
    hours: dict[str, float]
    """Amount times hours, by class."""
    cost: float | None
    """Of `hours`, at today's prices. Null while none is set."""
    move_hours: dict[str, float]
    """What open moves held at their other ends."""
    unused_lease_hours: dict[str, float]
    """What leases reserved and no guest drew."""
    unused_lease_cost: float | None


class UsageReport(TypedDict):
    start: datetime
    end: datetime
    complete_since: datetime | None
    """Nothing is known of the time before this. Null if the record goes back to the first claim."""
    currency: str
    results: list[UsageRow]
    next: str | None


@dataclass
class _Sums:
    labels: dict[str, Any] = field(default_factory=dict)
    parts: dict[str, dict[str, float]] = field(default_factory=lambda: {part: defaultdict(float) for part in PARTS})

    def add(self, group: UsageGroup, seconds: float) -> None:
        part = self.parts[_PARTS.get(group.kind, "hours")]
        for name, amount in group.amounts.items():
            part[name] += amount * seconds / 3600

    def row(self, hourly: dict[str, float]) -> Any:
        parts = {part: {name: round(sums[name], 9) for name in sorted(sums)} for part, sums in self.parts.items()}
        return {
            **self.labels,
            **parts,
            "cost": prices.cost(hourly, parts["hours"]),
            "unused_lease_cost": prices.cost(hourly, parts["unused_lease_hours"]),
        }


def report(actor: Actor, question: Question) -> tuple[UsageReport, UUID | None]:
    """With the `after` of the next page, if there is one."""
    with snapshots.one_state():
        scope, settings, after = periods.scope_of(actor, question), prices.stored(), None
        if question.by == "request":
            ids = _subjects(scope, question.after, question.limit + 1)
            after = ids[-2] if len(ids) > question.limit else None
            sums = list(_by_subject(scope, ids[: question.limit]))
        else:
            sums = _by_label(scope, question.by)
    results = [each.row(settings.prices) for each in sums]
    period = {"start": scope.start, "end": scope.end, "complete_since": settings.complete_since}
    return UsageReport(**period, currency=settings.currency, results=results, next=None), after  # type: ignore[typeddict-item]


def groups_by_id(ids: set[int]) -> dict[int, UsageGroup]:
    return {group.id: group for some in chunked(ids) for group in UsageGroup.objects.filter(id__in=some)}


def _project_name(group: UsageGroup, names: dict[str, str]) -> str:
    return names.get(group.project) or group.deleted_project or group.project


def _by_label(scope: Scope, by: str) -> list[_Sums]:
    seconds = dict(scope.intervals().values_list("group_id").annotate(scope_seconds=scope.summed_seconds()))
    names, sums = periods.project_names(), defaultdict[str | None, _Sums](_Sums)
    for group in groups_by_id(set(seconds)).values():
        # A new project may have the name of one that was deleted, so the key is the id.
        key = getattr(group, by)
        sums[key].labels = {by: _project_name(group, names) if by == "project" else key}
        sums[key].add(group, seconds[group.id])
    return sorted(sums.values(), key=lambda each: (each.labels[by] is None, natural_key(each.labels[by] or "")))


def _subjects(scope: Scope, after: UUID | None, most: int) -> list[UUID]:
    found = scope.intervals().filter(subject__gt=after) if after else scope.intervals()
    return list(found.order_by("subject").values_list("subject", flat=True).distinct()[:most])


def _by_subject(scope: Scope, ids: list[UUID]) -> Iterator[_Sums]:
    projects, (start, end) = periods.project_names(), scope.seconds
    allowed = set(scope.groups.values_list("id", flat=True)) if scope.groups.query.has_filters() else None
    for some in chunked(ids):
        own = UsageInterval.objects.filter(subject__in=some, end__gt=start, start__lt=end).order_by("start")
        found = list(own.values_list("subject", "group_id", "name", "start", "end"))
        groups, sums = groups_by_id({row[1] for row in found}), {id: _Sums() for id in some}
        names = {id: name for model in (Request, Volume) for id, name in _names(model, some)}
        for id, group_id, name, began, ended in found:
            # A Placement client may hand a consumer to another project.
            if allowed is None or group_id in allowed:
                group = groups[group_id]
                kind = _SUBJECT_KINDS.get(group.kind, group.kind)
                label = names.get(id) or name or str(id)
                sums[id].labels = {"request": label, "id": id, "kind": kind, "project": _project_name(group, projects)}
                sums[id].add(group, min(ended, end) - max(began, start))
        yield from sums.values()


def _names(model: Any, ids: list[UUID]) -> Any:
    return model.objects.filter(id__in=ids).values_list("id", "name")


def table(actor: Actor, question: Question) -> tuple[list[str], list[list[object]]]:
    """The whole report for a file, with a column for each class."""
    whole, more = report(actor, question.model_copy(update={"limit": MAX_EXPORTED, "after": None}))
    if more:
        raise TooLarge(f"An export holds at most {MAX_EXPORTED:,} rows. Choose a project or a shorter period.")
    rows: list[Any] = whole["results"]
    labels = ["request", "id", "kind", "project"] if question.by == "request" else [question.by]
    amounts = [(part, name) for part in PARTS for name in sorted({name for row in rows for name in row[part]})]
    costs = ["cost", "unused_lease_cost"] if rows and rows[0]["cost"] is not None else []
    counted_from = max(whole["start"], whole["complete_since"] or whole["start"])
    common: dict[str, object] = {"start": counted_from, "end": whole["end"]}
    if costs:
        common["currency"] = whole["currency"]

    def cells(row: Any) -> list[object]:
        hours = [row[part].get(name, 0) for part, name in amounts]
        return [*map(row.get, labels), *hours, *map(row.get, costs), *common.values()]

    return [*labels, *(f"{part}:{name}" for part, name in amounts), *costs, *common], list(map(cells, rows))
