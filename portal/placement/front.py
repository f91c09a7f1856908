"""The one Django view behind /placement/: version, caller, route, and errors in Placement's format."""

import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import orjson
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django.views.decorators.csrf import csrf_exempt

from portal.accounts import identity, keystone
from portal.http import rates
from portal.http.protocols import JSON, as_refusal, handler_for
from portal.operations import logs
from portal.placement.calls import Call, find_provider
from portal.placement.errors import CODES, DEFAULT_CODE
from portal.placement.routes import ROUTES
from portal.placement.versions import NEWEST, OLDEST, Version, negotiate
from scheduler.actors import ADMIN, SERVICE, Actor
from scheduler.errors import Forbidden, HttpRefusal, Invalid, NotFound, Refusal
from scheduler.queries.accounting import snapshots

VERSION_HEADER = "openstack-api-version"
_PATTERNS = {route: re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", route)) for route in ROUTES}
_NOBODY = Actor("", "")


@csrf_exempt
def serve(request: HttpRequest, path: str = "") -> HttpResponse:
    request_id, version = logs.request_id.get() or logs.new_request_id(), None
    try:
        version = version_of(request)
        response = _answer(request, path, version)
    except Exception as error:
        response = _error_reply(request, as_refusal(error, request_id), version or OLDEST, request_id)
    return labelled(response, version, request_id)


def version_of(request: HttpRequest) -> Version:
    return negotiate(request.META.get("HTTP_OPENSTACK_API_VERSION", ""))


def labelled(response: HttpResponse, version: Version | None, request_id: str) -> HttpResponse:
    response["x-openstack-request-id"] = request_id
    if version:
        response[VERSION_HEADER], response["Vary"] = f"placement {version}", VERSION_HEADER
    return response


def _answer(request: HttpRequest, path: str, version: Version) -> HttpResponse:
    base = request.path.removesuffix(path).rstrip("/")
    if not path:
        return handler_for(request, {"GET": _versions})(Call(request, _NOBODY, version, base))
    if path == "allocation_candidates":
        with snapshots.beside_next_query() as current:
            return _route(Call(request, caller_of(request.META), version, base, current), path)
    return _route(Call(request, caller_of(request.META), version, base), path)


def _route(call: Call, path: str) -> HttpResponse:
    request, version = call.request, call.version
    if not request.content_type and request.META.get("CONTENT_LENGTH", "").strip("0"):
        raise Invalid("A call with a body needs a Content-Type.")
    for route, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(path):
            handler = handler_for(
                request, {m: h for m, h in ROUTES[route].items() if version.knows(f"route {m} {route}")}
            )
            if not version.knows(f"route {route}"):
                raise NotFound(version.too_old_for(f"route {route}", "This route"))
            if request.method != "GET":
                call.actor.require_writable()
            elif not _accepts_json(request):
                raise HttpRefusal(406, f"Replies are {JSON}, which the Accept header does not allow.")
            try:
                return handler(call, **match.groupdict())
            except Invalid:
                # Bodies are checked before the lock is taken, but a missing provider is the error to report.
                if "provider" in pattern.groupindex:
                    find_provider(match["provider"])
                raise
    raise NotFound("There is no such route.")


def _versions(call: Call) -> HttpResponse:
    span = {"id": f"v{OLDEST}", "min_version": str(OLDEST), "max_version": str(NEWEST)}
    return call.reply({"versions": [{**span, "status": "CURRENT", "links": [{"rel": "self", "href": ""}]}]})


def caller_of(environ: Mapping[str, Any]) -> Actor:
    """Only a token counts, never a session cookie, which is why no CSRF check is needed."""
    secret = environ.get("HTTP_X_AUTH_TOKEN")
    if not secret or not (actor := identity.of_token(secret) or keystone.actor_of(secret)):
        raise HttpRefusal(
            401, "Send a valid token in X-Auth-Token.", headers={"WWW-Authenticate": keystone.challenge()}
        )
    rates.count_call(actor)
    if actor.role not in (ADMIN, SERVICE):
        raise Forbidden("Only a token with the admin or service role may use the Placement API.")
    return actor


def _accepts_json(request: HttpRequest) -> bool:
    return request.META.get("HTTP_ACCEPT", "") in ("", "*/*", JSON) or request.accepts(JSON)


def _error_reply(request: HttpRequest, refusal: Refusal, version: Version, request_id: str) -> HttpResponse:
    status, title = refusal.status, HTTPStatus(refusal.status).phrase
    headers, fields = (refusal.headers, refusal.fields) if isinstance(refusal, HttpRefusal) else ({}, {})
    if not _accepts_json(request) and request.accepts("text/html"):
        page = format_html("<!doctype html><title>{0} {1}</title><h1>{1}</h1><p>{2}", status, title, refusal.message)
        return HttpResponse(page, status=status, headers=headers)
    code = CODES.get(refusal.code, DEFAULT_CODE)
    error = {"status": status, "title": title, "detail": refusal.message, "code": code, "request_id": request_id}
    body = {"errors": [version.shown("error", {**error, **fields})]}
    return HttpResponse(orjson.dumps(body), JSON, status, headers=headers)
