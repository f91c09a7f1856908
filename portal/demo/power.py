"""The power of the demo's simulated hosts: the button that kills one, and the fence agent that switches it off."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal
from uuid import UUID

from django.db.models import Count

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.recovery import fencing
from scheduler.agent.simulation import BackgroundAgents
from scheduler.errors import NotFound
from scheduler.models import Provider
from scheduler.power import fence_agents

AGENT = "fence_simulated"
SWITCH_SECONDS = 2
_running: list[BackgroundAgents] = []
_killed: set[str] = set()
"""Silent, with the power still on, as after a kernel panic."""


def give_every_host_a_method(tx: Write) -> None:
    for host in Provider.objects.filter(is_host=True, kind=Provider.Kind.HYPERVISOR):
        fencing.set_method(tx, host, fencing.CheckedMethod(AGENT, {"plug": host.name}))


@contextmanager
def simulated(agents: BackgroundAgents) -> Iterator[None]:
    _running[:], fence_agents.simulated[AGENT] = [agents], _fence
    try:
        yield
    finally:
        _running.clear()
        del fence_agents.simulated[AGENT]


def of(name: str) -> Literal["on", "killed", "off"] | None:
    """None outside the demo, and for a host that was added to it."""
    if not _running or name not in _running[0].names:
        return None
    return "killed" if name in _killed else "on" if _running[0].is_on(name) else "off"


def _fence(action: fence_agents.Action, options: Mapping[str, str]) -> fence_agents.Power:
    if not of(name := options.get("plug", "")):
        raise fence_agents.Failed("The option plug must name one of the demo's simulated hosts.")
    if action == "off":
        time.sleep(SWITCH_SECONDS)
        _running[0].switch(name, on=False)
        _killed.discard(name)
    return "off" if of(name) == "off" else "on"


def require_simulated(host: Provider) -> str:
    if power := of(host.name):
        return power
    raise NotFound(f"{host.name} is not one of the demo's simulated hosts.")


def switch(tx: Write, host: Provider, *, on: bool) -> None:
    tx.actor.require_admin("kill a simulated host")
    before = require_simulated(host)
    if (before == "on") != on:
        _running[0].switch(host.name, on=on)
        (_killed.discard if on else _killed.add)(host.name)
        tx.audit("host", host, {"simulated_power": before}, {"simulated_power": of(host.name)})


def host_worth_killing() -> UUID | None:
    """One with a disk in a pool if there is one, and then the most `ha` guests."""
    if not _running:
        return None
    hosts = Provider.objects.filter(state=Provider.State.UP, fencing__agent=AGENT, requests__ha=True)
    ranked = hosts.annotate(pooled=Count("requests__root_pool"), guests=Count("requests"))
    found = ranked.order_by("-pooled", "-guests", "name").values_list("id", "name")
    return next((id for id, name in found if of(name) == "on"), None)
