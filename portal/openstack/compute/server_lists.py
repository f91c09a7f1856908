from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce
from operator import or_

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from pydantic_core import SchemaError, SchemaValidator, core_schema

from portal.openstack import paging
from portal.openstack.calls import Call, by_id, flag, reply, time_in
from portal.openstack.compute import new_servers, server_views
from scheduler.db.expressions import HoldsAll
from scheduler.errors import Forbidden, Invalid
from scheduler.models import Flavor, Interface, Request, Status
from scheduler.queries import lookup
from scheduler.queries.catalog import flavors
from scheduler.queries.workloads import requests

MAX_TAGS, MAX_PATTERN = 50, 300
_SPECIAL = frozenset(r".^$*+?{}[]\|()")
_SORTED_BY = {
    "created_at": "sequence",
    "updated_at": "status_at",
    "display_name": "name",
    "uuid": "id",
    "locked": "locked",
}


def _like(column: str, pattern: str) -> Q:
    """Only the two anchors of a regular expression are special."""
    how = {(True, True): "exact", (True, False): "startswith", (False, True): "endswith", (False, False): "contains"}
    anchors = pattern.startswith("^"), pattern.endswith("$")
    return Q(**{f"{column}__i{how[anchors]}": pattern.removeprefix("^").removesuffix("$")})


def _matching(rows: QuerySet[Request], column: str, pattern: str) -> Q:
    """Clients send both regular expressions and plain names here, so the text is tried as each.

    The databases' own expressions can run for ever. Those of pydantic take linear time.
    """
    found = _like(column, pattern)
    if len(pattern) > MAX_PATTERN:
        raise Invalid(f"The {column} filter may have {MAX_PATTERN} characters.")
    if _SPECIAL.intersection(pattern.removeprefix("^").removesuffix("$")):
        with suppress(SchemaError):
            matches = SchemaValidator(core_schema.str_schema(pattern=f"(?i){pattern}")).isinstance_python
            found |= Q(id__in=[id for id, text in rows.values_list("id", column) if matches(text)])
    return found


def _tags(text: str) -> list[str]:
    if len(tags := text.split(",")) > MAX_TAGS:
        raise Invalid(f"A filter may name {MAX_TAGS} tags.")
    return tags


def _all_tags(text: str) -> Q:
    return Q(HoldsAll("tags", _tags(text)))


def _any_tag(text: str) -> Q:
    return reduce(or_, (Q(HoldsAll("tags", [tag])) for tag in _tags(text)))


def _has_address(pattern: str) -> Q:
    pattern = pattern.replace("\\.", ".")
    return Q(id__in=Interface.objects.filter(_like("address", pattern)).values("holder_id")) | _like(
        "guest__address", pattern
    )


def _with_id(column: str) -> Callable[[str], Q]:
    return lambda text: Q(**{f"{column}__in": list(filter(None, [lookup.as_uuid(new_servers.last_part(text))]))})


_FILTERS: dict[str, Callable[[str], Q]] = {
    "uuid": _with_id("id"),
    "image": _with_id("image_id"),
    "user_id": _with_id("owner_id"),
    "flavor": lambda text: Q(flavor__in=flavors.with_compute_id(Flavor.objects.all(), new_servers.last_part(text))),
    "availability_zone": lambda text: Q(zone=text),
    "reservation_id": lambda text: Q(created_at=server_views.time_of_reservation(text)),
    "locked": lambda text: Q(locked=flag(text, "locked")),
    "ip": _has_address,
    "ip6": _has_address,
    "tags": _all_tags,
    "tags-any": _any_tag,
    "not-tags": lambda text: ~_all_tags(text),
    "not-tags-any": lambda text: ~_any_tag(text),
    "host": lambda text: Q(host__name=text),
    "node": lambda text: Q(host__name=text),
}
_TEXTS = ("name", "description")
_OTHERS = ("status", "deleted", "changes-since", "changes-before", "all_tenants", "tenant_id", "project_id")


def _conditions(call: Call, given: dict[str, str]) -> Iterator[Q]:
    if given.keys() & {"host", "node"} and not call.actor.sees_hosts:
        raise Forbidden("Only admins and operators may filter by host.")
    yield from (condition(given[name]) for name, condition in _FILTERS.items() if name in given)
    if not flag(given.get("all_tenants"), "all_tenants"):
        yield Q(project_id__in=call.own_projects())
    elif project := given.get("tenant_id") or given.get("project_id"):
        yield _with_id("project_id")(project)
    if statuses := {status.upper() for status in call.request.GET.getlist("status")}:
        if call.version >= 38 and statuses.isdisjoint(server_views.STATUSES):
            raise Invalid(f"status must be one of {', '.join(sorted(server_views.STATUSES))}.")
        yield Q(server_status__in=statuses)
    since, before = time_in(given, "changes-since"), time_in(given, "changes-before")
    if since and before and since > before:
        raise Invalid("changes-since is later than changes-before.")
    yield from (Q(**{f"status_at__{how}": time}) for how, time in {"gte": since, "lte": before}.items() if time)
    if flag(given.get("deleted"), "deleted"):
        yield Q(status=Status.DELETED)
    elif "deleted" in given or not (since or before or "DELETED" in statuses):
        yield ~Q(status=Status.DELETED)


def index(call: Call, *, detail: bool = False) -> HttpResponse:
    given = call.query(*_FILTERS, *_TEXTS, *_OTHERS, "sort_key", "sort_dir", *paging.PARAMETERS, strict=True)
    rows: QuerySet[Request] = server_views.visible(call).filter(*_conditions(call, given))
    rows = rows.filter(*(_matching(rows, column, given[column]) for column in _TEXTS if column in given))
    order = paging.order_of(call, _SORTED_BY, "created_at", "desc", "sequence")
    every = requests.visible(call.actor)
    found, next_url = paging.page(call, rows, order, lambda id: by_id(every, id, "server"), lambda row: row.id)
    items = server_views.describe(call, found) if detail else [server_views.brief(call, row) for row in found]
    return reply(paging.listed("servers", items, next_url))


def index_in_detail(call: Call) -> HttpResponse:
    return index(call, detail=True)
