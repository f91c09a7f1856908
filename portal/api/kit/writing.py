"""What every REST write shares: dry runs, idempotency keys and ETags, all inside the ledger's transaction."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import orjson
from django.utils.http import parse_etags
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit.wire import encode
from portal.http import writes
from scheduler.actions.accounting import idempotency, searches
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.errors import Invalid, Stale

WRITE_PARAMETERS = frozenset(["dry_run", "project", "force", "delete_disks", "prune", "complete", "encoding", "seal"])


@dataclass
class Reply:
    body: Any = None
    status: int = 200
    secrets: dict[str, Any] = field(default_factory=dict)
    """Fields added to the body that must not be stored."""
    replayed: bool = False
    later: Callable[[], Any] | None = None
    """For a body that is long to make: it is made once the lock is free, unless it must be stored with the write."""

    def complete(self) -> None:
        if self.later:
            self.body, self.later = self.later(), None


def actor_of(request: Request) -> Actor:
    assert isinstance(request.auth, Actor)
    return request.auth


def flag(request: Request, name: str) -> bool:
    text = request.query_params.get(name, "false").lower()
    if text not in ("true", "false", "1", "0"):
        raise Invalid(f"{name} must be true or false.", field=name)
    return text in ("true", "1")


def etag(body: Any) -> str:
    # A place in the queue and a host's load change by themselves, and are nothing that an edit could overwrite.
    stable = body | dict.fromkeys(body.keys() & {"queue", "load"}) if isinstance(body, dict) else body
    canonical = orjson.dumps(stable, option=orjson.OPT_UTC_Z | orjson.OPT_SORT_KEYS)
    return f'"{hashlib.blake2b(canonical, digest_size=12).hexdigest()}"'


def require_match(request: Request, current: Callable[[], Any]) -> None:
    if wanted := request.headers.get("If-Match"):
        # A proxy that compresses makes the tag weak.
        tags = {tag.removeprefix("W/") for tag in parse_etags(wanted)}
        if not tags & {"*", etag(current())}:
            raise Stale("The object has changed since it was read. Read it again.")


def respond(body: Any, status: int = 200) -> Response:
    is_object = isinstance(body, dict) and "id" in body
    return Response(body, status, headers={"ETag": etag(body)} if is_object else None)


def require_known_parameters(request: Request) -> None:
    # Ignoring a misspelt dry_run would do the real thing.
    for name in request.query_params.keys() - WRITE_PARAMETERS:
        raise Invalid(f"A write has no parameter '{name}'. For a dry run, send dry_run=true.", field=name)


def write(request: Request, perform: Callable[[Write], Reply], *, body: bytes | None = None) -> Response:
    """`body` stands in for the parsed JSON when the route takes something else."""
    actor, dry_run = actor_of(request), flag(request, "dry_run")
    actor.require_writable()
    require_known_parameters(request)
    key = request.headers.get("Idempotency-Key") if request.method == "POST" and not dry_run else None
    call = None
    if key:
        content = orjson.dumps(request.data, option=orjson.OPT_SORT_KEYS) if body is None else body
        call = idempotency.Call.of(actor, key, request.get_full_path().encode() + b"\n" + content)

    def once(tx: Write) -> Reply:
        if call and (earlier := idempotency.earlier_reply(call)):
            return Reply(orjson.loads(earlier.body), earlier.status, replayed=True)
        reply = perform(tx)
        if call or dry_run:
            reply.complete()
        if call:
            stored = reply.body | dict.fromkeys(reply.secrets) if reply.secrets else reply.body
            idempotency.remember(tx, call, reply.status, encode(stored).decode())
        return reply

    reply = searches.retrying(lambda: writes.for_call(request._request, actor, once, dry_run=dry_run))
    reply.complete()
    response = respond(reply.body, reply.status)
    if reply.replayed:
        response["Idempotent-Replay"] = "true"
    if reply.secrets:
        response.data = reply.body | (dict.fromkeys(reply.secrets) if dry_run else reply.secrets)
        response["Cache-Control"] = "no-store"
    if dry_run:
        response["Dry-Run"] = "true"
    return response
