"""Every error as an RFC 9457 problem document."""

from http import HTTPStatus
from typing import Any

from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import APIException
from typing_extensions import TypedDict

from portal.api.kit.wire import encode
from portal.http import outages
from portal.http.rates import RateExceeded
from scheduler.errors import Refusal


class Problem(TypedDict):
    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: dict[str, list[str]]


def respond(
    status: int, code: str, detail: str, errors: dict[str, list[str]] | None = None, extra: dict | None = None
) -> HttpResponse:
    title = HTTPStatus(status).phrase
    body = Problem(type="about:blank", title=title, status=status, code=code, detail=detail, errors=errors or {})
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": outages.RETRY_AFTER}}.get(status)
    return HttpResponse(encode({**body, **(extra or {})}), "application/problem+json", status, headers=headers)


def handle(error: Exception, context: Any) -> HttpResponse | None:
    if isinstance(error, outages.DATABASE_AWAY):
        error = outages.refusal_for(error)
    if isinstance(error, Refusal):
        response = respond(error.status, error.code, error.message, error.errors, error.extra)
        if isinstance(error, RateExceeded):
            response["Retry-After"] = error.headers["Retry-After"]
        return response
    if isinstance(error, APIException):
        return respond(error.status_code, error.default_code, str(error.detail))
    if isinstance(error, RequestDataTooBig):
        return respond(413, "too_large", "The body is too large.")
    if isinstance(error, SuspiciousOperation):
        return respond(400, "invalid", str(error))
    return None


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    hint = "" if request.path.endswith("/") else " Routes end in a slash."
    return respond(404, "not_found", f"There is no such route.{hint}")
