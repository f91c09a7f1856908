"""What storage pools cost a decision, as CPU time: python -m benchmarks.storage"""

import argparse
import statistics
from dataclasses import replace

from benchmarks.leases import SIZE, placing
from scheduler.engine.demand import RootDisk
from scheduler.engine.planning.relocation import disabled
from scheduler.engine.records import DISK, SHARED_POOL_TRAIT, STORAGE
from scheduler.engine.rules.storage import DIRECTORY, PATH
from tests.engine.fleets import demand, fleet, provider

ROUNDS = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=10_000)
    parser.add_argument("--pools", type=int, default=10)
    options = parser.parse_args()
    racks, inventory = [f"rack{n}" for n in range(options.pools)], {name: 16 * size for name, size in SIZE.items()}
    hosts = [provider(f"h{n}", inventory, aggregates=[racks[n % len(racks)]]) for n in range(options.hosts)]
    shared = (provider(f"in-{rack}", {DISK: 10**7}, traits=[SHARED_POOL_TRAIT], aggregates=[rack]) for rack in racks)
    pools = [replace(each, kind=STORAGE, facts={PATH: "/mnt/pool", DIRECTORY: ""}) for each in shared]
    without, with_pools = (fleet(*hosts, *some, **{rack: {} for rack in racks}) for some in ([], pools))
    # Scoring is quicker while no host is ruled out and no other provider lies between two hosts.
    middle = len(hosts) // 2
    hosts[middle] = disabled(hosts[middle])
    gapped, mixed = (
        fleet(*hosts[:middle], *some, *hosts[middle:], **{rack: {} for rack in racks}) for some in ([], pools)
    )
    on_host, disk = {name: size for name, size in SIZE.items() if name != DISK}, RootDisk(pools[0].id, SIZE[DISK])
    cases = {
        "A plain request, and no pool": (without, demand(SIZE)),
        "A plain request, and every host in a pool": (with_pools, demand(SIZE)),
        "A plain request, no pool, one host disabled": (gapped, demand(SIZE)),
        "The same, and every host in a pool": (mixed, demand(SIZE)),
        "A request with a root pool": (with_pools, demand(on_host, pools=(disk.pool,), root_disk=disk)),
    }
    # In turns, so that a change in the machine's load falls on all alike.
    rounds = [[placing(*case) for case in cases.values()] for _ in range(ROUNDS)]
    print(f"{options.hosts:,} hosts and {options.pools:,} pools. Median CPU time to decide and count, and its ratio.")
    for index, name in enumerate(cases):
        ratio = statistics.median(each[index] / each[0] for each in rounds)
        print(f"{name:44}{statistics.median(each[index] for each in rounds):8.3f} ms{ratio:8.2f}")


if __name__ == "__main__":
    main()
