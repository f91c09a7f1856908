"""Small writes and reads beside an import of 100,000 rows. It exits 1 if any failed."""

import argparse
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import fleets, measuring
from benchmarks.measuring import Failed, Http
from tests import parts
from tests.installation import Installation

FILES = {
    "hosts": ("name,vcpus,memory_mb,disk_gb", "imported-{},64,262144,2000"),
    "requests": ("name,vcpus,memory_mb,disk_gb", "imported-{},1,2048,20"),
}


def beside_import(moorage: Installation, kind: str, rows: int) -> int:
    """Returns how many of the small calls failed."""
    over, (header, row) = threading.Event(), FILES[kind]
    file = "\n".join([header, *map(row.format, range(rows))]).encode()

    def keep_calling(method: str, path: str, body: object) -> tuple[int, int, float]:
        http, failed, seconds = Http(f"{moorage.url}/api/v1", moorage.token), 0, []
        while not over.wait(0.1):
            try:
                http.call(method, path, body)
            except Failed:
                failed += 1
            seconds.append(http.seconds)
        return failed, len(seconds), max(seconds)

    calls = {"writes": ("POST", "/requests/", {"resources": {"VCPU": 1}}), "reads": ("GET", "/flavors/", None)}
    with ThreadPoolExecutor(2) as pool:
        callers, began = {name: pool.submit(keep_calling, *call) for name, call in calls.items()}, time.monotonic()
        try:
            upload = Http(f"{moorage.url}/api/v1", moorage.token, timeout=900)
            assert upload.call("POST", f"/import/{kind}/", file)["created"] == rows
        finally:
            over.set()
    print(f"  {rows:,} {kind} in {time.monotonic() - began:.0f} s", end="")
    for name, caller in callers.items():
        print("; {1:,} {3}, {0} failed, longest {2:.1f} s".format(*caller.result(), name), end="")
    print(flush=True)
    return sum(caller.result()[0] for caller in callers.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows, failed = parser.parse_args().rows, 0
    print(measuring.machine())
    with parts.postgres(durable=True) as postgres:
        for database in (None, postgres):
            print("Production" if database else "Embedded")
            with measuring.moorage(database, fleets.flat(10)) as moorage:
                moorage.serve_apart(web=2, workers=1) if database else moorage.serve("up")
                failed += sum(beside_import(moorage, kind, rows) for kind in FILES)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
