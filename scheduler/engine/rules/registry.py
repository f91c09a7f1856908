from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.engine.demand import Demand
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology


class Check(NamedTuple):
    rule: str
    passes: Mask
    summary: str
    """What is wrong with a host that fails, to follow "3 hosts: ". Tenants read it: no names or figures."""
    detail: Callable[[int], str] | None = None
    """For admins: what the host in this slot has instead."""
    closeness: Callable[[], NDArray[np.float64]] | None = None
    """An array from 0 to 1: how nearly each host passes."""


FixedRule = Callable[[Topology, Demand], Iterable[Check]]
LiveRule = Callable[[Snapshot, Demand], Iterable[Check]]
FIXED_RULES: list[tuple[int, FixedRule]] = []
LIVE_RULES: list[tuple[int, LiveRule]] = []
Rule = TypeVar("Rule")


def _registrar(rules: list[tuple[int, Rule]], order: int) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        rules.append((order, rule))
        rules.sort(key=lambda entry: entry[0])
        return rule

    return register


def fixed_rule(order: int) -> Callable[[FixedRule], FixedRule]:
    """A rule that claims cannot affect, so its result is kept. A host counts against the first rule that it fails."""
    return _registrar(FIXED_RULES, order)


def live_rule(order: int) -> Callable[[LiveRule], LiveRule]:
    """A rule that depends on claims. These run after the fixed ones."""
    return _registrar(LIVE_RULES, order)
