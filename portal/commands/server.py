"""Calls to REST. One that may not have arrived is sent again, in a way that cannot do anything twice."""

import os
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlsplit
from uuid import uuid4

import httpx
import orjson
import tenacity

from portal.commands.base import Exit, Failure
from portal.commands.table import names_a_server
from scheduler.errors import NotFound, Refusal

TRIES = 6
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60
# An import may take minutes.
TIMEOUT = httpx.Timeout(600, connect=10)
_PASSING_ERRORS = (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError)
_PASSING_STATUSES = (429, 502, 503, 504)


def segment(reference: str) -> str:
    return quote(reference, safe="")


def _fits_a_path(name: str) -> bool:
    return bool(name.strip(".")) and "/" not in name


class Server:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.strip().rstrip("/").removesuffix("/api/v1")
        self.headers = {"Authorization": f"Bearer {token.strip()}"}
        try:
            if urlsplit(self.url).scheme not in ("http", "https"):
                raise ValueError("The address must start with https:// or http://")
            self._client = httpx.Client(base_url=f"{self.url}/api/v1/", headers=self.headers, timeout=TIMEOUT)
        except (OSError, ValueError, httpx.InvalidURL) as error:
            raise Failure(f"Cannot use MOORAGE_URL and MOORAGE_TOKEN. {error}", Exit.USAGE) from None

    @classmethod
    def from_environment(cls) -> "Server":
        if not names_a_server():
            raise Failure("Set MOORAGE_URL to the portal's address, and MOORAGE_TOKEN to an API token.", Exit.USAGE)
        return cls(os.environ["MOORAGE_URL"], os.environ["MOORAGE_TOKEN"])

    def get(self, path: str, **query: Any) -> Any:
        return self._json(self.send("GET", path, query))

    def post(self, path: str, body: Any = None, **query: Any) -> Any:
        """Bytes are sent as they are."""
        return self._json(self.send("POST", path, query, body if isinstance(body, bytes) else orjson.dumps(body or {})))

    def each(self, path: str, **query: Any) -> Iterator[Any]:
        query = {"limit": 1000} | query
        while True:
            page = self.get(path, **query)
            yield from page["results"]
            if not page["next"]:
                return
            # Only the cursor is taken, so that the token goes to no other address.
            query["cursor"] = httpx.URL(page["next"]).params["cursor"]

    def find(self, kind: str, reference: str, project: str | None = None) -> Any:
        if _fits_a_path(reference):
            return self.get(f"{kind}/{segment(reference)}/", project=project)
        found = list(self.each(f"{kind}/", name=reference, project=project)) if reference else []
        if len(found) != 1:
            raise NotFound(f"There are {len(found) or 'no'} {kind} named '{reference}'.")
        return found[0]

    def get_under(self, kind: str, reference: str, part: str, project: str | None = None) -> Any:
        in_path = reference if _fits_a_path(reference) else self.find(kind, reference, project)["id"]
        return self.get(f"{kind}/{segment(in_path)}/{part}/", project=project)

    def send(self, method: str, path: str, query: Mapping[str, Any], body: bytes | None = None) -> httpx.Response:
        headers = {"Content-Type": "application/json", "Idempotency-Key": uuid4().hex} if method == "POST" else {}
        given = {name: value for name, value in query.items() if value is not None and value is not False}
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass)
            | tenacity.retry_if_result(lambda reply: reply.status_code in _PASSING_STATUSES),
            stop=tenacity.stop_after_attempt(TRIES),
            wait=_pause,
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        try:
            reply = retrying(self._client.request, method, path, params=given, content=body, headers=headers)
        except httpx.HTTPError as error:
            doubt = "" if method == "GET" or isinstance(error, httpx.ConnectError) else " It may have been done."
            message = f"{self.url} did not answer: {str(error) or type(error).__name__}.{doubt}"
            raise Failure(message, Exit.UNREACHABLE) from None
        was_done_before = (method, reply.status_code) == ("DELETE", 404) and retrying.statistics["attempt_number"] > 1
        if not (reply.is_success or was_done_before):
            raise self._refusal(reply)
        return reply

    def _refusal(self, reply: httpx.Response) -> Exception:
        if not reply.headers.get("Content-Type", "").startswith("application/problem+json"):
            return self._not_moorage(reply)
        problem = reply.json()
        refusal = Refusal(problem["detail"], code=problem["code"], errors=problem["errors"])
        refusal.status = reply.status_code
        return refusal

    def _json(self, reply: httpx.Response) -> Any:
        try:
            return orjson.loads(reply.content)
        except orjson.JSONDecodeError:
            raise self._not_moorage(reply) from None

    def _not_moorage(self, reply: httpx.Response) -> Failure:
        moved = f" It points to {reply.headers['Location']}." if reply.has_redirect_location else ""
        said = f"{self.url} answered {reply.status_code} {reply.reason_phrase}, and not as Moorage's API does."
        return Failure(said + moved, Exit.UNREACHABLE)


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, _PASSING_ERRORS) and "CERTIFICATE_VERIFY_FAILED" not in str(error)


def _pause(state: tenacity.RetryCallState) -> float:
    reply = state.outcome.result() if state.outcome and not state.outcome.failed else None
    asked = reply.headers.get("Retry-After", "") if reply else ""
    seconds = int(asked) if asked.isdecimal() else FIRST_PAUSE_SECONDS * 2 ** (state.attempt_number - 1)
    return min(seconds, LONGEST_PAUSE_SECONDS)
