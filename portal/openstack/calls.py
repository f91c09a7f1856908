"""One authenticated call: what a handler reads from it, and how it replies."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar
from uuid import UUID

import orjson
import pydantic
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse

from portal.http import writes
from portal.http.protocols import JSON, json_body
from portal.openstack.callers import Caller
from scheduler import inputs
from scheduler.actions.accounting import searches
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.errors import HttpRefusal, Invalid, NotFound
from scheduler.queries import lookup

T = TypeVar("T")
Row = TypeVar("Row", bound=Model)
AnyBody = TypeVar("AnyBody", bound=pydantic.BaseModel)
Json = dict[str, Any]
STRICT_QUERIES = 75
"""The compute microversion from which an unknown parameter is refused."""


class NotServed(HttpRefusal):
    def __init__(self, message: str) -> None:
        super().__init__(501, message)


@dataclass(frozen=True)
class Call:
    request: HttpRequest
    caller: Caller
    base: str
    """The path that the API is served under, with no final slash."""
    version: int = 0
    """The part of the compute microversion after the point."""

    @property
    def actor(self) -> Actor:
        return self.caller.actor

    @property
    def project(self) -> str | None:
        """As an action's input names it."""
        return str(self.caller.project_id) if self.caller.project_id else None

    def own_projects(self) -> list[UUID]:
        """Those whose objects a list shows by default."""
        return [self.caller.project_id] if self.caller.project_id else list(self.actor.projects)

    def body(self, kind: type[AnyBody], key: str | None = None) -> AnyBody:
        """With `key`, the body is an object that has only that key."""
        return self.parsed(kind, self.under(key) if key else json_body(self.request))

    def under(self, key: str) -> Any:
        if not isinstance(body := json_body(self.request), dict) or body.keys() != {key}:
            raise Invalid(f"The body must be an object with the one key '{key}'.")
        return body[key]

    def parsed(self, kind: type[AnyBody], given: Any) -> AnyBody:
        try:
            return kind.model_validate(given, context=self.version)
        except pydantic.ValidationError as failure:
            raise inputs.refusal(failure) from None

    def query(self, *known: str, strict: bool = False) -> dict[str, str]:
        given = self.request.GET.dict()
        if "\x00" in "".join(text for _, texts in self.request.GET.lists() for text in texts):
            raise Invalid("A parameter holds a NUL character.")
        if strict or self.version >= STRICT_QUERIES:
            for name in sorted(given.keys() - set(known)):
                raise Invalid(
                    f"The parameter '{name[:80]}' is not served. This call takes {', '.join(known) or 'none'}."
                )
        return {name: text for name, text in given.items() if name in known}

    def write(self, perform: Callable[[Write], T], actor: Actor | None = None) -> T:
        return searches.retrying(lambda: writes.for_call(self.request, actor or self.actor, perform))

    def require_version(self, since: int = 0, until: int | None = None) -> None:
        """For a route that only some microversions have."""
        if self.version < since:
            raise NotFound(f"This needs microversion 2.{since}, and the call uses 2.{self.version}.")
        if until is not None and self.version > until:
            raise NotFound(f"This ended with microversion 2.{until}, and the call uses 2.{self.version}.")

    def since(self, version: int, **fields: Any) -> Json:
        return fields if self.version >= version else {}

    def until(self, version: int, **fields: Any) -> Json:
        return fields if self.version <= version else {}

    def url(self, path: str = "") -> str:
        return self.request.build_absolute_uri(self.base) + path

    def links(self, path: str) -> list[Json]:
        return [{"rel": relation, "href": self.url(path)} for relation in ("self", "bookmark")]


def reply(body: Any, status: int = 200) -> HttpResponse:
    return HttpResponse(orjson.dumps(body), JSON, status)


def by_id(rows: QuerySet[Row], text: str | UUID, noun: str) -> Row:
    """Clients try a name as an id first, and search by name after a 404."""
    if row := (id := lookup.as_uuid(str(text))) and rows.filter(pk=id).first():
        return row
    raise NotFound(f"There is no {noun} with the id '{text}'.")


def as_number(text: str) -> int:
    """-1, which no row has, for what is no whole number."""
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 19 else -1


def flag(text: str | None, name: str, when_empty: bool = True) -> bool:
    try:
        return pydantic.TypeAdapter(bool).validate_python(text) if text else text is not None and when_empty
    except pydantic.ValidationError:
        raise Invalid(f"{name} must be true or false.") from None


def time_in(given: dict[str, str], name: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(given[name]) if name in given else None
        return time and (time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise Invalid(f"{name} must be a time such as 2030-01-31T09:00:00Z.") from None


def precise(time: datetime | None) -> str | None:
    """Nova writes most times in UTC with no zone, and a server's own as `to_the_second` does."""
    return time.strftime("%Y-%m-%dT%H:%M:%S.%f") if time else None


def to_the_second(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def matching(items: Collection[Json], given: dict[str, str]) -> list[Json]:
    """For short lists whose every field is a filter."""
    return [item for item in items if all(_same(item[name], text) for name, text in given.items())]


def _same(value: Any, text: str) -> bool:
    return str(value).lower() == text.lower() if isinstance(value, bool) else str(value) == text
