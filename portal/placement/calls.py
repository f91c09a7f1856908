"""One authenticated call: what a handler reads from it, and how it replies."""

import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeVar

import orjson
import pydantic
from django.http import HttpRequest, HttpResponse
from django.utils.http import http_date

from portal.http.protocols import JSON, json_body
from portal.placement import parameters
from portal.placement.bodies import to_uuid
from portal.placement.versions import Version
from scheduler import inputs
from scheduler.actions.accounting import ledger
from scheduler.actors import Actor
from scheduler.engine import records
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import NotFound
from scheduler.models import Provider
from scheduler.queries.accounting import snapshots

AnyBody = TypeVar("AnyBody", bound=pydantic.BaseModel)
_http_date = lru_cache(1)(http_date)


@dataclass(frozen=True)
class Call:
    request: HttpRequest
    actor: Actor
    version: Version
    base: str
    """The path that the API is served under, with no final slash."""
    snapshot: Callable[[], Snapshot] = snapshots.current

    def body(self, kind: type[AnyBody]) -> AnyBody:
        try:
            return kind.model_validate(json_body(self.request), context=self.version)
        except pydantic.ValidationError as failure:
            raise inputs.refusal(failure) from None

    def query(self) -> parameters.Parameters:
        return parameters.split(self.request.META.get("QUERY_STRING", ""))

    def checked_query(self, subject: str, known: Collection[str]) -> parameters.Parameters:
        given = self.query()
        parameters.check_names(given, subject, known, self.version)
        return given

    def write(self) -> AbstractContextManager[ledger.Write]:
        """With a commit of its own. Claims come far more often, and share theirs."""
        return ledger.write(self.actor)

    def reply(self, body: Any, *, status: int = 200, modified: datetime | None = None) -> HttpResponse:
        """`body` may be bytes that are JSON already. `modified` is now unless it is given."""
        response = HttpResponse(body if isinstance(body, bytes) else orjson.dumps(body), JSON, status)
        return self.dated(response, modified)

    def dated(self, response: HttpResponse, modified: datetime | None = None) -> HttpResponse:
        if self.version.has("cache headers"):
            response["Cache-Control"] = "no-cache"
            response["Last-Modified"] = _http_date(int(modified.timestamp() if modified else time.time()))
        return response

    def located(self, response: HttpResponse, path: str) -> HttpResponse:
        response["Location"] = self.request.build_absolute_uri(self.base + path)
        return response


def find_provider(text: str) -> tuple[Provider, records.Provider, Snapshot]:
    """The row is read first. So its generation is never newer than the rest, and a stale reader cannot write."""
    provider_id = to_uuid(text)
    if row := provider_id and Provider.objects.filter(id=provider_id).first():
        snapshot = snapshots.current()
        if str(row.id) in snapshot.topology.slots:
            return row, snapshot.topology.provider(str(row.id)), snapshot
    raise NotFound(f"No resource provider with uuid {text} found.")
