"""The whole queue in order, with expected starts. It is worked out when somebody looks, and kept while it is fresh."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, islice, takewhile
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from typing_extensions import TypedDict

from scheduler.db.chunks import chunked
from scheduler.engine.queue import order, starts
from scheduler.engine.queue.order import Entry, Rank
from scheduler.engine.queue.units import Unit
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Lease, Project, Request, Status
from scheduler.queries.accounting import quotas, records, snapshots
from scheduler.queries.scheduling import queue, standing
from scheduler.queries.scheduling.queue import Brief
from scheduler.queries.workloads import demands

EXACT = 300
"""So many are ordered as a pass would order them, and get an expected start. The rest alternate by their shares."""
ALWAYS_FRESH = 50
"""For a longer queue, an answer is kept for ten times as long as it took."""


class QueueView(TypedDict):
    position: int
    """From 1. The members of an atomic batch share one."""
    expected_start: datetime | None
    """Null if it is not known. It counts on every guest running to its limit, and on nothing new going first."""
    holding: bool
    """Whether room, or quota, is being kept for it."""


@dataclass(frozen=True, slots=True)
class Place:
    position: int
    request_id: UUID
    """Of a batch, its first."""
    entry: Entry
    rank: Rank
    count: int

    @property
    def why(self) -> str:
        return order.why(self.entry, self.rank)


@dataclass
class Outlook:
    in_order: list[Place] = field(default_factory=list)
    by_request: dict[UUID, Place] = field(default_factory=dict)
    starts: dict[UUID, datetime] = field(default_factory=dict)
    made_for: object = None
    good_until: float = 0


_kept = Outlook()
_making = threading.Lock()


def current() -> Outlook:
    global _kept
    head = snapshots.head()
    state = head.stamp, head.revision, timezone.now().replace(microsecond=0)
    kept, is_long = _kept, len(_kept.by_request) > ALWAYS_FRESH
    if snapshots.open_write.get():
        # What a write sees may be rolled back, and it must not hold the lock for long.
        return kept if _waiting()[ALWAYS_FRESH:].exists() else work_out(snapshots.current())
    if kept.made_for == state or (is_long and (time.monotonic() < kept.good_until or _making.locked())):
        return kept
    with _making:
        if _kept.made_for != state:
            began, made = time.thread_time(), work_out(snapshots.current())
            made.made_for, made.good_until = state, time.monotonic() + 10 * (time.thread_time() - began)
            _kept = made
        return _kept


def describe(requests: Sequence[Request]) -> dict[UUID, QueueView]:
    """For those of them that wait."""
    if not (waiting := [request for request in requests if request.status == Status.WAITING]):
        return {}
    outlook, holds, views = current(), snapshots.current().calendar.holds, {}
    for request in waiting:
        place = outlook.by_request.get(request.id)
        first = place.request_id if place else request.id
        views[request.id] = QueueView(
            position=place.position if place else len(outlook.in_order) + 1,
            expected_start=outlook.starts.get(first),
            holding=str(first) in holds,
        )
    return views


def _waiting() -> QuerySet[Request]:
    return Request.objects.filter(status=Status.WAITING)


def work_out(snapshot: Snapshot) -> Outlook:
    now, leads, lead_of = timezone.now(), dict[object, Brief](), dict[UUID, UUID]()
    for *columns, batch in _waiting().order_by("sequence").values_list(*Brief._fields, "batch"):
        brief = Brief._make(columns)
        lead_of[brief.id] = leads.setdefault(batch or brief.id, brief).id
    projects = standing.projects({brief.project_id for brief in leads.values()})
    ordered = enumerate(_in_order(snapshot, list(leads.values()), projects, now), 1)
    counts = Counter(lead_of.values())
    in_order = [Place(position, brief.id, entry, rank, counts[brief.id]) for position, (brief, entry, rank) in ordered]
    places = {place.request_id: place for place in in_order}
    found = starts.expected(snapshot, _units(in_order, now), standing.policy(), records.moment(now))
    return Outlook(
        in_order,
        by_request={id: places[lead] for id, lead in lead_of.items() if lead in places},
        starts={UUID(id): records.time_of(start) for id, start in found.items()} | _lease_starts(),
    )


def start_of_unsent(snapshot: Snapshot, requests: Sequence[Request]) -> datetime | None:
    """For a unit that is not stored, or not as it is stored."""
    now, first = timezone.now(), requests[0]
    others = [place for place in current().in_order if place.request_id != first.id]
    projects = standing.projects({UUID(place.entry.project) for place in others[:EXACT]}, [first.project])
    entry = standing.entry(Brief.of(first), snapshot.calendar.holds)
    rank = standing.empty_queue(snapshot, projects.values(), now).rank(entry)
    ahead = list(takewhile(lambda place: place.rank[:3] <= rank[:3], others))
    if len(ahead) >= EXACT or quotas.Running().lacking(requests):
        return None
    units = chain(_units(ahead, now), [standing.unit(requests, entry, demands.ByShape(now))])
    start = starts.expected(snapshot, units, standing.policy(), records.moment(now)).get(str(first.id))
    return records.time_of(start) if start else None


def _in_order(
    snapshot: Snapshot, briefs: list[Brief], projects: dict[UUID, Project], now: datetime
) -> Iterator[tuple[Brief, Entry, Rank]]:
    waiting = standing.empty_queue(snapshot, projects.values(), now)
    entries = {
        brief: standing.entry(brief, snapshot.calendar.holds) for brief in briefs if brief.project_id in projects
    }
    # Requests of one shape have one size.
    examples = {brief.shape: brief.id for brief in entries}
    sizes = {
        shape: amounts
        for some in chunked(examples.values())
        for shape, amounts in Request.objects.filter(id__in=some).values_list("shape", "resources")
    }
    for brief, entry in entries.items():
        waiting.push(entry, brief)
    for entry, rank, brief in islice(waiting, EXACT):
        yield brief, entries.pop(brief), rank
        waiting.note_placed(entry, sizes.get(brief.shape, {}))
    turns, rest = Counter[UUID](), []
    for rank, brief in sorted((waiting.rank(entry), brief) for brief, entry in entries.items()):
        turns[brief.project_id] += 1
        rest.append((rank.minus_priority, turns[brief.project_id] / projects[brief.project_id].share, rank, brief))
    yield from ((brief, entries[brief], rank) for *_, rank, brief in sorted(rest))


def _units(in_order: list[Place], now: datetime) -> Iterator[Unit]:
    """Without those that wait for quota, since the calendar does not tell when that comes free."""
    known = demands.ByShape(now)
    for some in chunked(in_order[:EXACT], 50):
        rows = {row.id: row for row in queue.pending_rows([place.request_id for place in some])}
        for place in some:
            requests = queue.unit_of(rows[place.request_id]) if place.request_id in rows else []
            if requests and not quotas.Running().lacking(requests):
                yield standing.unit(requests, place.entry, known)


def _lease_starts() -> dict[UUID, datetime]:
    return dict(_waiting().filter(lease__status=Lease.Status.PENDING).values_list("id", "lease__start"))
