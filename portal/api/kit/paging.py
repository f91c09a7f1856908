from typing import Annotated, Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from pydantic import Field
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request

from scheduler.db.names import Natural
from scheduler.errors import Invalid

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
Limit = Annotated[int, Field(ge=1, le=MAX_LIMIT)]
PARAMETERS = frozenset(["limit", "cursor"])


def whole_number(request: Request, name: str, default: int, least: int, most: int) -> int:
    text = request.query_params.get(name) or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 20 and least <= int(text) <= most):
        raise Invalid(f"{name} must be a whole number from {least:,} to {most:,}.", field=name)
    return int(text)


def limit(request: Request) -> int:
    return whole_number(request, "limit", DEFAULT_LIMIT, 1, MAX_LIMIT)


def page(request: Request, rows: QuerySet, ordering: tuple[str, ...]) -> tuple[list[Any], str | None]:
    """The rows of this page, and the URL of the next."""
    if ordering == ("name",):
        rows, ordering = rows.annotate(natural_name=Natural("name")), ("natural_name",)
    paginator = CursorPagination()
    paginator.ordering, paginator.page_size = ordering, limit(request)
    try:
        return paginator.paginate_queryset(rows, request) or [], paginator.get_next_link()
    except (NotFound, ValueError, ValidationError):
        raise Invalid("The cursor is not one that this list gave.", field="cursor") from None
