"""What networks cost a decision, as CPU time: python -m benchmarks.networks"""

import argparse
import statistics
from ipaddress import IPv4Address

from benchmarks.leases import SIZE, placing
from scheduler.engine.demand import Wiring
from scheduler.engine.records import ANY_ADDRESS, Delta, Network
from tests.engine.fleets import demand, fleet, provider

ROUNDS = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=10_000)
    parser.add_argument("--networks", type=int, default=1000)
    parser.add_argument("--guests", type=int, default=50, help="on each network")
    options = parser.parse_args()
    hosts = [provider(f"h{n}", {name: 16 * size for name, size in SIZE.items()}) for n in range(options.hosts)]
    without, with_networks, delta = fleet(*hosts), fleet(*hosts), Delta()
    for number in range(options.networks):
        id = f"network{number}"
        delta.networks[id] = Network(id, id, size=2**24, vni=number + 1, mtu=1450)
        for guest in range(options.guests):
            delta.add_addresses([(id, str(IPv4Address("10.0.0.1") + guest))])
            delta.add_plugs(hosts[(number * options.guests + guest) % len(hosts)].id, [id])
    with_networks.apply(delta)
    wiring = Wiring(networks=("network0",), addresses=(("network0", ANY_ADDRESS),))
    cases = {
        "A plain request, and no network": (without, demand(SIZE)),
        "A plain request, among the networks": (with_networks, demand(SIZE)),
        "A request with one interface": (with_networks, demand(SIZE, wiring=wiring)),
    }
    # In turns, so that a change in the machine's load falls on all alike.
    rounds = [[placing(*case) for case in cases.values()] for _ in range(ROUNDS)]
    print(
        f"{options.hosts:,} hosts, {options.networks:,} networks. Median CPU time to decide and count, and its ratio."
    )
    for index, name in enumerate(cases):
        ratio = statistics.median(each[index] / each[0] for each in rounds)
        print(f"{name:44}{statistics.median(each[index] for each in rounds):8.3f} ms{ratio:8.2f}")


if __name__ == "__main__":
    main()
