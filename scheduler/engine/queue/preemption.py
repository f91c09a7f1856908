"""Chooses the fewest and cheapest guests whose room lets a request of higher priority fit."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Protocol

import numpy as np

from scheduler.engine import columns
from scheduler.engine.decide import Decision, decide, lasting_verdict, take
from scheduler.engine.demand import Demand, Wiring
from scheduler.engine.queue.holds import only
from scheduler.engine.queue.units import Unit
from scheduler.engine.records import ANY_ADDRESS, GUESTS, Allocation, Delta, Moment
from scheduler.engine.rules.leases import seen_by
from scheduler.engine.rules.networks import address_shortage
from scheduler.engine.snapshot import Snapshot

HOSTS_SEARCHED = 20
SETS_COUNTED = 3000
SETS_TRIED = 12


@dataclass(frozen=True, slots=True)
class Candidate:
    id: str
    name: str
    host: str
    priority: int
    amounts: tuple[tuple[str, int], ...]
    lost_work: float
    """Its part of the fleet times how long it has run."""
    group: str | None = None
    until: Moment | None = None
    leaving: bool = False
    """It is being deleted anyway, so its room costs nothing."""
    wiring: Wiring | None = None
    """With the addresses that it has."""
    busy: bool = False
    """It counts as work under way on its host, as it does until its deploy ends."""


class Guests(Protocol):
    def below(self, priority: int) -> Sequence[Candidate]:
        """Those that may be preempted, and if there are any, those that are leaving."""

    def allocation(self, candidate: Candidate) -> Allocation: ...

    def any_going_for(self, unit_id: str) -> bool:
        """Whether one that was chosen for this unit still holds its claim."""


@dataclass(frozen=True, slots=True)
class Preemption:
    victims: list[Candidate]
    decisions: list[Decision]
    """Where the unit fits once they are gone."""


def cost(victims: Sequence[Candidate]) -> tuple[int, int, float, int]:
    """Fewest first, then lowest in priority, then least work lost."""
    stopped = [each for each in victims if not each.leaving]
    highest = max((each.priority for each in stopped), default=-(2**31))
    return len(stopped), highest, sum(each.lost_work for each in stopped), len(victims)


def ending(victims: Sequence[Candidate], guests: Guests, end: Moment) -> Delta:
    """The change in which the victims' claims are to end by then."""
    delta = Delta()
    for victim in (each for each in victims if not each.until or each.until > end):
        for until, sign in ((victim.until, -1), (end, 1)):
            _add_end(delta, victim, guests.allocation(victim), until, sign)
    return delta


def _add_end(delta: Delta, victim: Candidate, allocation: Allocation, until: Moment | None, sign: int) -> None:
    for amounts in (allocation, {victim.host: {GUESTS: 1}}):
        delta.add_terms(amounts, until, None, sign)


def choose(snapshot: Snapshot, unit: Unit, candidates: Sequence[Candidate], guests: Guests) -> Preemption | None:
    """None unless the unit then really fits."""
    search = _Search(snapshot, guests)
    if len(unit.demands) == 1:
        victims = search.for_one(unit.demands[0], candidates)
    else:
        victims = search.for_batch(unit, candidates)
    decisions = unit.decide(search.without(victims)) if victims else []
    return Preemption(victims, decisions) if victims and decisions[0].host else None


