"""The agents of managed hosts."""

from datetime import datetime

from typing_extensions import TypedDict

from scheduler.actors import AGENT, Actor
from scheduler.agent.protocol import HostReport
from scheduler.digests import digest
from scheduler.errors import NotFound
from scheduler.models import Agent, Provider


class AgentView(TypedDict):
    enrolled_at: datetime
    heard_at: datetime
    revoked: bool
    drivers: dict[str, str]
    """Kind of guest → driver."""
    cannot: dict[str, dict[str, str]]
    """Kind of guest → action → reason."""


def actor_for(credential: str) -> Actor | None:
    found = Agent.objects.filter(digest=digest(credential)).values_list("host_id", "host__name").first()
    return found and Actor(f"agent on {found[1]}"[:255], AGENT, host_id=found[0])


def find(host: Provider) -> Agent:
    agent = Agent.objects.filter(host=host).first()
    if agent is None:
        raise NotFound(f"{host.name} has no agent.", code="no_agent")
    return agent


def describe(agent: Agent) -> AgentView:
    abilities = HostReport.model_validate(agent.report).abilities
    return AgentView(
        enrolled_at=agent.enrolled_at,
        heard_at=agent.heard_at,
        revoked=agent.digest is None,
        drivers={kind: ability.driver for kind, ability in abilities.items()},
        cannot={kind: dict(ability.cannot.items()) for kind, ability in abilities.items()},
    )
