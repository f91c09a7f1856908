"""What a Placement service holds. The command that reads one needs these without the database."""

from dataclasses import dataclass
from uuid import UUID

from scheduler.engine import records
from scheduler.engine.records import Allocation

Usage = dict[tuple[str, str], int]
"""(provider id, resource class) → amount."""


@dataclass(frozen=True)
class ConsumerUpdate:
    """All that a consumer is to hold from now on. An empty allocation removes it."""

    id: UUID
    allocation: Allocation
    project: str
    user: str
    type: str | None = None
    """None keeps the type that it has."""
    checks_generation: bool = False
    generation: int | None = None
    """The one that the caller last saw, or None for a consumer that should be new."""

    @property
    def may_be_first(self) -> bool:
        return bool(self.allocation) and self.generation is None


@dataclass(frozen=True)
class Contents:
    classes: list[str]
    traits: list[str]
    providers: list[records.Provider]
    """Parents before their children."""
    generations: dict[str, int]
    consumers: list[ConsumerUpdate]
