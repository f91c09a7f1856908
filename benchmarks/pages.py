"""How long each page takes at 10,000 hosts and 100,000 requests. Exits with 1 if a median is over 200 ms.

python -m benchmarks.pages [--postgresql] [--folder KEPT_BETWEEN_RUNS]

The requests are sent through REST and placed by the real scheduler just before, so all of them fall within the
dashboard's charts, which is its worst case. Building the data takes a few minutes.
"""

import argparse
import pickle
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

from benchmarks import fleets, measuring
from tests import parts
from tests.installation import Installation

LIMIT_MS = 200
SAMPLES = 9
PROJECTS = 20
PASSWORD = "only-for-this-benchmark"
PAGES = {
    "admin": [
        "/",
        "/?period=7d&heat=VCPU",
        "/hosts/",
        "/hosts/?sort=-memory&page=100",
        "/hosts/?zone=zone1&q=12",
        "/hosts/{host}/",
        "/hosts/{host}/edit/",
        "/aggregates/",
        "/aggregates/?sort=-vcpu",
        "/aggregates/{zone}/",
        "/aggregates/{zone}/add/",
        "/metadata/",
        "/claims/",
        "/claims/?sort=-amount",
        "/requests/",
        "/requests/?page=1000",
        "/requests/?status=WAITING&sort=since",
        "/requests/?q=777",
        "/requests/?sort=name&page=1000",
        "/requests/?sort=size",
        "/requests/?sort=project",
        "/requests/?sort=-since",
        "/requests/{request}/",
        "/requests/new/",
        "/flavors/{flavor}/",
        "/queue/",
        "/groups/",
        "/projects/",
        "/projects/{project}/",
        "/audit/",
        "/audit/?q=777",
        "/search/?q=777",
    ],
    "tenant": ["/", "/queue/", "/requests/", "/requests/?q=777", "/requests/new/"],
}


def fill(site: Installation, requests: int) -> None:
    api, rng = site.api, random.Random(1)
    for number, (cpus, memory, disk) in enumerate(fleets.SIZES):
        resources = {"VCPU": cpus, "MEMORY_MB": memory * fleets.GB, "DISK_GB": disk}
        api.post("flavors/", {"name": f"size{number}", "resources": resources, "extra_specs": {"disk": "ssd"}})
    api.post("flavors/", {"name": "too-large", "resources": {"VCPU": 9999}})
    for number in range(PROJECTS):
        api.post("projects/", {"name": f"project{number}", "quota": {"VCPU": 10**9}})
        api.post("groups/", {"name": "spread", "project": f"project{number}", "policy": "soft-anti-affinity"})
    api.patch("users/admin/", {"password": PASSWORD})
    api.post("users/", {"name": "tenant", "password": PASSWORD, "projects": {"project0": "member"}})
    for first in range(0, requests, 1000):
        batch = [
            {
                "name": f"vm-{number:06}",
                "project": f"project{number % PROJECTS}",
                "flavor": "too-large" if number % 50 == 1 else f"size{rng.randrange(len(fleets.SIZES))}",
                "group": "spread" if number % 101 == 0 else None,
            }
            for number in range(first, min(first + 1000, requests))
        ]
        api.post("requests/bulk/", {"requests": batch})


def logged_in(site: Installation, user: str) -> httpx.Client:
    client = httpx.Client(base_url=site.url, trust_env=False, timeout=120)
    token = client.get("/login/").cookies["csrftoken"]
    client.post("/login/", data={"username": user, "password": PASSWORD, "csrfmiddlewaretoken": token})
    return client


def measure(site: Installation, server_pid: int) -> bool:
    named = {
        "host": "hosts/host-000007",
        "zone": f"aggregates/{fleets.aggregate_id(1)}",
        "request": "requests/vm-000007",
        "flavor": "flavors/size1",
        "project": "projects/project0",
    }
    ids = {noun: site.api.get(f"{path}/")["id"] for noun, path in named.items()}
    print(f"{measuring.machine()}\n\n| Role | Page | First, ms | Median, ms | Web CPU, ms |\n|---|---|--:|--:|--:|")
    medians = []
    for user, paths in PAGES.items():
        client = logged_in(site, user)
        for path in paths:
            times, cpu_before = [], measuring.cpu_seconds([server_pid])
            for _ in range(SAMPLES):
                started = time.perf_counter()
                client.get(path.format(**ids)).raise_for_status()
                times.append(1000 * (time.perf_counter() - started))
            cpu = 1000 * (measuring.cpu_seconds([server_pid]) - cpu_before) / SAMPLES
            medians.append(statistics.median(times))
            print(f"| {user} | `{path}` | {times[0]:.0f} | {medians[-1]:.0f} | {cpu:.0f} |", flush=True)
    return max(medians) <= LIMIT_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hosts", type=int, default=10_000)
    parser.add_argument("--requests", type=int, default=100_000)
    storage = parser.add_mutually_exclusive_group()
    storage.add_argument("--postgresql", action="store_true")
    storage.add_argument("--folder", type=Path, help="keep the SQLite data here, and use it again if it is there")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = options.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        settings = {"DATABASE_URL": stack.enter_context(parts.postgres()).new_database()} if options.postgresql else {}
        site, is_new = stack.enter_context(Installation(folder, **settings)), not (folder / "data").exists()
        site.api = site.client(site.run("token", "admin").stdout.split()[-1])
        if is_new:
            fleet = pickle.dumps(fleets.flat(options.hosts, consumers=0))
            subprocess.run([sys.executable, "-m", "benchmarks.load_fleet"], input=fleet, env=site.env, check=True)
        server = site.serve()
        if is_new:
            fill(site, options.requests)
        parts.eventually(lambda: not site.api.get("requests/?status=REQUESTED_NEW&limit=1")["results"], 3600)
        sys.exit(0 if measure(site, server.pid) else 1)


if __name__ == "__main__":
    main()
