"""The pending requests, in the order in which the scheduler takes them."""

import heapq
from collections.abc import Container, Iterator
from uuid import UUID

from django.db.models import Count, Min, QuerySet

from scheduler.models import Request, Status
from scheduler.models.requests import PENDING
from scheduler.queries import demands
from scheduler.queries.chunks import chunked

Unit = list[Request]
"""What is decided as one: a request, or all of an atomic batch."""


def rows() -> QuerySet[Request]:
    return Request.objects.select_related(*demands.RELATED).order_by("sequence")


def unit_of(request: Request) -> Unit:
    return list(rows().filter(status__in=PENDING, shape=request.shape)) if request.batch else [request]


def new_requests(limit: int) -> list[Request]:
    """The oldest of each project in equal shares, so that one project's flood does not hold up another."""
    new = rows().filter(status=Status.REQUESTED_NEW)
    oldest = list(new[: limit + 1])
    if len(oldest) <= limit:
        return oldest
    backlogs = list(new.order_by().values_list("project_id").annotate(size=Count("id")).order_by("size"))
    if len(backlogs) == 1:
        return oldest[:limit]
    shares: list[list[Request]] = []
    for served, (project_id, _) in enumerate(backlogs):
        share = max(1, (limit - sum(map(len, shares))) // (len(backlogs) - served))
        shares.append(list(new.filter(project_id=project_id)[:share]))
    return list(heapq.merge(*shares, key=lambda request: request.sequence))


def oldest_of_each_waiting_shape() -> list[Request]:
    firsts = Request.objects.filter(status=Status.WAITING).values_list("shape").annotate(Min("sequence"))
    return [row for some in chunked(first for _, first in firsts) for row in rows().filter(sequence__in=some)]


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
