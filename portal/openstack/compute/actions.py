from collections.abc import Collection
from typing import Any

from portal.http.protocols import json_body
from portal.openstack.calls import Call
from scheduler.errors import Invalid


def named_action(call: Call, known: Collection[str]) -> tuple[str, Any]:
    """The body of a POST to `action` has one key, which names what to do."""
    body = json_body(call.request)
    if not isinstance(body, dict) or len(body) != 1:
        raise Invalid("The body must be an object with one key, which names the action.")
    [(name, given)] = body.items()
    if name not in known:
        raise Invalid(f"There is no action '{name[:80]}'.")
    return name, given