class _Search:
    def __init__(self, snapshot: Snapshot, guests: Guests) -> None:
        self.snapshot, self.guests = snapshot, guests

    def without(self, victims: Sequence[Candidate]) -> Snapshot:
        fork, delta = self.snapshot.fork(), Delta()
        for victim in victims:
            allocation = self.guests.allocation(victim)
            delta.add_allocation(allocation, -1)
            delta.add_presence(victim.host, guest=True, busy=victim.busy, group=victim.group, sign=-1)
            _add_end(delta, victim, allocation, victim.until, -1)
            if victim.wiring:
                delta.add_plugs(victim.host, victim.wiring.plugs, -1)
                delta.add_addresses(victim.wiring.addresses, -1)
        fork.apply(delta)
        return fork

    def for_one(self, demand: Demand, candidates: Sequence[Candidate]) -> list[Candidate]:
        topology, by_host = self.snapshot.topology, defaultdict(list)
        allowed = lasting_verdict(self.snapshot, demand).passing
        if demand.wiring and address_shortage(self.snapshot, wanted := demand.wiring.addresses):
            freeing = frozenset(each.host for each in candidates if each.wiring and _frees_one(each.wiring, wanted))
            allowed = allowed & columns.among(topology, freeing)
        for candidate in sorted(candidates, key=lambda each: cost([each])):
            if candidate.host in topology.slots and allowed[topology.slots[candidate.host]]:
                by_host[candidate.host].append(candidate)
        lacking = self._lacking(demand)
        bounds = [
            (least, host)
            for host, there in by_host.items()
            if (least := _least_cost(there, {name: int(each[topology.slots[host]]) for name, each in lacking.items()}))
        ]
        best: list[Candidate] = []
        for least, host in sorted(bounds)[:HOSTS_SEARCHED]:
            if best and cost(best)[:3] <= least:
                break
            short = {name: int(each[topology.slots[host]]) for name, each in lacking.items()}
            best = min(filter(None, [best, self._on_host(demand, host, by_host[host], short)]), key=cost, default=[])
        return best

    def _lacking(self, demand: Demand) -> dict[str, np.ndarray]:
        """By class, what each host is short of, by sums alone."""
        seen, topology = seen_by(self.snapshot, demand), self.snapshot.topology
        lacking = {}
        for name, amount in demand.specs.query.totals().items():
            free = columns.sum_over_trees(topology, seen.free(name))
            for pool, served in columns.pools(topology).items():
                free = free + seen.free(name)[pool] * served
            lacking[name] = amount - free
        return lacking

    def _on_host(self, demand: Demand, host: str, there: list[Candidate], lacking: dict[str, int]) -> list[Candidate]:
        here = only(columns.among(self.snapshot.topology, frozenset([host])))

        def suffice(victims: Sequence[Candidate]) -> bool:
            return _cover(victims, lacking) and bool(decide(self.without(victims), demand, here).host)

        if not suffice(there):
            return []
        best = _spared(there, suffice)
        better = (some for some in islice(_sets(there, len(best)), SETS_COUNTED) if cost(some) < cost(best))
        cheapest = sorted((some for some in better if _cover(some, lacking)), key=cost)[:SETS_TRIED]
        return _spared(next(filter(suffice, cheapest), best), suffice)

    def for_batch(self, unit: Unit, candidates: Sequence[Candidate]) -> list[Candidate]:
        def suffice(victims: Sequence[Candidate]) -> bool:
            return bool(unit.decide(self.without(victims))[0].host)

        victims = self._member_by_member(unit, candidates)
        if not suffice(victims):
            # A group's rule may tie the members together, so let the batch choose its hosts.
            hosts = {decision.host for decision in unit.decide(self.without(candidates))}
            victims = [each for each in candidates if each.host in hosts]
        return _spared(sorted(victims, key=lambda each: cost([each])), suffice) if victims and suffice(victims) else []

    def _member_by_member(self, unit: Unit, candidates: Sequence[Candidate]) -> list[Candidate]:
        trial, victims = _Search(self.snapshot.fork(), self.guests), dict[str, Candidate]()
        for demand in unit.demands:
            if not (decision := decide(trial.snapshot, demand)).host:
                more = trial.for_one(demand, [each for each in candidates if each.id not in victims])
                victims |= {each.id: each for each in more}
                trial.snapshot = trial.without(more)
                if not (decision := decide(trial.snapshot, demand)).host:
                    return []
            take(trial.snapshot, demand, decision)
        return list(victims.values())


def _frees_one(held: Wiring, wanted: Sequence[tuple[str, str]]) -> bool:
    return any((network, address) in wanted or (network, ANY_ADDRESS) in wanted for network, address in held.addresses)


def _cover(victims: Sequence[Candidate], lacking: dict[str, int]) -> bool:
    left = dict(lacking)
    for victim in victims:
        for name, amount in victim.amounts:
            left[name] = left.get(name, 0) - amount
    return all(amount <= 0 for amount in left.values())


def _least_cost(there: list[Candidate], lacking: dict[str, int]) -> tuple[int, int, float] | None:
    """No set of these guests that covers the lack costs less. None if all of them do not."""
    if not _cover(there, lacking):
        return None
    stoppable = [each for each in there if not each.leaving]
    fewest = 0 if len(stoppable) < len(there) else 1
    for name, short in lacking.items():
        short -= sum(dict(each.amounts).get(name, 0) for each in there if each.leaving)
        freed = np.cumsum([0, *sorted((dict(each.amounts).get(name, 0) for each in stoppable), reverse=True)])
        fewest = max(fewest, int(np.searchsorted(freed, short)))
    least_work = sum(sorted(each.lost_work for each in stoppable)[:fewest])
    return fewest, cost(stoppable[:fewest])[1], least_work


def _sets(there: list[Candidate], most: int) -> Iterator[list[Candidate]]:
    """The smallest first, each with all that are leaving. Of guests that are alike only the cheapest few can matter."""
    leaving, alike = [each for each in there if each.leaving], defaultdict(list)
    for candidate in (each for each in there if not each.leaving):
        alike[candidate.amounts, candidate.group, candidate.wiring].append(candidate)
    for size in range(1, most + 1):
        useful = sorted((each for same in alike.values() for each in same[:size]), key=lambda each: cost([each]))
        yield from ([*leaving, *some] for some in combinations(useful, size))


def _spared(victims: list[Candidate], suffice: Callable[[Sequence[Candidate]], bool]) -> list[Candidate]:
    """Without each that is not needed. They are given cheapest first, so the dearest is spared first."""
    for victim in reversed(victims):
        if suffice(fewer := [each for each in victims if each is not victim]):
            victims = fewer
    return victims
