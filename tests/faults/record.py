"""What the clients were told, and when. The judge trusts this and not the server."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field

HOST_CPUS = 12
HOSTS = 6
PROJECTS = ("north", "south")
QUOTA_CPUS = 40


@dataclass
class Span:
    """A time in which the CPUs were surely held: from the reply that said so until the call that let go was sent."""

    place: str
    """A host, or for quota a project."""
    cpus: int
    start: float = field(default_factory=time.monotonic)
    end: float = math.inf


@dataclass
class Guest:
    id: str
    name: str
    cpus: int
    charge: Span | None = None
    """None for a consumer of the Placement API."""
    hold: Span | None = None
    """None until the client has seen it placed."""
    running: bool = False
    deleted: bool = False


@dataclass
class Record:
    guests: list[Guest] = field(default_factory=list)
    holds: list[Span] = field(default_factory=list)
    acknowledged: list[str] = field(default_factory=list)
    """The kind of each write that succeeded."""
    retried: list[str] = field(default_factory=list)
    """The cause of each call that had to be sent again."""
    settled: list[str] = field(default_factory=list)
    """The kind of each step that an admin took in a review."""
    readers: dict[str, list[dict]] = field(default_factory=dict)
    surprises: list[str] = field(default_factory=list)
    """Replies that no fault excuses."""

    def hold(self, host, cpus):
        self.holds.append(span := Span(host, cpus))
        return span

    def counts(self):
        return Counter(self.acknowledged)
