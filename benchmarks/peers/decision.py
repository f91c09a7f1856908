"""One decision in process: Moorage's engine, and Nova's filters and weighers."""

import json
import random
import subprocess
import time
from collections import Counter
from pathlib import Path

from benchmarks import fleets
from benchmarks.measuring import Figure, repeat
from scheduler.engine import records, specs
from scheduler.engine.decide import decide, take
from scheduler.engine.demand import Demand
from scheduler.engine.snapshot import Snapshot
from tests.placement import peer


def ours(fleet: list[fleets.Provider]) -> Figure:
    delta = records.Delta()
    for each in fleet:
        inventories = {name: records.Inventory(total) for name, total in each.inventory.items()}
        traits, aggregates = frozenset(each.traits), frozenset(each.aggregates)
        delta.providers[each.id] = records.Provider(each.id, each.name, each.id, None, inventories, traits, aggregates)
        delta.aggregates |= {a: records.Aggregate(a, a, fleets.aggregate_metadata(a)) for a in aggregates}
        for amounts in each.consumers.values():
            delta.add_allocation({each.id: amounts})
    snapshot, rng = Snapshot(), random.Random(0)
    snapshot.apply(delta)

    def one() -> float:
        demand = Demand(specs.parse(fleets.mixed_size(rng), {"aggregate_instance_extra_specs:disk": "ssd"}))
        started = time.perf_counter()
        take(snapshot, demand, decide(snapshot, demand))
        return time.perf_counter() - started

    return repeat(one, 2, warm_up=1)


def novas(fleet: list[fleets.Provider]) -> Figure:
    hosts = [
        {
            **vars(each),
            "used": sum(map(Counter, each.consumers.values()), Counter()),
            "aggregates": {aggregate: fleets.aggregate_metadata(aggregate) for aggregate in each.aggregates},
        }
        for each in fleet
    ]
    rng = random.Random(0)
    given = json.dumps({"hosts": hosts, "sizes": [fleets.mixed_size(rng) for _ in range(8)]})
    command = [peer.build() / "bin/python", "-I", "-Wignore", Path(__file__).with_name("nova_decision.py")]
    finished = subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True)
    return Figure(json.loads(finished.stdout)[1:])
