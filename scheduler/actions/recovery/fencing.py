"""A host's fencing method is set, removed, or asked to be tested."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from scheduler import encryption, events
from scheduler.actions.accounting.ledger import Write
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Input, Name, scalar_as_text
from scheduler.models import FailoverStatus, Fencing, Provider
from scheduler.power import fence_agents, options
from scheduler.queries.recovery import failovers, fencing

_Value = Annotated[str, StringConstraints(max_length=255), BeforeValidator(scalar_as_text)]


class FencingMethod(Input):
    agent: Name
    """An installed program of the fence-agents package, such as fence_ipmilan."""
    options: Annotated[dict[Name, _Value], Field(max_length=50, repr=False)] = {}
    """A secret that is left out is kept, unless the agent or the address changes. An empty one is removed."""


@dataclass(frozen=True)
class CheckedMethod:
    agent: str
    options: dict[str, str] = field(repr=False)


def check(data: FencingMethod) -> CheckedMethod:
    """Asks the agent which options it takes, so call it before the write."""
    declared = fence_agents.declared_options(data.agent)
    given = options.checked(data.agent, data.options, declared)
    if "ip" in declared and "ip" not in given:
        raise Invalid(f"{data.agent} needs the option ip, the address of the BMC or PDU.", field="options")
    return CheckedMethod(data.agent, given)


def set_method(tx: Write, host: Provider, checked: CheckedMethod) -> Fencing:
    tx.actor.require_admin("change fencing methods")
    if host.kind != Provider.Kind.HYPERVISOR:
        raise Conflict(f"{host.name} is bare metal, which has no guests to restart.")
    old = fencing.of(host)
    method = Fencing(host=host, agent=checked.agent, serial=old.serial + 1 if old else 1, test_asked_at=tx.now)
    method.options = {name: value for name, value in checked.options.items() if name not in options.SECRET}
    given = {name: value for name, value in checked.options.items() if name in options.SECRET}
    method.secrets = _kept_secrets(old, method, given)
    method.secrets |= {name: encryption.encrypt(value) for name, value in given.items() if value}
    _require_own_switch(method)
    if old and _audited(old) == _audited(method) and _are_same_secrets(old, checked):
        return old
    method.save()
    after = _audited(method) | ({"secrets_entered": sorted(given)} if given else {})
    _announce(tx, host, _audited(old), after, "set the fencing of")
    # A mended method is tried at once.
    failovers.still_open().filter(host=host, status=FailoverStatus.UNCONFIRMED).update(due_at=tx.now)
    return method


def _kept_secrets(old: Fencing | None, new: Fencing, given: dict[str, str]) -> dict[str, str]:
    """A stored secret is sent only to where it was entered for. Otherwise an edit could read it back."""
    kept = {name: stored for name, stored in old.secrets.items() if name not in given} if old else {}
    if old and kept and _recipient(old) != _recipient(new):
        message = f"The agent or the address has changed, so give {' and '.join(sorted(kept))} again."
        raise Invalid(message, field="options")
    return kept


def _recipient(method: Fencing) -> tuple:
    return method.agent, *map(method.options.get, ("ip", "ipport", "redfish_uri", "systems_uri", "page"))


def _are_same_secrets(old: Fencing, checked: CheckedMethod) -> bool:
    try:
        stored = fencing.options_in_clear(old)
    except Conflict:
        return not checked.options.keys() & old.secrets.keys()
    return all(stored.get(name, "") == value for name, value in checked.options.items())


def _require_own_switch(method: Fencing) -> None:
    """A copied method would power off the wrong host, and confirm it while the right one runs on."""
    address = options.address(method.options)
    others = Fencing.objects.exclude(host=method.host).select_related("host")
    key = next((name for name in ("ip", "plug") if name in address), None)
    for other in others.filter(**{f"options__{key}__iexact": address[key]}) if key else ():
        if options.address(other.options) == address:
            message = f"{other.host.name} is fenced through the same address, so one of the two is wrong."
            raise Conflict(message, code="switch_taken", field="options")


def remove(tx: Write, host: Provider) -> None:
    tx.actor.require_admin("change fencing methods")
    method = fencing.find(tx.actor, host)
    _announce(tx, host, _audited(method), _audited(None), "removed the fencing of")
    method.delete()


def ask_for_test(tx: Write, host: Provider) -> Fencing:
    """A worker runs it, since that is where the fence agent would run."""
    tx.actor.require_admin("test fencing methods")
    method = fencing.find(tx.actor, host)
    if not method.test_asked_at:
        method.test_asked_at = tx.now
        method.save(update_fields=["test_asked_at"])
        _announce(tx, host, {"test": None}, {"test": "pending"}, "asked to test the fencing of")
    return method


def _audited(method: Fencing | None) -> dict[str, Any]:
    if method is None:
        return {"fence_agent": None}
    return {"fence_agent": method.agent, "options": method.options, "secrets": sorted(method.secrets)}


def _announce(tx: Write, host: Provider, before: dict[str, Any], after: dict[str, Any], verb: str) -> None:
    tx.audit("host", host, before, after, verb)
    tx.emit(events.HOST_FENCING, events.Named(id=host.id, name=host.name))
