"""The pending requests, in the order in which the scheduler takes them."""

import heapq
from collections.abc import Container, Iterator
from functools import cache
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Count, QuerySet

from scheduler.db.chunks import chunked
from scheduler.db.prepared import Prepared, with_id
from scheduler.models import Event, Request, Status
from scheduler.models.requests import PENDING
from scheduler.queries.workloads import demands

Unit = list[Request]
"""What is decided as one: a request, or all of an atomic batch."""
MAX_EVENTS_READ = 5000
NEW = Status.REQUESTED_NEW.value
_COLUMNS = [field.attname for field in Request._meta.concrete_fields]
_WAITING = f"FROM {Request._meta.db_table} WHERE status = '{Status.WAITING}'"
# Hops through the index from shape to shape. GROUP BY would read every waiting row.
_FIRST_OF_EACH_SHAPE = f"""
    WITH RECURSIVE shapes (name) AS (
        SELECT min(shape) {_WAITING}
        UNION ALL
        SELECT (SELECT min(shape) {_WAITING} AND shape > shapes.name) FROM shapes WHERE shapes.name IS NOT NULL
    )
    SELECT (SELECT sequence {_WAITING} AND shape >= shapes.name ORDER BY shape, sequence LIMIT 1)
    FROM shapes WHERE shapes.name IS NOT NULL
"""


def rows() -> QuerySet[Request]:
    return Request.objects.select_related(*demands.RELATED).order_by("sequence")


def refresh_related(requests: list[Request]) -> list[Request]:
    """Read each project, flavor and image once, where a join would build one for every row."""
    for name in demands.RELATED:
        field: Any = Request._meta.get_field(name)
        ids = [getattr(request, field.attname) for request in requests]
        wanted, model = set(filter(None, ids)), field.related_model
        found = model.objects.in_bulk(wanted) if len(wanted) > 1 else {each: with_id(model, each) for each in wanted}
        for request, related_id in zip(requests, ids, strict=True):
            field.set_cached_value(request, found.get(related_id))
    return requests


@cache
def _oldest(limit: int) -> Prepared:
    oldest_first = Request.objects.order_by("sequence").values_list()
    return Prepared(lambda status: oldest_first.filter(status=status)[:limit], NEW, replan=True)


def unit_of(request: Request) -> Unit:
    return list(rows().filter(status__in=PENDING, shape=request.shape)) if request.batch else [request]


def new_requests(limit: int) -> list[Request]:
    """The oldest of each project in equal shares, so that one project's flood does not hold up another."""
    oldest = refresh_related([Request.from_db(DEFAULT_DB_ALIAS, _COLUMNS, row) for row in _oldest(limit + 1)(NEW)])
    if len(oldest) <= limit:
        return oldest
    new = rows().filter(status=Status.REQUESTED_NEW)
    backlogs = list(new.order_by().values_list("project_id").annotate(size=Count("id")).order_by("size"))
    if len(backlogs) == 1:
        return oldest[:limit]
    shares: list[list[Request]] = []
    for served, (project_id, _) in enumerate(backlogs):
        share = max(1, (limit - sum(map(len, shares))) // (len(backlogs) - served))
        shares.append(list(new.filter(project_id=project_id)[:share]))
    return list(heapq.merge(*shares, key=lambda request: request.sequence))


def oldest_of_each_waiting_shape() -> list[Request]:
    with connection.cursor() as cursor:
        cursor.execute(_FIRST_OF_EACH_SHAPE)
        firsts = [sequence for (sequence,) in cursor.fetchall()]
    return [row for some in chunked(firsts) for row in rows().filter(sequence__in=some)]


def expiring_before(request: Request, decided: Container[UUID]) -> Iterator[Request]:
    """The waiting requests of the same shape that expire sooner, soonest first."""
    sooner = rows().filter(status=Status.WAITING, shape=request.shape, expires_at__lt=request.expires_at)
    return (each for each in sooner.order_by("expires_at", "sequence").iterator(64) if each.id not in decided)


def waiting_behind(request: Request) -> Iterator[Request]:
    """The later requests of the same shape, fetched in growing pages since usually few of them will fit."""
    size, after = 4, request.sequence
    while page := list(rows().filter(status=Status.WAITING, shape=request.shape, sequence__gt=after)[:size]):
        yield from page
        size, after = min(size * 4, 256), page[-1].sequence


def touched_since(revision: int) -> set[str] | None:
    """The ids of the requests that have changed, or None if anything else that a demand reads may have."""
    keys = Event.objects.filter(revision__gt=revision).values_list("key", flat=True)
    changed = [key.split("/") for key in keys[: MAX_EVENTS_READ + 1]]
    if len(changed) > MAX_EVENTS_READ or any(noun not in ("request", "consumer") for noun, *_ in changed):
        return None
    return {key[1] for key in changed if key[0] == "request"}
