"""Microversions, as the number after `2.`."""

import re
from dataclasses import dataclass
from typing import Any, Self

from django.http import HttpRequest, HttpResponse
from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator

from portal.openstack.calls import Call, Json, reply
from scheduler.errors import HttpRefusal, Invalid

OLDEST = 1
NEWEST = 87
"""The last that tells a hypervisor's capacity. Later ones mostly add what Moorage does not have."""
HEADER, OLD_HEADER = "OpenStack-API-Version", "X-OpenStack-Nova-API-Version"


def negotiate(request: HttpRequest, headers: dict[str, str]) -> int:
    entries = (entry.split() for entry in request.headers.get(HEADER, "").split(","))
    named = [" ".join(entry[1:]) for entry in entries if entry and entry[0].lower() == "compute"]
    wanted = named[-1] if named else request.headers.get(OLD_HEADER, "").strip() or f"2.{OLDEST}"
    number = re.fullmatch(r"([1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})", f"2.{NEWEST}" if wanted == "latest" else wanted)
    if not number:
        raise Invalid(f"{wanted[:40]!r} is not a microversion. Send a number such as 2.{NEWEST}, or 'latest'.")
    if number[1] != "2" or not OLDEST <= int(number[2]) <= NEWEST:
        raise HttpRefusal(406, f"Microversion {wanted} is not served. The range is 2.{OLDEST} to 2.{NEWEST}.")
    headers |= {HEADER: f"compute {number[0]}", OLD_HEADER: number[0], "Vary": f"{HEADER}, {OLD_HEADER}"}
    headers["x-compute-request-id"] = headers["x-openstack-request-id"]
    return int(number[2])


def _described(call: Call) -> Json:
    span = {"version": f"2.{NEWEST}", "min_version": f"2.{OLDEST}", "updated": "2013-07-23T11:33:21Z"}
    return {"id": "v2.1", "status": "CURRENT", **span, "links": [{"rel": "self", "href": call.url("/")}]}


def index(call: Call) -> HttpResponse:
    return reply({"versions": [_described(call)]})


def read(call: Call) -> HttpResponse:
    media = [{"base": "application/json", "type": "application/vnd.openstack.compute+json;version=2.1"}]
    return reply({"version": _described(call) | {"media-types": media}})


@dataclass(frozen=True)
class Between:
    """Annotates a field of a body that only some microversions take."""

    since: int = OLDEST
    until: int = NEWEST


@dataclass(frozen=True)
class Unserved:
    """Annotates a field of Nova's that is refused unless it is empty."""

    why: str


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="after")
    def _in_this_version(self, info: ValidationInfo) -> Self:
        version: Any = info.context
        for name in sorted(self.model_fields_set):
            field = type(self).model_fields[name]
            for mark in field.metadata:
                if isinstance(mark, Between) and not mark.since <= version <= mark.until:
                    span = f"2.{mark.since} to 2.{mark.until}"
                    raise ValueError(
                        f"{field.alias or name} is for microversions {span}, and the call uses 2.{version}"
                    )
                if isinstance(mark, Unserved) and getattr(self, name):
                    raise ValueError(f"{field.alias or name} is not served. {mark.why}")
        return self

    def gives(self, field: str) -> bool:
        return field in self.model_fields_set
