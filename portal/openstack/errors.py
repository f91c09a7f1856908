"""Our refusals in each API's own format."""

from http import HTTPStatus

import orjson
from django.http import HttpResponse

from scheduler.errors import HttpRefusal, Refusal

SERVICES = ("compute", "identity", "image", "network")
_FAULTS = {
    400: "badRequest",
    403: "forbidden",
    404: "itemNotFound",
    405: "badMethod",
    409: "conflictingRequest",
    413: "overLimit",
    415: "badMediaType",
    429: "overLimit",
    501: "notImplemented",
    503: "serviceUnavailable",
}
# Where Nova's status differs from that of our own API.
_STATUSES = {"quota_exceeded": 403, "too_many": 403, "no_host_fits": 400, "same_size": 400, "image_unsuited": 400}


def reply_for(service: str, refusal: Refusal) -> HttpResponse:
    status, message = _STATUSES.get(refusal.code, refusal.status), refusal.message
    title = HTTPStatus(status).phrase
    body: dict[str, object] = {"error": {"code": status, "title": title, "message": message}}
    if service == "compute" and status != 401:
        body = {_FAULTS.get(status, "computeFault"): {"code": status, "message": message}}
    elif service == "network":
        body = {"NeutronError": {"type": title.replace(" ", ""), "message": message, "detail": ""}}
    headers = refusal.headers if isinstance(refusal, HttpRefusal) else {}
    return HttpResponse(orjson.dumps(body), "application/json", status, headers=headers)
