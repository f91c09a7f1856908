"""Time from a confirmed power-off to 50 guests being placed, in a real worker on PostgreSQL and Redis.

python -m benchmarks.failover [HOSTS]

The hosts that die have simulated agents and a scripted fence agent. The time runs from that agent's last answer until
REST shows the moves, so it includes the commit.
"""

import random
import statistics
import sys
import time

import psycopg

from benchmarks import fleets, measuring
from scheduler.agent.drivers.simulated import Simulation
from scheduler.agent.protocol import HostReport, Supply
from scheduler.agent.simulation import BackgroundAgents, simulated_hosts
from tests import parts
from tests.recovery.calls import put, write_agent

RUNS, GUESTS, PRIORITIES = 5, 50, 5
SWITCH = """
off = os.path.join(os.path.dirname(sys.argv[0]), options['plug'])
if options['action'] == 'off' or os.path.exists(off):
    open(off, 'w').write(str(time.time()))
    print('Status: OFF')
    sys.exit(2 * (options['action'] == 'status'))
"""


def main() -> None:
    hosts, rng = int(sys.argv[1]) if sys.argv[1:] else 10_000, random.Random(0)
    names = [f"doomed-{number}" for number in range(RUNS)]
    sizes = {"VCPU": 4096, "MEMORY_MB": 10**7, "DISK_GB": 10**6}
    report = HostReport(inventory={name: Supply(total=total) for name, total in sizes.items()})
    with parts.postgres() as postgres, measuring.moorage(postgres, fleets.flat(hosts)) as site:
        site.env |= {"PATH": write_agent(site.folder / "bin", SWITCH), "MOORAGE_HOST_DOWN_SECONDS": "8"}
        site.env |= {"MOORAGE_FENCE_GRACE_SECONDS": "3600"}
        site.serve_apart(web=1, workers=1)
        api, plans = site.api, simulated_hosts(dict.fromkeys(names, report), site.folder / "agents", Simulation())
        with BackgroundAgents(site.url, site.join_token(), plans) as agents:
            parts.eventually(lambda: len(api.all("hosts/?state=up")) == len(names), 120)
            for name in names:
                put(api, name, "fence_scripted", ip="127.0.0.1", plug=name)
                guest = {"ha": True, "ha_rebuild": True, "candidate_hosts": [name]}
                wanted = [
                    guest | {"resources": fleets.mixed_size(rng), "priority": n % PRIORITIES} for n in range(GUESTS)
                ]
                api.post("requests/bulk/", {"requests": wanted})
            parts.eventually(lambda: len(api.all("requests/?status=RUNNING")) == RUNS * GUESTS, 300)
            for name in names:
                agents.switch(name, on=False)
            parts.eventually(lambda: len(api.all("failovers/")) == RUNS, 120)
            with psycopg.connect(site.env["MOORAGE_DATABASE_URL"]) as database:
                # That list only put them on their hosts.
                database.execute("UPDATE scheduler_request SET candidate_hosts = NULL")
            times, worker = [], [each.pid for each in site.processes if "worker" in each.args]
            cpu_before = measuring.cpu_seconds(worker)
            for name in names:
                api.post(f"failovers/{name}/proceed/", expect=200)
                while not api.get(f"moves/?source={name}&limit=1")["results"]:
                    time.sleep(0.05)
                times.append(time.time() - float((site.folder / "bin" / name).read_text()))
                assert len(api.all(f"moves/?source={name}")) == GUESTS
            cpu = (measuring.cpu_seconds(worker) - cpu_before) / RUNS
    print(f"{hosts:,} hosts; {measuring.machine()}")
    figures = f"median {statistics.median(times):.2f} s, slowest {max(times):.2f} s of {RUNS}"
    print(f"From a confirmed power-off to {GUESTS} guests placed (target 2 s): {figures}")
    print(f"The worker's CPU time for each whole failover, with its other tasks meanwhile: {cpu:.2f} s")


if __name__ == "__main__":
    main()
