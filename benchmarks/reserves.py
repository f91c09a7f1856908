"""What room for failures costs a decision, as CPU time: python -m benchmarks.reserves"""

import argparse
import statistics
from dataclasses import replace

from benchmarks.leases import SIZE, placing
from scheduler.engine.metadata import RESERVE
from tests.engine.fleets import demand, fleet, provider

ROUNDS = 5
HOSTS_PER_RACK = 40
CELLS = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=10_000)
    options = parser.parse_args()
    plain = provider("", {name: 16 * size for name, size in SIZE.items()})
    joined = [frozenset(["all", f"rack{n // HOSTS_PER_RACK}", f"cell{n % CELLS}"]) for n in range(options.hosts)]
    hosts = [replace(plain, id=f"h{n}", name=f"h{n}", root=f"h{n}", aggregates=each) for n, each in enumerate(joined)]
    metadata = {name: {"rack": name} if name.startswith("rack") else {} for each in joined for name in each}
    reserves = {
        "No reserve": {},
        "Room for one host": {"all": {RESERVE: "1"}},
        "Room for one rack": {"all": {RESERVE: "rack"}},
        f"Room for two hosts in each of {CELLS} aggregates": {f"cell{n}": {RESERVE: "2"} for n in range(CELLS)},
    }
    fleets = [fleet(*hosts, **metadata | each) for each in reserves.values()]
    # In turns, so that a change in the machine's load falls on all alike.
    rounds = [[placing(each, demand(SIZE)) for each in fleets] for _ in range(ROUNDS)]
    print(f"{options.hosts:,} hosts. Median CPU time to decide and count.")
    for index, name in enumerate(reserves):
        print(f"{name:48}{statistics.median(each[index] for each in rounds):8.3f} ms")


if __name__ == "__main__":
    main()
