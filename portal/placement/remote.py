"""Reading another Placement service, for `moorage import placement`. Only GET is ever sent."""

import ssl
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from uuid import UUID

import httpx
import pydantic
import tenacity

from portal.placement import bodies
from portal.placement.bodies import UNTYPED
from portal.placement.versions import NEWEST, SINCE, Version
from scheduler import inputs
from scheduler.engine import records
from scheduler.engine.records import CUSTOM
from scheduler.errors import Conflict, Invalid
from scheduler.placement_contents import ConsumerUpdate, Contents, Usage

CALLS_AT_ONCE = 8
# A large copy makes tens of thousands of calls, and one that a proxy drops must not undo them all.
TRIES = 5
FIRST_PAUSE_SECONDS = 0.5
_PASSING_ERRORS = (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError)
_PASSING_STATUSES = (429, 500, 502, 503, 504)
OLDEST_READ = Version(SINCE["reply consumer.consumer_generation"])
T = TypeVar("T")
Step = Callable[[str, int], Callable[[], None]]
"""step(label, total) starts a stage, and returns what to call as each item is done."""


class _Version(pydantic.BaseModel):
    max_version: str


class _Named(pydantic.BaseModel):
    name: bodies.Text


class _Provider(_Named):
    uuid: UUID
    generation: pydantic.NonNegativeInt
    parent_provider_uuid: UUID | None


class _Allocation(pydantic.BaseModel):
    resources: dict[bodies.Symbol, bodies.Count]


class _Consumer(pydantic.BaseModel):
    allocations: dict[UUID, _Allocation]
    project_id: bodies.Text = bodies.NOBODY
    user_id: bodies.Text = bodies.NOBODY
    consumer_generation: pydantic.NonNegativeInt | None = None
    consumer_type: bodies.Text = UNTYPED


class _Reply(pydantic.BaseModel):
    """Each route fills in one of these fields."""

    versions: list[_Version] = []
    resource_providers: list[_Provider] = []
    resource_classes: list[_Named] = []
    traits: list[bodies.Symbol] = []
    inventories: dict[bodies.Symbol, bodies.Inventory] = {}
    aggregates: list[UUID] = []
    allocations: dict[UUID, Any] = {}
    usages: dict[str, int] = {}


