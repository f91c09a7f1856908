"""Time for a capacity answer and for a 40-host drain plan, through REST, on PostgreSQL and Redis.

python -m benchmarks.planning [HOSTS]
"""

import random
import sys

from benchmarks import fleets, measuring
from tests import parts

DRAINED, GUESTS_PER_HOST = 40, 20


def main() -> None:
    hosts, rng = int(sys.argv[1]) if sys.argv[1:] else 10_000, random.Random(0)
    # The first hosts get Moorage's own requests below. The rest hold outside consumers, which no plan moves.
    fleet = fleets.flat(hosts)
    for host in fleet[:DRAINED]:
        host.consumers = {}
    names = [host.name for host in fleet[:DRAINED]]
    with parts.postgres() as postgres, measuring.moorage(postgres, fleet) as site:
        site.serve_apart(web=1, workers=1)
        api = site.api
        api.post("flavors/", {"name": "medium", "resources": {"VCPU": 4, "MEMORY_MB": 16384, "DISK_GB": 80}})
        wanted = [{"resources": fleets.mixed_size(rng), "candidate_hosts": [name]} for name in names * GUESTS_PER_HOST]
        api.post("requests/bulk/", {"requests": wanted})
        parts.eventually(lambda: not api.get("requests/?status=REQUESTED_NEW&limit=1")["results"], 300)
        http = measuring.Http(f"{site.url}/api/v1/", site.token)

        def capacity() -> float:
            assert http.call("GET", "capacity/?flavor=medium")["fits"] > 0
            return http.seconds

        def drain() -> float:
            plan = http.call("POST", "plans/", {"hosts": names})
            if (plan["status"], plan["moves"]["total"]) != ("READY", len(wanted)):
                sys.exit(f"The plan was {plan['status']}, not complete, after {http.seconds:.1f} s.")
            return http.seconds

        print(f"{hosts:,} hosts; {measuring.machine()}")
        print(f"Capacity answer (target 100 ms): {measuring.repeat(capacity, 2)}", flush=True)
        print(f"Drain plan, {DRAINED} hosts, {len(wanted)} moves (target 2 s): {measuring.repeat(drain, 3, warm_up=1)}")


if __name__ == "__main__":
    main()
