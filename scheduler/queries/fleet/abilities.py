"""What a host can do to its guests, so that the rest is refused before anything is promised."""

from scheduler.agent.protocol import Ability
from scheduler.models import Agent, Provider, Request


def ability(host: Provider, kind: str) -> Ability | None:
    """None for a host with no agent, or with no driver for this kind."""
    report = Agent.objects.filter(host=host).values_list("report", flat=True).first() or {}
    found = report.get("abilities", {}).get(kind)
    return Ability.model_validate(found) if found else None


def why_not(host: Provider, kind: str, action: str) -> str | None:
    """A sentence that names no host, or None if it can. A host with no agent leaves everything to its automation."""
    if host.state == Provider.State.UNMANAGED:
        return None
    if host.state == Provider.State.DOWN:
        return "The host is down."
    found = ability(host, kind)
    if found is None:
        return f"The host's agent has no driver for the kind {kind}."
    if action in found.actions:
        return None
    reasons: dict[str, str] = dict(found.cannot.items())
    return reasons.get(action, f"The {found.driver} driver cannot {action.replace('_', ' a ')}.")


def is_inherited(request: Request) -> bool:
    """Whether something else started its guest, before the host had an agent. The agent leaves such guests alone."""
    inherited = Agent.objects.filter(host_id=request.host_id).values_list("inherited", flat=True).first()
    return (inherited or {}).get(str(request.id)) == request.attempt
