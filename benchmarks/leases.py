"""What leases cost the engine, as CPU time and as a ratio to the same fleet without any: python -m benchmarks.leases"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import replace

from scheduler.engine import rebooking
from scheduler.engine.booking import FutureLoad, WindowSearch
from scheduler.engine.decide import decide, take
from scheduler.engine.demand import Demand
from scheduler.engine.records import Booking, Delta, Slot
from scheduler.engine.snapshot import Snapshot
from tests.engine.fleets import demand, fleet, provider

HOUR = 3600 * 10**6
NOW = 500_000 * HOUR
SIZE = {"VCPU": 4, "MEMORY_MB": 16384, "DISK_GB": 100}
SLOTS_PER_LEASE = 10


def with_leases(snapshot: Snapshot, count: int) -> Snapshot:
    rng, hosts, delta = random.Random(0), list(snapshot.topology.slots), Delta()
    for name in map(str, range(count)):
        start = NOW + rng.randrange(1, 24 * 28) * HOUR
        slots = tuple(Slot(host, {host: SIZE}) for host in rng.sample(hosts, SLOTS_PER_LEASE))
        delta.bookings[name] = Booking(name, name, start, start + rng.randrange(1, 96) * HOUR, slots=slots)
    leased = snapshot.fork()
    leased.apply(delta)
    return leased


def median_ms(work: Callable[[], object], runs: int) -> float:
    samples = []
    for _ in range(runs):
        started = time.process_time()
        work()
        samples.append(time.process_time() - started)
    return statistics.median(samples) * 1000


def placing(snapshot: Snapshot, wanted: Demand) -> float:
    trial = snapshot.fork()
    return median_ms(lambda: take(trial, wanted, decide(trial, wanted)), 300)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=10_000)
    parser.add_argument("--leases", type=int, default=1000)
    options = parser.parse_args()
    plain = fleet(*(provider(f"h{n}", {name: 16 * size for name, size in SIZE.items()}) for n in range(options.hosts)))
    leased, wanted = with_leases(plain, options.leases), demand(SIZE)
    new = Booking("new", "new", NOW + 24 * HOUR, NOW + 48 * HOUR)
    print(f"{options.hosts:,} hosts; {options.leases:,} leases of {SLOTS_PER_LEASE} instances. Median CPU time in ms.")
    print(f"{'':44}{'no leases':>12}{'leases':>12}{'ratio':>8}")
    cases: dict[str, Callable[[Snapshot], float]] = {
        "Decide and count a request": lambda each: placing(each, wanted),
        "The same, with an expiry": lambda each: placing(each, replace(wanted, until=NOW + 100 * HOUR)),
        "Admit a lease of 10": lambda each: median_ms(lambda: rebooking.rebook(each, new, wanted, 10, NOW), 9),
    }
    for name, measure in cases.items():
        without, among = measure(plain), measure(leased)
        print(f"{name:44}{without:12.2f}{among:12.2f}{among / without:8.1f}")

    def search() -> object:
        # It fits only once the last lease has ended, so the search tries as many starts as it ever will.
        return WindowSearch(FutureLoad(leased, NOW), wanted, 16 * options.hosts, whole=False).earliest_start(
            NOW, 700 * HOUR
        )

    print(f"{'The longest search for an earliest start':56}{median_ms(search, 3):12.2f}")


if __name__ == "__main__":
    main()
