"""A backlog of 10,000 requests on 10,000 hosts, and how much of the time the ledger's lock is held."""

import signal
import time
from collections.abc import Iterator

import psycopg

from benchmarks import fleets, measuring
from benchmarks.measuring import Http
from benchmarks.peers import workloads
from tests import parts

BACKLOG = 10_000
LOCK_AND_QUEUE = """
    SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'scheduler_ledger'::regclass AND mode = 'RowShareLock'),
           EXISTS (SELECT FROM scheduler_request WHERE status = 'REQUESTED_NEW')
"""


def measure(postgres: parts.Postgres) -> Iterator[str]:
    with measuring.moorage(postgres, fleets.flat(10_000)) as moorage:
        moorage.serve_apart(web=1, workers=0)
        workers = []
        for count in (1, 2, 4):
            http = Http(f"{moorage.url}/api/v1", moorage.token)
            workers += [moorage.start("worker") for _ in range(count - len(workers))]
            # Each worker loads the fleet at its first request.
            for _ in range(12 * count):
                http.call("POST", "/requests/", {"resources": {"VCPU": 1}})
                time.sleep(0.3)
            parts.eventually(lambda: not moorage.api.all("requests/?status=REQUESTED_NEW"))
            for worker in workers:
                worker.send_signal(signal.SIGSTOP)
            try:
                for body in workloads.mixed_bulks(BACKLOG, 1000):
                    http.call("POST", "/requests/bulk/", body)
            finally:
                for worker in workers:
                    worker.send_signal(signal.SIGCONT)
            started, held = time.monotonic(), []
            with psycopg.connect(moorage.env["MOORAGE_DATABASE_URL"], autocommit=True) as database:
                while (sample := database.execute(LOCK_AND_QUEUE).fetchone())[1]:
                    held.append(sample[0])
                    time.sleep(0.02)
            rate = BACKLOG / (time.monotonic() - started)
            yield f"{count} workers: {rate:,.0f} placed/s, lock held {sum(held) / len(held):.0%} of the time"
