"""The agents of managed hosts."""

from datetime import datetime

from typing_extensions import TypedDict

from scheduler.actors import AGENT, Actor
from scheduler.agent.protocol import DISK_LIMIT, Ability, HostReport
from scheduler.digests import digest
from scheduler.errors import NotFound
from scheduler.models import Agent, Provider


class ContainerDisk(TypedDict):
    enforced: bool
    """Whether a new container can write no more than its DISK_GB."""
    reason: str | None
    """Why not."""


class AgentView(TypedDict):
    enrolled_at: datetime
    heard_at: datetime
    revoked: bool
    drivers: dict[str, str]
    """Kind of guest → driver."""
    cannot: dict[str, dict[str, str]]
    """Kind of guest → action → reason."""
    reports_foreign_guests: bool
    """Whether it lists the guests that Moorage did not make."""
    container_disk: ContainerDisk | None
    """Null if it runs no containers."""


def actor_for(credential: str) -> Actor | None:
    found = Agent.objects.filter(digest=digest(credential)).values_list("host_id", "host__name").first()
    return found and Actor(f"agent on {found[1]}"[:255], AGENT, host_id=found[0])


def find(host: Provider) -> Agent:
    agent = Agent.objects.filter(host=host).first()
    if agent is None:
        raise NotFound(f"{host.name} has no agent.", code="no_agent")
    return agent


def describe(agent: Agent) -> AgentView:
    report = HostReport.model_validate(agent.report)
    abilities = report.abilities
    return AgentView(
        enrolled_at=agent.enrolled_at,
        heard_at=agent.heard_at,
        revoked=agent.digest is None,
        drivers={kind: ability.driver for kind, ability in abilities.items()},
        cannot={kind: dict(ability.cannot.items()) for kind, ability in abilities.items()},
        reports_foreign_guests=report.reports_foreign_guests,
        container_disk=_container_disk(abilities["container"]) if "container" in abilities else None,
    )


def _container_disk(ability: Ability) -> ContainerDisk:
    if DISK_LIMIT in ability.features:
        return ContainerDisk(enforced=True, reason=None)
    return ContainerDisk(enforced=False, reason=ability.no_disk_limit or "The agent is too old to set a limit.")
