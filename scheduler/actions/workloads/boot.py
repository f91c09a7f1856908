"""What a guest starts with: keys and user data for a VM, a command and environment for a container."""

from typing import Annotated, Any

import orjson
from django.utils.crypto import salted_hmac
from pydantic import Field

from scheduler.actions.workloads.public_keys import PublicKey
from scheduler.agent.protocol import Container, check_container
from scheduler.errors import Invalid
from scheduler.inputs import MAX_KEYS, Input, LongText, Name, empty
from scheduler.models import Request

MAX_CONTAINER_BYTES = 100_000
_FIELDS_BY_KIND = {
    Request.Kind.VM: ("ssh_keys", "user_data"),
    Request.Kind.BAREMETAL: ("ssh_keys", "user_data"),
    Request.Kind.CONTAINER: ("command", "environment"),
}


class CloudInitInput(Input):
    ssh_keys: Annotated[list[PublicKey], Field(max_length=50)] = empty(list)
    user_data: LongText = ""
    """Given to cloud-init as it is."""


class BootInput(CloudInitInput):
    command: Annotated[list[LongText], Field(max_length=MAX_KEYS)] = empty(list)
    """A container's program and arguments; the image's own when empty."""
    environment: Annotated[dict[Name, LongText], Field(max_length=MAX_KEYS)] = empty(dict)


_FIELDS = tuple(BootInput.model_fields)


def apply(request: Request, data: BootInput, image: str | None) -> None:
    """`image` is the reference that a container runs."""
    boot = request.boot | {field: getattr(data, field) for field in _FIELDS if data.gives(field)}
    boot = {field: value for field, value in boot.items() if value and field != "image"}
    for field in boot.keys() - set(_FIELDS_BY_KIND[Request.Kind(request.kind)]):
        raise Invalid(f"A request of kind {request.kind} takes no {field}.", field=field)
    if request.kind == Request.Kind.CONTAINER:
        _check_container(boot, image)
        boot |= {"image": image} if image else {}
    request.boot = boot


def _check_container(boot: dict[str, Any], image: str | None) -> None:
    if len(orjson.dumps(boot)) > MAX_CONTAINER_BYTES:
        raise Invalid(f"command and environment may hold {MAX_CONTAINER_BYTES:,} bytes in all.", field="environment")
    for field, value in (boot | {"image": image} if image else boot).items():
        try:
            check_container(Container(**{"image": "any", field: value}))
        except ValueError as error:
            raise Invalid(str(error), field=field) from None


def audited(request: Request) -> dict[str, Any]:
    """User data and environments may hold secrets, so the log shows only that they changed."""
    shown = {field: request.boot.get(field) for field in _FIELDS}
    for field in ("user_data", "environment"):
        if shown[field]:
            shown[field] = "hidden, " + salted_hmac("boot", orjson.dumps(shown[field])).hexdigest()[:12]
    return shown
