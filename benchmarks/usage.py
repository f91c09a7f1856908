"""Reports over a year of usage: python -m benchmarks.usage [--intervals N] [--postgresql]

The intervals are generated and written straight into the tables. The reports are asked of a running server.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from uuid import UUID

from tests import parts
from tests.installation import Installation

YEAR = 365 * 86400
PROJECTS, FLAVORS, ZONES = 30, 20, 3
AT_ONCE = 50_000


def fill(count: int, end: float) -> None:
    import django

    django.setup()
    from django.db import transaction

    from scheduler.actions.usage import intervals
    from scheduler.db import rows
    from scheduler.models import Project, UsageGroup, UsageInterval

    chance = random.Random(1)
    groups = [
        intervals.group(str(id), "request", f"f{n}", f"z{zone}", {"VCPU": n, "MEMORY_MB": 4096 * n, "DISK_GB": 20 * n})
        for id in Project.objects.exclude(name="admin").values_list("id", flat=True)
        for n in range(1, FLAVORS + 1)
        for zone in range(ZONES)
    ]
    rows.insert_values(UsageGroup, groups)
    for first in range(0, count, AT_ONCE):
        some = []
        for number in range(first, min(first + AT_ONCE, count)):
            start = end - YEAR + YEAR * number / count
            subject, group = UUID(int=chance.getrandbits(128)), chance.choice(groups)
            times = {"start": start, "end": min(end, start + chance.expovariate(1 / 86400))}
            some.append({"group_id": group["id"], "subject": subject, "name": f"r{number}"} | times)
        with transaction.atomic():
            rows.insert_values(UsageInterval, some)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--intervals", type=int, default=1_000_000)
    parser.add_argument("--postgresql", action="store_true")
    options, end = parser.parse_args(), int(time.time())
    with ExitStack() as running:
        settings = (
            {"DATABASE_URL": running.enter_context(parts.postgres()).new_database()} if options.postgresql else {}
        )
        site = running.enter_context(Installation(running.enter_context(tempfile.TemporaryDirectory()), **settings))
        site.serve("web")
        site.api.post("import/projects/", [{"name": f"p{n}"} for n in range(PROJECTS)], 200)
        script = f"from benchmarks.usage import fill; fill({options.intervals}, {end})"
        env = site.env | {"DJANGO_SETTINGS_MODULE": "portal.settings"}
        subprocess.run([sys.executable, "-c", script], env=env, check=True)
        start = datetime.fromtimestamp(end - YEAR, UTC).date()
        print(f"{options.intervals:,} intervals. Seconds for a year: the first call, and the median of 5.")
        queries = [*(f"?by={by}" for by in ("project", "flavor", "zone", "request")), "?by=request&project=p1"]
        for query in [*queries, "history/?", "history/?project=p1"]:
            times = []
            for _ in range(5):
                began = time.perf_counter()
                site.api.get(f"usage/{query}&start={start}")
                times.append(time.perf_counter() - began)
            print(f"usage/{query:28}{times[0]:8.2f}{statistics.median(times):8.2f}", flush=True)


if __name__ == "__main__":
    main()
