"""Lists by `limit` and `marker`, which names the last item of the page before."""

from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import Q, QuerySet

from portal.api.kit.paging import MAX_LIMIT
from portal.openstack.calls import Call, Json, Row, as_number
from scheduler.errors import Invalid, NotFound

PARAMETERS = ("limit", "marker")


def page(
    call: Call, rows: QuerySet[Row], order: Sequence[str], find: Callable[[str], Row], marker_of: Callable[[Row], Any]
) -> tuple[list[Row], str | None]:
    """The rows, and the URL of the next page. The last column of `order` must be unique."""
    given = call.request.GET.copy()
    if (limit := min(as_number(given.get("limit") or str(MAX_LIMIT)), MAX_LIMIT)) < 0:
        raise Invalid("limit must be a whole number from 0.")
    if limit == 0 and not call.request.path.startswith("/network/"):
        return [], None
    limit = limit or MAX_LIMIT  # To Neutron alone, 0 means no limit.
    if marker := given.get("marker"):
        try:
            rows = rows.filter(_after(find(marker), order))
        except NotFound:
            raise Invalid(f"The marker '{marker[:80]}' was not found.") from None
    found = list(rows.order_by(*order)[: limit + 1])
    if len(found) <= limit:
        return found, None
    given["marker"] = str(marker_of(found[limit - 1]))
    return found[:limit], f"{call.request.build_absolute_uri(call.request.path)}?{given.urlencode()}"


def _after(last: Any, order: Sequence[str]) -> Q:
    later, tied = Q(pk__in=[]), Q()
    for column in order:
        name = column.lstrip("-")
        later |= tied & Q(**{f"{name}__{'lt' if column != name else 'gt'}": getattr(last, name)})
        tied &= Q(**{name: getattr(last, name)})
    return later


def listed(key: str, items: list[Json], next_url: str | None) -> Json:
    return {key: items} | ({f"{key}_links": [{"rel": "next", "href": next_url}]} if next_url else {})


def order_of(call: Call, columns: dict[str, str], default: str, direction: str, last: str) -> list[str]:
    """From `sort_key` and `sort_dir`, which may each be repeated."""
    keys = call.request.GET.getlist("sort_key") or [default]
    directions = call.request.GET.getlist("sort_dir") or [direction]
    for key in (key for key in keys if key not in columns):
        raise Invalid(f"The list cannot be sorted by '{key[:80]}'. It can by {', '.join(columns)}.")
    if set(directions) - {"asc", "desc"} or len(directions) > len(keys) or len(keys) > len(columns):
        raise Invalid("Give each sort_key once, and a sort_dir of asc or desc for each at most.")
    signs = ["-" * (each == "desc") for each in directions + directions[:1] * len(keys)]
    return [*(sign + columns[key] for sign, key in zip(signs, keys, strict=False)), signs[0] + last]
