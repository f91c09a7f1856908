"""Freeing one slot on a full host: from the delete until the oldest waiting request has it."""

import time
from collections.abc import Iterator

from benchmarks import measuring
from benchmarks.measuring import Figure, Http
from tests import parts

ROUNDS = 30


def measure(postgres: parts.Postgres) -> Iterator[str]:
    for waiting in (50, 50_000):
        with measuring.moorage(postgres, []) as moorage:
            moorage.serve_apart(web=1, workers=1)
            moorage.api.host("only", cpus=1)
            # Five sizes, all of which fit the one slot.
            wanted = [{"name": f"r{n}", "resources": {"VCPU": 1, "MEMORY_MB": 1 + n % 5}} for n in range(waiting + 1)]
            for start in range(0, len(wanted), 1000):
                moorage.api.post("requests/bulk/", {"requests": wanted[start : start + 1000]})
            parts.eventually(lambda: moorage.api.get(f"requests/r{waiting}/")["status"] == "WAITING", 900)  # noqa: B023
            http, samples = Http(f"{moorage.url}/api/v1", moorage.token), []
            for number in range(ROUNDS):
                started = time.perf_counter()
                http.call("DELETE", f"/requests/r{number}/?force=true")
                while not http.call("GET", f"/requests/r{number + 1}/")["host"]:
                    time.sleep(0.002)
                samples.append(time.perf_counter() - started)
                time.sleep(0.1)
        yield f"{waiting:,} waiting: {Figure(samples)}"
