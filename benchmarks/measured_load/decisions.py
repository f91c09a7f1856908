"""The CPU time of one decision, taken in turns with no figures and with a tenth of the hosts warm."""

import random
import statistics
import time
from collections.abc import Iterator

from benchmarks import fleets
from scheduler.engine import records, specs
from scheduler.engine.decide import decide
from scheduler.engine.demand import Demand
from scheduler.engine.load.heat import Heat
from scheduler.engine.snapshot import Snapshot

ROUNDS = 2000


def _snapshot(hosts: int) -> Snapshot:
    delta, snapshot = records.Delta(), Snapshot()
    for each in fleets.flat(hosts):
        inventories = {name: records.Inventory(total) for name, total in each.inventory.items()}
        # Some are down, so that the weighers get a scattered selection of the hosts, which costs most.
        state = "up" if len(delta.providers) % 50 else "down"
        delta.providers[each.id] = records.Provider(each.id, each.name, each.id, None, inventories, state=state)
        for amounts in each.consumers.values():
            delta.add_allocation({each.id: amounts})
    snapshot.apply(delta)
    return snapshot


def measure() -> Iterator[str]:
    rng = random.Random(0)
    for hosts in (1000, 10_000):
        plain = _snapshot(hosts)
        by_room = [plain.topology.at(slot).id for slot in plain.free("MEMORY_MB").argsort().tolist()]
        for which, ids in (("fullest", by_room[: hosts // 10]), ("emptiest", by_room[-hosts // 10 :])):
            warm = plain.fork()
            warm.heat = Heat({id: rng.uniform(0.71, 1) for id in ids})
            without, with_heat = _in_turns(plain.fork(), warm, rng)
            change = f"{with_heat / without - 1:+.1%}"
            yield f"{hosts:,} hosts, the {which} warm: {without:.0f} µs, and {with_heat:.0f} µs ({change})"


def _in_turns(plain: Snapshot, warm: Snapshot, rng: random.Random) -> list[float]:
    times: dict[Snapshot, list[float]] = {plain: [], warm: []}
    for _ in range(ROUNDS):
        demand = Demand(specs.parse(fleets.mixed_size(rng), {}))
        for snapshot in rng.sample(list(times), 2):
            started = time.thread_time()
            decision = decide(snapshot, demand)
            times[snapshot].append(time.thread_time() - started)
            assert decision.host and ("load" in decision.explanation) == (snapshot is warm)
    return [1e6 * statistics.median(each) for each in times.values()]
