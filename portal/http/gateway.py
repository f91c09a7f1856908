"""Every HTTP call's way to Django: an id, limits, a turn on a thread, and a line in the log.

Bodies are read and replies sent on the event loop, so a slow client holds no thread.
"""

import asyncio
import contextvars
import io
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, nullcontext
from functools import partial
from http import HTTPStatus
from string import punctuation
from typing import Any
from urllib.parse import quote_from_bytes

from a2wsgi.wsgi import build_environ
from django.http import HttpResponse

from portal.api.kit import problems
from portal.api.kit.wire import encode
from portal.http import callers, outages, pacing
from portal.http.batches import Batches
from portal.http.fair_queue import FairQueue, TooManyCalls
from portal.http.replies import REQUEST_ID, Environ, Reply
from portal.openstack import errors as openstack_errors
from portal.operations import logs
from portal.placement import handler, new_claims
from scheduler.errors import Refusal, TooLarge, Unavailable
from scheduler.files import limits

access_log = logging.getLogger("portal.access")

# The largest import file, in a form. Other routes have lower limits of their own.
MAX_BODY_BYTES = limits.MAX_BYTES + 2**20
MAX_BUFFERED_BYTES = 256 * 2**20
MAX_BUFFERED_BYTES_PER_CALLER = MAX_BUFFERED_BYTES // 2
SMALL_BODY_BYTES = 2**16
LARGE_REPLY_BYTES = 2**19
BODY_SILENCE_SECONDS = 30.0
_GIVEN_ID = re.compile(rb"[\w.-]{8,64}")

Scope = dict[str, Any]
Headers = dict[bytes, bytes]
Receive = Callable[[], Awaitable[dict[str, Any]]]


class SlowBody(Refusal):
    status = 408
    code = "timeout"


