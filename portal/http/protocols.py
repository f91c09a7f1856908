"""What the OpenStack protocols share, although each has its own format for errors."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import orjson
from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse

from portal.http import outages, rates
from scheduler.errors import HttpRefusal, Invalid, Refusal, TooLarge

logger = logging.getLogger(__name__)
JSON = "application/json"


def json_body(request: HttpRequest) -> Any:
    if request.content_type != JSON:
        raise HttpRefusal(415, f"Send a body with the Content-Type {JSON}.")
    try:
        return orjson.loads(request.body)
    except RequestDataTooBig:
        raise TooLarge(f"A body may be at most {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes.") from None
    except orjson.JSONDecodeError as failure:
        raise Invalid(f"The body is not JSON: {failure}.") from None


def empty(status: int = 204) -> HttpResponse:
    response = HttpResponse(status=status)
    del response["Content-Type"]
    return response


def handler_for(
    request: HttpRequest, handlers: Mapping[str, Callable[..., HttpResponse]]
) -> Callable[..., HttpResponse]:
    if request.method not in handlers:
        allowed = ", ".join(handlers)
        raise HttpRefusal(405, f"This route takes {allowed}.", headers={"Allow": allowed})
    return handlers[str(request.method)]


def as_refusal(error: Exception, request_id: str) -> Refusal:
    if isinstance(error, rates.RateExceeded):
        return HttpRefusal(429, error.message, headers=error.headers)
    if isinstance(error, Refusal):
        return error
    if isinstance(error, outages.DATABASE_AWAY):
        return outages.refusal_for(error)
    logger.error("%s failed", request_id, exc_info=error)
    return HttpRefusal(500, "The server failed on this call. Its log has the cause, under this request id.")
