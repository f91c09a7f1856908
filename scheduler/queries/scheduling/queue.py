"""The pending requests, read as lazily as a pass takes them."""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS
from django.db.models import QuerySet

from scheduler.db.chunks import chunked
from scheduler.db.prepared import Prepared, with_id
from scheduler.db.queue import first_of_each_waiting_shape
from scheduler.models import Event, Request, Status
from scheduler.models.requests import PENDING
from scheduler.queries.workloads import demands

Unit = list[Request]
"""What is decided as one: a request, or all of an atomic batch."""

ORDER = "sequence"
"""Oldest first. Everything that lists or takes pending requests sorts by this."""
MAX_EVENTS_READ = 5000
FIRST_PAGE, LARGEST_PAGE = 4, 256
NEW = Status.REQUESTED_NEW.value
_COLUMNS = [field.attname for field in Request._meta.concrete_fields]


class ShapeHead(NamedTuple):
    """The first waiting request of a shape. Its row may be large, and is read only when its turn comes."""

    sequence: int
    shape: str
    project_id: UUID


def place_of(entry: Request | ShapeHead) -> int:
    return getattr(entry, ORDER)


def rows() -> QuerySet[Request]:
    return Request.objects.select_related(*demands.RELATED).order_by(ORDER)


def pending_count() -> int:
    return Request.objects.filter(status__in=PENDING).count()


def _with_related(requests: list[Request]) -> list[Request]:
    """Read each project, flavor and image once, where a join would build one for every row."""
    for name in demands.RELATED:
        field: Any = Request._meta.get_field(name)
        ids = [getattr(request, field.attname) for request in requests]
        wanted, model = set(filter(None, ids)), field.related_model
        found = model.objects.in_bulk(wanted) if len(wanted) > 1 else {each: with_id(model, each) for each in wanted}
        for request, related_id in zip(requests, ids, strict=True):
            field.set_cached_value(request, found.get(related_id))
    return requests


def unit_of(request: Request) -> Unit:
    return list(rows().filter(status__in=PENDING, shape=request.shape)) if request.batch else [request]


@cache
def _first_new() -> Prepared:
    in_order = Request.objects.order_by(ORDER).values_list()
    return Prepared(lambda status: in_order.filter(status=status)[: FIRST_PAGE + 1], NEW, replan=True)


def new_by_project() -> dict[UUID, Iterator[Request]]:
    """One query serves the usual case of a few."""
    first = [Request.from_db(DEFAULT_DB_ALIAS, _COLUMNS, row) for row in _first_new()(NEW)]
    if len(first) > FIRST_PAGE:
        new = Request.objects.filter(status=NEW)
        project_ids = new.values_list("project_id", flat=True).distinct()
        return {project_id: _in_pages(new.filter(project_id=project_id)) for project_id in project_ids}
    found = defaultdict(list)
    for request in _with_related(first):
        found[request.project_id].append(request)
    return {project_id: iter(requests) for project_id, requests in found.items()}


def waiting_shapes() -> list[ShapeHead]:
    heads = Request.objects.filter(status=Status.WAITING).values_list(*ShapeHead._fields)
    found = (row for some in chunked(first_of_each_waiting_shape()) for row in heads.filter(sequence__in=some))
    return sorted(map(ShapeHead._make, found), key=place_of)


def first_rows(heads: list[ShapeHead]) -> Iterator[Request]:
    start, size = 0, 4 * FIRST_PAGE
    while some := heads[start : start + size]:
        yield from rows().filter(status=Status.WAITING, sequence__in=[head.sequence for head in some])
        start, size = start + size, min(4 * size, LARGEST_PAGE)


def waiting_behind(request: Request) -> Iterator[Request]:
    """The later requests of the same shape."""
    return _in_pages(Request.objects.filter(status=Status.WAITING, shape=request.shape), place_of(request))


def _in_pages(pending: QuerySet[Request], after: int = -1) -> Iterator[Request]:
    """The pages grow, since usually few are wanted."""
    size = FIRST_PAGE
    while True:
        page = _with_related(list(pending.filter(**{f"{ORDER}__gt": after}).order_by(ORDER)[:size]))
        yield from page
        if len(page) < size:
            return
        size, after = min(4 * size, LARGEST_PAGE), place_of(page[-1])


def expiring_before(request: Request, decided: Container[UUID]) -> Iterator[Request]:
    """The waiting requests of the same shape that expire sooner, soonest first."""
    sooner = rows().filter(status=Status.WAITING, shape=request.shape, expires_at__lt=request.expires_at)
    return (each for each in sooner.order_by("expires_at", ORDER).iterator(64) if each.id not in decided)


def touched_since(revision: int) -> set[str] | None:
    """The ids of the requests that have changed, or None if anything else that a demand reads may have."""
    keys = Event.objects.filter(revision__gt=revision).values_list("key", flat=True)
    changed = [key.split("/") for key in keys[: MAX_EVENTS_READ + 1]]
    if len(changed) > MAX_EVENTS_READ or any(noun not in ("request", "consumer") for noun, *_ in changed):
        return None
    return {key[1] for key in changed if key[0] == "request"}


def as_stored(unit: Unit) -> Unit:
    """Empty unless all of it is still pending."""
    stored = list(rows().filter(id__in=[request.id for request in unit], status__in=PENDING))
    return stored if len(stored) == len(unit) else []
