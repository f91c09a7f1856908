"""The order of the queue. `rank` is all of it, and a rank says why it is where it is."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from math import inf
from typing import Generic, NamedTuple, TypeVar

from scheduler.engine.queue.fair_share import Shares
from scheduler.engine.records import SECOND, Moment

OVERDUE_AFTER = 48 * 3600 * SECOND
SHORT_FIRST_FOR = 4
"""A request gives way to shorter ones for this many times the wait that earns a hold."""

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Policy:
    """The defaults are those of the settings."""

    hold_after: Moment | None = 12 * 3600 * SECOND
    """None turns holds off."""
    grace: Moment = 120 * SECOND
    linger: Moment = 300 * SECOND
    """How long after its end a claim is still expected to go."""


@dataclass(frozen=True, slots=True)
class Entry:
    sequence: int
    project: str
    since: Moment
    priority: int = 0
    runtime: Moment | None = None
    held_since: Moment | None = None


class Tier(IntEnum):
    AGED = 0
    WITHIN_SHARE = 1
    OVER_SHARE = 2


class Rank(NamedTuple):
    """The lowest goes first."""

    minus_priority: float
    """Minus infinity for a request that would otherwise starve."""
    tier: Tier
    time: float
    """For an aged request a moment, and otherwise its longest run."""
    use: float
    sequence: int

    @property
    def is_starved(self) -> bool:
        return self.minus_priority == -inf


def overdue_if_since(now: Moment) -> Moment:
    return now - OVERDUE_AFTER


def is_overdue(entry: Entry, now: Moment) -> bool:
    return entry.since <= overdue_if_since(now)


def rank(entry: Entry, shares: Shares, policy: Policy, now: Moment) -> Rank:
    """Priority first, then ageing and holds, then fair share, then the shorter run, and at last the older request."""
    if is_overdue(entry, now):
        if now - shares.accounts[entry.project].served.get(entry.priority, 0) >= OVERDUE_AFTER:
            return Rank(-inf, Tier.AGED, entry.since, 0, entry.sequence)
        # Otherwise a long queue would go by age alone, and shares would count for nothing.
        if not shares.has_its_share(entry.project):
            return Rank(-entry.priority, Tier.AGED, entry.since, 0, entry.sequence)
    if entry.held_since is not None:
        return Rank(-entry.priority, Tier.AGED, entry.held_since, 0, entry.sequence)
    tier = Tier.OVER_SHARE if shares.is_ahead(entry.project) else Tier.WITHIN_SHARE
    gives_way = policy.hold_after is None or now - entry.since < SHORT_FIRST_FOR * policy.hold_after
    run = (entry.runtime or inf) if gives_way else 0
    return Rank(-entry.priority, tier, run, shares.use_per_share(entry.project), entry.sequence)


def why(entry: Entry, place: Rank) -> str:
    """It names no other project."""
    waited = f"It has waited over {OVERDUE_AFTER // SECOND // 3600} hours"
    if place.is_starved:
        return f"{waited}, and its project has had no such request placed in that time, so it goes before any priority."
    if place.tier == Tier.AGED:
        cause = f"{'It has a hold' if place.time == entry.held_since else waited}, so it goes by age."
    else:
        standing = "over" if place.tier == Tier.OVER_SHARE else "within"
        cause = f"When its turn comes, its project is {standing} its share."
        cause += " Shorter runs go first." if entry.runtime and place.time else ""
    return f"Its priority is {entry.priority}. {cause}" if entry.priority else cause


class Queue(Generic[Item]):
    """Gives items in order. A placement changes its project's standing, and so the order of what is left."""

    # With more projects than this, their standings are compared afresh only every few placements.
    EXACT_UP_TO = 32

    def __init__(self, shares: Shares, policy: Policy, now: Moment) -> None:
        self.shares, self.policy, self.now = shares, policy, now
        self._lanes: dict[str, list[tuple[tuple, Entry, Item]]] = {}
        self._fronts: list[tuple[Rank, str]] = []
        self._placed = 0

    def rank(self, entry: Entry) -> Rank:
        return rank(entry, self.shares, self.policy, self.now)

    def push(self, entry: Entry, item: Item) -> None:
        lane = self._lanes.setdefault(entry.project, [])
        heapq.heappush(lane, (self._within_project(entry), entry, item))
        if lane[0][1] is entry:
            self._offer_front(entry.project)

    def __iter__(self) -> Iterator[tuple[Entry, Rank, Item]]:
        while self._fronts:
            place, project = heapq.heappop(self._fronts)
            lane = self._lanes[project]
            if not lane or lane[0][1].sequence != place.sequence:
                continue
            if self.rank(lane[0][1]) > place:
                self._offer_front(project)
                continue
            _, entry, item = heapq.heappop(lane)
            self._offer_front(project)
            yield entry, place, item

    def note_placed(self, entry: Entry, amounts: Mapping[str, int]) -> None:
        account = self.shares.accounts[entry.project]
        overdue = is_overdue(entry, self.now)
        before = self.shares.has_its_share(entry.project), overdue and self.rank(entry).is_starved
        self.shares.add(entry.project, amounts)
        if overdue:
            account.served = account.served | {entry.priority: self.now}
        if before != (self.shares.has_its_share(entry.project), False):
            lane = self._lanes[entry.project]
            lane[:] = [(self._within_project(each), each, item) for _, each, item in lane]
            heapq.heapify(lane)
            self._offer_front(entry.project)
        self._placed += 1
        if self._placed * self.EXACT_UP_TO >= len(self._lanes):
            self._placed = 0
            self._fronts[:] = sorted((self.rank(lane[0][1]), name) for name, lane in self._lanes.items() if lane)

    def first_projects(self, count: int) -> list[str]:
        return [project for _, project in heapq.nsmallest(count, self._fronts)]

    def next_in(self, project: str, count: int) -> list[Item]:
        return [item for *_, item in heapq.nsmallest(count, self._lanes.get(project, ()))]

    def _within_project(self, entry: Entry) -> tuple:
        """A rank without what all of a project's entries share."""
        place = self.rank(entry)
        return place.minus_priority, place.tier != Tier.AGED, place.time, place.sequence

    def _offer_front(self, project: str) -> None:
        if lane := self._lanes[project]:
            heapq.heappush(self._fronts, (self.rank(lane[0][1]), project))
