"""How much of the fleet each project has had lately, against its share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from scheduler.engine.records import Moment

HALF_LIFE_SECONDS = 7 * 86400
LOOK_AHEAD_SECONDS = 3600
"""What a project holds counts as if it were kept this much longer, so that a placement tells at once."""
MEAN_LIFE_SECONDS = HALF_LIFE_SECONDS / math.log(2)

Amounts = Mapping[str, float]


@dataclass
class Account:
    share: float = 1
    held: dict[str, int] = field(default_factory=dict)
    recent: dict[str, float] = field(default_factory=dict)
    """Amount times seconds by class, decayed up to now."""
    served: dict[int, Moment] = field(default_factory=dict)
    """By priority, when an overdue request of the project was last placed."""


def decayed(recent: Amounts, held: Amounts, seconds: float) -> dict[str, float]:
    """Recent use after holding these amounts for so much longer."""
    gone = -math.expm1(-max(seconds, 0) / MEAN_LIFE_SECONDS)
    later = {
        name: recent.get(name, 0) * (1 - gone) + held.get(name, 0) * MEAN_LIFE_SECONDS * gone
        for name in {*recent, *held}
    }
    return {name: amount for name, amount in later.items() if amount > 1e-6}


def dominant(amounts: Amounts, capacity: Amounts) -> float:
    """The largest part of the fleet's capacity that it is, over the classes."""
    return max([amount / capacity[name] for name, amount in amounts.items() if capacity.get(name)] or [0])


def use_of(account: Account, capacity: Amounts) -> float:
    """In seconds of the whole fleet."""
    recent, held = account.recent, account.held
    return dominant({name: recent.get(name, 0) + held.get(name, 0) * LOOK_AHEAD_SECONDS for name in capacity}, capacity)


class Shares:
    """The standing of the projects that compete, as a pass's placements change it."""

    def __init__(self, accounts: Mapping[str, Account], capacity: Amounts) -> None:
        self.accounts, self.capacity = accounts, capacity
        self._held = {project: dominant(account.held, capacity) for project, account in accounts.items()}
        self._use = {project: use_of(account, capacity) for project, account in accounts.items()}
        self._all_shares = sum(account.share for account in accounts.values())
        self._all_held, self._all_use = sum(self._held.values()), sum(self._use.values())

    def add(self, project: str, amounts: Mapping[str, int]) -> None:
        account = self.accounts[project]
        account.held = account.held | {name: account.held.get(name, 0) + amount for name, amount in amounts.items()}
        held, use = dominant(account.held, self.capacity), use_of(account, self.capacity)
        self._all_held += held - self._held[project]
        self._all_use += use - self._use[project]
        self._held[project], self._use[project] = held, use

    def use_per_share(self, project: str) -> float:
        return self._use[project] / self.accounts[project].share

    def entitlement(self, project: str) -> float:
        return self.accounts[project].share / self._all_shares

    def due(self, project: str) -> float:
        """Its part of what these projects hold, as a part of the fleet."""
        return self.entitlement(project) * self._all_held

    def is_ahead(self, project: str) -> bool:
        """It holds more than its part of what these projects hold, and has had more than its part lately."""
        part = self.entitlement(project) * (1 + 1e-9)
        return self._held[project] > part * self._all_held and self._use[project] > part * self._all_use

    def has_its_share(self, project: str) -> bool:
        """It holds its part of the whole fleet right now."""
        return len(self.accounts) > 1 and self._held[project] >= self.entitlement(project) - 1e-9
