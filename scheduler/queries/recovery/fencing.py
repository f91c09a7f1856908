"""Hosts' fencing methods. Only `options_in_clear` gives a secret, and only to be handed to the fence agent."""

from datetime import datetime

from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler import encryption
from scheduler.actors import Actor
from scheduler.errors import NotFound
from scheduler.models import Fencing, Provider


class FencingView(TypedDict):
    host: str
    agent: str
    options: dict[str, str]
    """Without the secret ones."""
    secrets: list[str]
    """The names of the secret options that are set."""
    test: str
    """pending, passed or failed."""
    tested_at: datetime | None
    test_error: str | None
    power: str | None
    """What the latest test found: on or off."""


def of(host: Provider) -> Fencing | None:
    return Fencing.objects.select_related("host").filter(host=host).first()


def find(actor: Actor, host: Provider) -> Fencing:
    actor.require_fleet_view()
    if method := of(host):
        return method
    raise NotFound(f"{host.name} has no fencing method.")


def failing() -> QuerySet[Fencing]:
    return Fencing.objects.exclude(test_error=None)


def options_in_clear(method: Fencing) -> dict[str, str]:
    return method.options | {name: encryption.decrypt(stored) for name, stored in method.secrets.items()}


def describe(method: Fencing) -> FencingView:
    return FencingView(
        host=method.host.name,
        agent=method.agent,
        options=method.options,
        secrets=sorted(method.secrets),
        test="pending" if method.test_asked_at else "failed" if method.test_error else "passed",
        tested_at=method.tested_at,
        test_error=method.test_error,
        power=method.power,
    )
