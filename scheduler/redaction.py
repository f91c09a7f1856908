"""What a tenant may not see: the names of hosts, and figures of the fleet.

A view is built whole, and its type marks what is private. `@redacted` on the function that hands it out cuts it down
for the caller, so pages, REST, sockets and exports all get the same.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from scheduler.actors import Actor
from scheduler.engine.explanation import Explanation, for_tenant

T = TypeVar("T")
P = ParamSpec("P")

_PRIVATE = object()

Private = Annotated[T | None, _PRIVATE]
"""Null for tenants, unless the value comes from `reason` and so has a wording for them."""


class _TwoWordings(str):
    for_tenants: str | None


def reason(in_full: str | None, for_tenants: str | None) -> str | None:
    if in_full is None:
        return None
    text = _TwoWordings(in_full)
    text.for_tenants = for_tenants
    return text


def with_reason(explanation: Explanation, for_tenants: str | None) -> Explanation:
    worded = explanation.copy()
    worded["reason"] = reason(explanation["reason"], for_tenants)
    return worded


def redacted(function: Callable[Concatenate[Actor, P], T]) -> Callable[Concatenate[Actor, P], T]:
    """For a function that takes the actor first. Its return annotation tells what to hide."""
    returns = get_type_hints(function, include_extras=True)["return"]
    assert _has_private_parts(returns), f"{function.__name__} returns nothing that is private"

    @wraps(function)
    def for_actor(actor: Actor, /, *args: P.args, **kwargs: P.kwargs) -> T:
        whole = function(actor, *args, **kwargs)
        return whole if actor.sees_fleet else _cut(returns, whole, actor.sees_hosts)

    return for_actor


def tenant_overlay(view_type: Any, view: Any) -> dict[str, Any] | None:
    """The fields that read differently for a tenant, for a record that is stored before its readers are known."""
    return {name: _cut(hint, view[name], False) for name, hint in _private_fields(view_type).items()} or None


def _cut(hint: Any, value: Any, sees_hosts: bool) -> Any:
    """An agent sees the hosts of its own guests, but no more of an explanation than a tenant does."""
    if value is None:
        return None
    if hint is Explanation:
        return for_tenant(value, _tenant_wording(value["reason"]))
    if get_origin(hint) is list:
        return [_cut(get_args(hint)[0], item, sees_hosts) for item in value]
    if is_typeddict(hint):
        return value | {name: _cut(inner, value[name], sees_hosts) for name, inner in _private_fields(hint).items()}
    if not _is_marked(hint):
        return _cut(next(filter(_has_private_parts, get_args(hint))), value, sees_hosts)
    return value if sees_hosts else _tenant_wording(value)


def _tenant_wording(value: object) -> str | None:
    return value.for_tenants if isinstance(value, _TwoWordings) else None


def _is_marked(hint: Any) -> bool:
    return get_origin(hint) is Annotated and _PRIVATE in hint.__metadata__


def _has_private_parts(hint: Any) -> bool:
    if hint is Explanation or _is_marked(hint):
        return True
    return bool(_private_fields(hint)) if is_typeddict(hint) else any(map(_has_private_parts, get_args(hint)))


@cache
def _private_fields(view_type: Any) -> dict[str, Any]:
    hints = get_type_hints(view_type, include_extras=True)
    return {name: hint for name, hint in hints.items() if _has_private_parts(hint)}
