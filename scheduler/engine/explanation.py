"""The record of why a host was chosen, or why none was."""

from datetime import datetime
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from scheduler.engine import columns
from scheduler.engine.load.heat import Avoided
from scheduler.engine.rules import Check
from scheduler.engine.topology import Mask, Topology

NEAREST_MISSES = 3


class Step(TypedDict):
    rule: str
    summary: str
    removed: int | None
    remaining: int | None


class Ranked(TypedDict):
    host: str
    score: float
    parts: dict[str, float]


class Lack(TypedDict):
    rule: str
    summary: str
    detail: str | None


class Miss(TypedDict):
    host: str
    lacks: list[Lack]


class Explanation(TypedDict):
    """The counts and names are null or empty in what tenants get."""

    fits: bool
    host: str | None
    reason: str | None
    revision: int
    hosts: int | None
    rules: list[Step]
    best: list[Ranked]
    nearest_misses: list[Miss]
    victims: NotRequired[list[str]]
    """The guests that are preempted for it, as PROJECT/NAME."""
    expected_start: NotRequired[datetime | None]
    """In a dry run of a request that would wait. Null if it is not known."""
    load: NotRequired[Avoided]
    """Present if measured load bore on the scores."""
    note: NotRequired[str]
    """For a move: what it gives up, such as the request's candidate hosts."""


def narrow(remaining: Mask, checks: list[Check]) -> tuple[Mask, list[Step]]:
    steps, count = list[Step](), int(np.count_nonzero(remaining))
    for check in checks:
        remaining = remaining & check.passes
        before, count = count, int(np.count_nonzero(remaining))
        steps.append({"rule": check.rule, "summary": check.summary, "removed": before - count, "remaining": count})
    return remaining, steps


def nearest_misses(topology: Topology, checks: list[Check]) -> list[Miss]:
    """The hosts that fail the fewest rules, and among those the ones that fall short by least."""
    distance = np.where(columns.hosts(topology), 0.0, np.inf)
    for check in checks:
        distance += ~check.passes * (2 - check.closeness() / 2 if check.closeness else 2.0)
    misses = []
    for _ in range(min(NEAREST_MISSES, columns.host_count(topology))):
        slot = int(distance.argmin())
        distance[slot] = np.inf
        lacks = [
            Lack(rule=check.rule, summary=check.summary, detail=check.detail(slot) if check.detail else None)
            for check in checks
            if not check.passes[slot]
        ]
        misses.append(Miss(host=topology.at(slot).name, lacks=lacks))
    return misses


def refusal_reason(topology: Topology, checks: list[Check]) -> str:
    """The last obstacle comes first, since its hosts came nearest."""
    remaining, causes = columns.hosts(topology), []
    for check in checks:
        removed = remaining & ~check.passes
        remaining = remaining & check.passes
        if count := int(np.count_nonzero(removed)):
            cause = f"{count:,} host{'s' * (count > 1)}: {check.summary}"
            if check.closeness and check.detail:
                closest = int(np.where(removed, check.closeness(), -1).argmax())
                cause += f" {'and at best' if count > 1 else 'and'} {check.detail(closest)}"
            causes.append(cause)
    return f"No host fits. {'. '.join(reversed(causes))}." if causes else "There are no hosts."


def tenant_reason(explanation: Explanation) -> str | None:
    """The reason without any name or figure of the fleet, and with the last obstacle first."""
    causes = [step["summary"] for step in reversed(explanation["rules"]) if step["removed"]]
    if explanation["fits"] or not causes:
        return explanation["reason"]
    others = f" Other hosts: {'; '.join(causes[1:])}." if len(causes) > 1 else ""
    return f"No host fits: {causes[0]}.{others}"


def for_tenant(explanation: Explanation, reason: str | None) -> Explanation:
    obstacles = [] if explanation["fits"] else [step for step in explanation["rules"] if step["removed"]]
    shown = Explanation(
        fits=explanation["fits"],
        host=None,
        reason=reason,
        revision=explanation["revision"],
        hosts=None,
        rules=[Step(rule=step["rule"], summary=step["summary"], removed=None, remaining=None) for step in obstacles],
        best=[],
        nearest_misses=[],
    )
    if "expected_start" in explanation:
        shown["expected_start"] = explanation["expected_start"]
    return shown


def without_search(revision: int, reason: str) -> Explanation:
    """For a refusal that has nothing to do with hosts."""
    return Explanation(
        fits=False, host=None, reason=reason, revision=revision, hosts=None, rules=[], best=[], nearest_misses=[]
    )
