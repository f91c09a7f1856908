"""Bounds on searches. Work is counted in steps of about a microsecond, so a limit means the same on every machine.

    with Budget(100_000):
        decide(snapshot, demand)

The engine spends from every budget that is open, and the first to run out ends the search.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Self, TypeVar

from scheduler.errors import Invalid, Refusal

DECISION_STEPS = 1_000_000
"""For the layouts of one decision."""
CALL_STEPS = 3_000_000
"""For all the decisions of one lease, batch or forecast."""
T = TypeVar("T")

_open: ContextVar["Budget | None"] = ContextVar("budget", default=None)


class OutOfSteps(Invalid):
    code = "search_too_large"


class Budget:
    def __init__(self, steps: int = DECISION_STEPS) -> None:
        self.limit = self.steps = steps
        self._outer = _open.get()

    def spend(self, steps: int = 1) -> None:
        self.steps -= steps
        if self._outer:
            self._outer.spend(steps)
        if self.steps < 0:
            advice = "Ask for fewer resource groups or specs, or for fewer at once."
            raise OutOfSteps(f"This search would take more than {self.limit:,} steps. {advice}")

    def attempt(self, search: Callable[[], T]) -> T | None:
        """None if this budget runs out, even if the search caught that and made an answer or a refusal of it."""
        try:
            with self:
                found = search()
        except Refusal:
            if self.steps >= 0 or self._outer_is_spent():
                raise
            return None
        return found if self.steps >= 0 else None

    def _outer_is_spent(self) -> bool:
        return self._outer is not None and (self._outer.steps < 0 or self._outer._outer_is_spent())

    def __enter__(self) -> Self:
        self._token = _open.set(self)
        return self

    def __exit__(self, *failure: object) -> None:
        _open.reset(self._token)


def spend(steps: int) -> None:
    if budget := _open.get():
        budget.spend(steps)


def is_spent() -> bool:
    budget = _open.get()
    return budget is not None and budget.steps < 0
