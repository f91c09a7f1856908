"""A worker on ever larger fleets, with twelve claims a host."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import fleets, measuring
from benchmarks.measuring import Http
from benchmarks.peers import workloads
from tests import parts


def measure(postgres: parts.Postgres) -> Iterator[str]:
    for hosts in (10_000, 100_000):
        fleet = fleets.flat(hosts, consumers=4)
        with measuring.moorage(postgres, fleet) as moorage:
            moorage.serve("web")
            moorage.api.request("first")
            started = time.monotonic()
            worker = moorage.start("worker")
            parts.eventually(lambda: moorage.api.get("requests/first/")["host"], 300)
            cold_start = time.monotonic() - started
            rate = workloads.place_in_bulk(Http(f"{moorage.url}/api/v1", moorage.token), 3000).per_second
            peak = int(Path(f"/proc/{worker.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
            connect = partial(Http, f"{moorage.url}/placement", moorage.token)
            candidates = workloads.candidates(connect, fleet, fleets.flat_query)
        yield (
            f"{hosts:,} hosts: first placement {cold_start:.1f} s after the worker is started, peak {peak:,.0f} MB, "
            f"{rate:,.0f} placed/s, candidates {candidates}"
        )