class Reader:
    """Reads from recorded replies. A command that has no database sends them to the server, which reads them again."""

    def __init__(self, replies: dict[str, str], step: Step = lambda label, total: lambda: None) -> None:
        self.replies, self._step, self._version, self._base = replies, step, Version(0), "/"

    def _fetch(self, path: str) -> str:
        if path not in self.replies:
            raise Invalid(f"The reply to GET /{path} is missing.", field="replies")
        return self.replies[path]

    def providers(self) -> list[records.Provider]:
        """Parents before their children."""
        return [record for record, _ in self._providers()[1]]

    def _providers(self) -> tuple[list[_Provider], list[tuple[records.Provider, list[UUID]]]]:
        self._agree_on_version()
        listed = _parents_first(self._part("", "resource_providers"))
        return listed, self._each("Reading providers", listed, self._provider)

    def contents(self) -> Contents:
        listed, read = self._providers()
        consumer_ids = list(dict.fromkeys(key for _, keys in read for key in keys))
        consumers = [each for each in self._each("Reading consumers", consumer_ids, self._consumer) if each.allocation]
        generations = {str(each.uuid): each.generation for each in listed}
        if any(key not in generations for each in consumers for key in each.allocation):
            raise Conflict("The service gained a provider while it was being read. Run the import again.")
        return Contents(
            classes=[each.name for each in self._part("", "resource_classes") if each.name.startswith(CUSTOM)],
            traits=[name for name in self._part("", "traits") if name.startswith(CUSTOM)],
            providers=[record for record, _ in read],
            generations=generations,
            consumers=consumers,
        )

    def usage(self, provider_ids: Sequence[str]) -> Usage:
        read = self._each(
            "Comparing usage", provider_ids, lambda key: self._part(f"resource_providers/{key}/", "usages")
        )
        return {(key, name): n for key, usages in zip(provider_ids, read, strict=True) for name, n in usages.items()}

    def _agree_on_version(self) -> None:
        offered = [each.max_version.partition("1.")[2] for each in self._get("", _Reply).versions]
        if not offered or not offered[0].isdecimal():
            raise Invalid(f"{self._base} is not a Placement service: it names no microversions.")
        self._version = Version(min(int(offered[0]), NEWEST.minor))
        if self._version.minor < OLDEST_READ.minor:
            raise Invalid(f"The service stops at microversion {self._version}, and the import needs {OLDEST_READ}.")

    def _provider(self, listed: _Provider) -> tuple[records.Provider, list[UUID]]:
        path = f"resource_providers/{listed.uuid}/"
        record = records.Provider(
            str(listed.uuid),
            listed.name,
            root="",
            parent=str(listed.parent_provider_uuid) if listed.parent_provider_uuid else None,
            inventories={name: each.record() for name, each in self._part(path, "inventories").items()},
            traits=frozenset(self._part(path, "traits")),
            aggregates=frozenset(map(str, self._part(path, "aggregates"))),
        )
        return record, list(self._part(path, "allocations"))

    def _consumer(self, consumer_id: UUID) -> ConsumerUpdate:
        found = self._get(f"allocations/{consumer_id}", _Consumer)
        return ConsumerUpdate(
            consumer_id,
            {str(key): each.resources for key, each in found.allocations.items()},
            found.project_id,
            found.user_id,
            type=None if found.consumer_type == UNTYPED else found.consumer_type,
            generation=found.consumer_generation,
        )

    def _each(self, label: str, items: Sequence[Any], read: Callable[[Any], T]) -> list[T]:
        advance, results = self._step(label, len(items)), []
        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            try:
                for result in pool.map(read, items):
                    results.append(result)
                    advance()
            finally:
                pool.shutdown(cancel_futures=True)
        return results

    def _part(self, path: str, name: str) -> Any:
        reply = self._get(path + name, _Reply)
        if name not in reply.model_fields_set:
            raise Invalid(f"The reply to GET /{path}{name} has no '{name}'.")
        return getattr(reply, name)

    def _get(self, path: str, kind: Any) -> Any:
        try:
            return kind.model_validate_json(self._fetch(path), context=NEWEST)
        except pydantic.ValidationError as failure:
            cause = inputs.refusal(failure).message
            raise Invalid(f"GET {self._base}{path} did not answer as Placement does. {cause}") from None


class Remote(Reader):
    def __init__(self, url: str, token: str, step: Step, ca_file: str | None = None) -> None:
        try:
            verify = ssl.create_default_context(cafile=ca_file)
            headers = {"X-Auth-Token": token, "Accept": "application/json"}
            self._client = httpx.Client(base_url=url, headers=headers, timeout=120, verify=verify)
        except (OSError, ValueError, httpx.InvalidURL) as error:
            raise Invalid(f"Cannot use that address, token or CA file: {error}") from None
        super().__init__({}, step)
        self._base = str(self._client.base_url)

    def close(self) -> None:
        self._client.close()

    def _fetch(self, path: str) -> str:
        call = f"GET {self._base}{path}"
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PASSING_ERRORS)
            | tenacity.retry_if_result(lambda reply: reply.status_code in _PASSING_STATUSES),
            stop=tenacity.stop_after_attempt(TRIES),
            wait=tenacity.wait_exponential(FIRST_PAUSE_SECONDS),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        try:
            reply = retrying(self._client.get, path, headers={"OpenStack-API-Version": f"placement {self._version}"})
        except httpx.HTTPError as error:
            raise Invalid(f"{call} failed: {str(error) or type(error).__name__}") from None
        if reply.status_code != 200:
            hint = " It needs an admin of that service." * (reply.status_code in (401, 403))
            raise Invalid(f"{call} gave {reply.status_code} {reply.reason_phrase}.{hint}")
        self.replies[path] = reply.text
        return reply.text


def _parents_first(listed: list[_Provider]) -> list[_Provider]:
    children: dict[UUID | None, list[_Provider]] = {}
    for each in listed:
        children.setdefault(each.parent_provider_uuid, []).append(each)
    ordered = children.pop(None, [])
    for each in ordered:
        ordered += children.pop(each.uuid, [])
    if children or len({each.uuid for each in ordered}) < len(ordered):
        raise Invalid("The service's providers do not form trees.")
    return ordered
