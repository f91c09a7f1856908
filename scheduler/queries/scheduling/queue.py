"""The pending requests, read as lazily as a pass takes them. `engine.queue.order` says in which order that is."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import NamedTuple, Self
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS
from django.db.models import QuerySet

from scheduler import events
from scheduler.db import loading
from scheduler.db.chunks import chunked
from scheduler.db.expressions import among
from scheduler.db.prepared import Prepared, column_names
from scheduler.db.queue import first_of_each_waiting_shape
from scheduler.models import Event, Project, Request, Status
from scheduler.models.requests import PENDING
from scheduler.queries.workloads import demands

Unit = list[Request]
"""What is decided as one: a request, or all of an atomic batch."""

MAX_EVENTS_READ = 5000
FIRST_PAGE, LARGEST_PAGE = 4, 256
NEW = Status.REQUESTED_NEW.value


class Brief(NamedTuple):
    """What the order needs of a request. Its row may be large, and is read only when its turn comes."""

    id: UUID
    sequence: int
    shape: str
    project_id: UUID
    priority: int
    max_runtime: int | None
    created_at: datetime
    queued_at: datetime | None

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls._make(_brief_columns(request))


_brief_columns = attrgetter(*Brief._fields)


def briefs(requests: QuerySet[Request], limit: int | None = None) -> list[Brief]:
    return list(map(Brief._make, loading.values_of(requests.values_list(*Brief._fields)[:limit])))


def rows() -> QuerySet[Request]:
    return Request.objects.select_related(*demands.RELATED).order_by("sequence")


def pending_count() -> int:
    return Request.objects.filter(status__in=PENDING).count()


def unit_of(request: Request) -> Unit:
    return list(rows().filter(status__in=PENDING, shape=request.shape)) if request.batch else [request]


@cache
def _first_new() -> Prepared:
    in_order = Request.objects.order_by("sequence").values_list()
    return Prepared(lambda status: in_order.filter(status=status)[: FIRST_PAGE + 1], NEW, replan=True)


def new_requests(limit: int, without: Collection[UUID] = ()) -> tuple[list[Brief], list[Request]]:
    """Just over `limit` of each project's new requests, and the rows of those that were read whole.

    One query serves the usual case of a few.
    """
    first = [Request.from_db(DEFAULT_DB_ALIAS, column_names(Request), row) for row in _first_new()(NEW)]
    if len(first) <= FIRST_PAGE:
        first = loading.with_related([row for row in first if row.id not in without], demands.RELATED)
        return list(map(Brief.of, first)), first
    new = Request.objects.filter(status=NEW)
    new = new.exclude(among(without)) if without else new
    if not new.values_list("sequence")[limit : limit + 1]:
        return briefs(new, limit + 1), []
    project_ids, in_order = new.values_list("project_id", flat=True).distinct(), new.order_by("-priority", "sequence")
    return [each for id in project_ids for each in briefs(in_order.filter(project_id=id), limit + 1)], []


def waiting_shapes() -> list[Brief]:
    """The oldest request of each. Requests of one shape rank alike but for their age."""
    firsts = chunked(first_of_each_waiting_shape())
    return [each for some in firsts for each in briefs(Request.objects.filter(sequence__in=some))]


def holders(ids: Collection[str]) -> list[Brief]:
    return briefs(Request.objects.filter(id__in=ids, status__in=PENDING)) if ids else []


def pending_rows(ids: Iterable[UUID], projects: Mapping[UUID, Project] | None = None) -> list[Request]:
    # The status is not in the query, where SQLite would prefer its index to that of the ids.
    pending = [row for row in loading.with_ids(Request, ids) if row.status in PENDING]
    return loading.with_related(pending, demands.RELATED, projects)


def waiting_behind(request: Request) -> Iterator[Request]:
    """The later requests of the same shape. The pages grow, since usually few of them will fit."""
    alike = Request.objects.filter(status=Status.WAITING, shape=request.shape).order_by("sequence")
    size, after = FIRST_PAGE, request.sequence
    while page := loading.with_related(list(alike.filter(sequence__gt=after)[:size]), demands.RELATED):
        yield from page
        size, after = min(4 * size, LARGEST_PAGE), page[-1].sequence


def expiring_before(request: Request, decided: Container[UUID]) -> Iterator[Request]:
    """The waiting requests of the same shape that expire sooner, soonest first."""
    sooner = rows().filter(status=Status.WAITING, shape=request.shape, expires_at__lt=request.expires_at)
    return (each for each in sooner.order_by("expires_at", "sequence").iterator(64) if each.id not in decided)


def touched_since(revision: int) -> set[str] | None:
    """The ids of the requests that have changed, or None if anything else that a demand reads may have."""
    later = Event.objects.filter(revision__gt=revision).exclude(type=events.REQUEST_CREATED.name)
    keys = later.values_list("key", flat=True)
    changed = [key.split("/") for key in keys[: MAX_EVENTS_READ + 1]]
    if len(changed) > MAX_EVENTS_READ or any(noun not in ("request", "consumer") for noun, *_ in changed):
        return None
    return {key[1] for key in changed if key[0] == "request"}


def as_stored(unit: Unit) -> Unit:
    """Empty unless all of it is still pending."""
    stored = list(rows().filter(id__in=[request.id for request in unit], status__in=PENDING))
    return stored if len(stored) == len(unit) else []