class Gateway:
    def __init__(self, django: Callable[..., Any], threads: int) -> None:
        self._django, self._queue = django, FairQueue(threads)
        # Writes that wait for the ledger's lock must not take every thread from the reads.
        self._writes = FairQueue(threads, spare=threads // 5)
        self._threads = ThreadPoolExecutor(threads, "http")
        # Probes have threads of their own, so that they are answered when the others are all busy.
        self._probes = {path: ThreadPoolExecutor(1, "probe") for path in ("/healthz", "/readyz")}
        self._owners = callers.Owners()
        self._pacer, self._claims = pacing.Pacer(), Batches()
        self._buffered = 0
        self._buffered_for: dict[Hashable, int] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Callable[[Any], Awaitable[None]]) -> None:
        began, headers = time.perf_counter(), dict(scope["headers"])
        given = headers.get(b"x-request-id", b"")
        request_id = given.decode() if _GIVEN_ID.fullmatch(given) else logs.new_request_id()
        logs.request_id.set(request_id)
        try:
            reply = await self._answer(scope, headers, receive)
        except Refusal as refusal:
            reply = _refused(scope, refusal, request_id)
            reply.headers += getattr(refusal, "headers", {}).items()
        except asyncio.CancelledError:
            # The time for a graceful stop has run out. Uvicorn would answer 500 and log a stack.
            reply = _refused(scope, Unavailable("The server is stopping. Try again shortly."), request_id)
        except ConnectionAbortedError:
            return
        reply.headers.append(("X-Request-ID", request_id))
        if reply.status in (429, 503) and all(name.lower() != "retry-after" for name, _ in reply.headers):
            reply.headers.append(("Retry-After", outages.RETRY_AFTER))
        encoded = [(name.lower().encode("latin-1"), value.strip().encode("latin-1")) for name, value in reply.headers]
        await send({"type": "http.response.start", "status": reply.status, "headers": encoded})
        await send({"type": "http.response.body", "body": reply.body})
        if access_log.isEnabledFor(logging.INFO) and scope["path"] not in self._probes:
            _log(scope, reply, time.perf_counter() - began)

    async def _answer(self, scope: Scope, headers: Headers, receive: Receive) -> Reply:
        if probe := self._probes.get(scope["path"]):
            # A load balancer asks by address, which is not one of the allowed names.
            return await self._on(probe, _environ(scope | {"headers": [(b"host", b"localhost")]}), pacing.Cost())
        environ = _environ(scope)
        credentials, address = callers.Credentials.of(environ), environ.get("REMOTE_ADDR")
        owner = await self._owners.of(credentials, address)
        caller = owner or ("address", address)
        writes = scope["method"] not in ("GET", "HEAD")
        # The pause comes before the body is read, so that a call which waits holds no memory.
        async with (
            self._pacer.turn(caller, writes=writes) as cost,
            self._body(caller, environ, headers, receive),
        ):
            if owner and (token := new_claims.token_of(environ)):
                environ[REQUEST_ID] = logs.request_id.get()
                if granted := await self._claims.offer((owner, token), environ, partial(self._grant, owner)):
                    return granted
            async with self._writes.take(caller) if writes else nullcontext(), self._queue.take(caller):
                reply = await self._on(self._threads, environ, cost)
        if reply.status == 401:
            # Whoever still holds a revoked token must not use up its user's share.
            self._owners.forget(credentials)
        return reply

    async def _grant(self, caller: Hashable, claims: list[Environ]) -> list[Reply | None]:
        async with self._writes.take(caller), self._queue.take(caller):
            return await asyncio.get_running_loop().run_in_executor(self._threads, new_claims.grant, claims)

    @asynccontextmanager
    async def _body(
        self, caller: Hashable, environ: Environ, headers: Headers, receive: Receive
    ) -> AsyncIterator[None]:
        body, size = environ["wsgi.input"], 0
        try:
            try:
                if b"content-length" in headers or b"transfer-encoding" in headers:
                    await self._read(caller, body, int(headers.get(b"content-length", 0)), receive)
            finally:
                size = body.tell()
            if size:
                # Django takes a chunked body, which has no Content-Length, to be empty.
                environ["CONTENT_LENGTH"] = str(size)
            body.seek(0)
            yield
        finally:
            self._count(caller, -size)

    def _count(self, caller: Hashable, size: int) -> None:
        self._buffered += size
        if held := self._buffered_for.pop(caller, 0) + size:
            self._buffered_for[caller] = held

    async def _read(self, caller: Hashable, body: io.BytesIO, announced: int, receive: Receive) -> None:
        more = True
        while True:
            size = max(announced, body.tell())
            if size > MAX_BODY_BYTES:
                raise TooLarge(f"The body is larger than {limits.MAX_BYTES // 2**20} MB.")
            if size > SMALL_BODY_BYTES and self._buffered > MAX_BUFFERED_BYTES:
                raise Unavailable("The server holds too many uploads. Try again shortly.", code="overloaded")
            if size > SMALL_BODY_BYTES and self._buffered_for.get(caller, 0) > MAX_BUFFERED_BYTES_PER_CALLER:
                raise TooManyCalls("Too many of your uploads are under way. Send fewer at once.")
            if not more:
                return
            try:
                async with asyncio.timeout(BODY_SILENCE_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise SlowBody(f"No more of the body came for {BODY_SILENCE_SECONDS:.0f} seconds.") from None
            if message["type"] == "http.disconnect":
                raise ConnectionAbortedError
            self._count(caller, body.write(message.get("body", b"")))
            more = message.get("more_body", False)

    async def _on(self, threads: ThreadPoolExecutor, environ: Environ, cost: pacing.Cost) -> Reply:
        in_context = contextvars.copy_context().run
        return await asyncio.get_running_loop().run_in_executor(threads, in_context, self._call_django, environ, cost)

    def _call_django(self, environ: Environ, cost: pacing.Cost) -> Reply:
        if environ["PATH_INFO"].startswith(handler.PREFIX):
            with pacing.metered(cost):
                return handler.answer(environ)
        reply = Reply(0, [], b"")

        def start_response(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> None:
            reply.status, reply.headers = int(status[:3]), list(headers)

        with pacing.metered(cost), closing(self._django(environ, start_response)) as chunks:
            reply.body = b"".join(chunks)
        if len(reply.body) > LARGE_REPLY_BYTES and isinstance(chunks, HttpResponse):
            vars(chunks).clear()  # It and its view refer to each other, so its body and its data would linger.
        return reply


def _environ(scope: Any) -> Environ:
    query = quote_from_bytes(scope["query_string"], punctuation).encode()
    body: Any = io.BytesIO()
    return dict(build_environ(scope | {"query_string": query}, body))


def _address(scope: Scope) -> str | None:
    return scope["client"][0] if scope.get("client") else None


def _refused(scope: Scope, refusal: Refusal, request_id: str) -> Reply:
    if scope["path"].startswith(handler.PREFIX):
        error = {"status": refusal.status, "title": HTTPStatus(refusal.status).phrase, "detail": refusal.message}
        body = encode({"errors": [error | {"code": f"moorage.{refusal.code}", "request_id": request_id}]})
        return Reply(refusal.status, [("Content-Type", "application/json")], body)
    if (service := scope["path"].strip("/").partition("/")[0]) in openstack_errors.SERVICES:
        response = openstack_errors.reply_for(service, refusal)
    else:
        response = problems.respond(refusal.status, refusal.code, refusal.message)
    return Reply(refusal.status, list(response.items()), response.content)


def _log(scope: Scope, reply: Reply, seconds: float) -> None:
    # The query is left out, since it can hold a sign-on code.
    fields = {"method": scope["method"], "path": scope["path"][:1000], "status": reply.status}
    fields |= {"ms": round(seconds * 1000, 1), "bytes": len(reply.body), "client": _address(scope)}
    access_log.info("%(method)s %(path)s %(status)s %(ms)s ms", fields, extra={"fields": fields})
