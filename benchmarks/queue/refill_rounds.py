"""The measured half of `refill`. It uses only what the release has too: REST, the task and the table of requests."""
# ruff: noqa: E402

import io
import json
import os
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import timedelta
from statistics import median
from unittest import mock

import django

TOKEN = "benchmark" * 5
os.environ |= {"MOORAGE_DATA_DIR": sys.argv[1], "MOORAGE_BOOTSTRAP_TOKEN": TOKEN}
django.setup()

from django.core.management import call_command
from django.db import connection, transaction
from django.test.utils import setup_test_environment
from django.utils import timezone

from scheduler import models, tasks
from scheduler.models import Request
from tests.clients import Api

PROJECTS, HOSTS, SLOTS_PER_HOST = 200, 100, 2
# By a project's number, the memory that its requests ask for. Every size fits every slot.
SIZES: dict[str, Callable[[int], list[int]]] = {
    "one of five sizes a project": lambda project: [1 + project % 5],
    "a different size a project": lambda project: [1 + project],
    "five sizes in each project": lambda project: [1, 2, 3, 4, 5],
}
HOURS_WAITED = (0, 13, 49)
api = Api.in_process(TOKEN)


def submit(wanted: list[tuple[str, int, int]]) -> None:
    requests = [
        {"name": name, "project": f"p{project}", "resources": {"VCPU": 1, "MEMORY_MB": memory}}
        for name, project, memory in wanted
    ]
    api.post("requests/bulk/", {"requests": requests})
    tasks.schedule_pending()


def fill_the_fleet() -> None:
    for number in range(HOSTS):
        api.host(f"h{number}", SLOTS_PER_HOST)
    for number in range(PROJECTS):
        api.post("projects/", {"name": f"p{number}"})
    submit([(f"running-{number}", number % PROJECTS, 1) for number in range(HOSTS * SLOTS_PER_HOST)])


def fill_the_queue(sizes: Callable[[int], list[int]], waiting: int) -> None:
    """The first of each size is submitted, and those behind it are copies of its row."""
    firsts = [(f"first-{memory}", project, memory) for project in range(PROJECTS) for memory in sizes(project)]
    submit(firsts)
    own = {"id": "lower(hex(randomblob(16)))", "name": "name || '-' || %s", "sequence": "sequence + 1000000 * %s"}
    columns = [*own, *(f'"{field.column}"' for field in Request._meta.concrete_fields if field.column not in own)]
    table, values = Request._meta.db_table, ", ".join(own.get(column, column) for column in columns)
    originals = f"FROM {table} WHERE status = 'WAITING' AND sequence < 1000000"
    copies = [(number, number) for number in range(1, waiting // len(firsts))]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} {originals}", copies)


def refill(name: str) -> tuple[float, float]:
    commits, commit = [], connection.commit
    placed = Request.objects.filter(status="SCHEDULED_DEPLOY")

    def commit_and_look() -> None:
        commit()
        commits.append((time.process_time(), placed.count()))

    began = time.process_time()
    api.delete(f"requests/{name}/?force=true", 202)
    with mock.patch.object(connection, "commit", commit_and_look):
        tasks.schedule_pending()
    refilled = next(moment for moment, count in commits if count == HOSTS * SLOTS_PER_HOST)
    return refilled - began, time.process_time() - began


def main(waiting: int, rounds: int) -> None:
    setup_test_environment()
    with redirect_stdout(io.StringIO()):
        call_command("token", "admin")
    fill_the_fleet()
    full_fleet, now = sqlite3.connect(":memory:"), timezone.now
    connection.connection.backup(full_fleet)
    for label, sizes in SIZES.items():
        full_fleet.backup(connection.connection)
        fill_the_queue(sizes, waiting)
        running = (f"running-{number}" for number in range(HOSTS * SLOTS_PER_HOST))
        for hours in HOURS_WAITED:
            with mock.patch.object(timezone, "now", lambda hours=hours: now() + timedelta(hours=hours)):
                _, *times = (refill(next(running)) for _ in range(1 + rounds))
            refilled, rested = map(median, zip(*times, strict=True))
            holds = models.Hold.objects.count() if hasattr(models, "Hold") else 0
            result = {"case": f"{label}, waited {hours} h", "holds": holds}
            print(json.dumps(result | {"refilled": refilled, "rested": rested}), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[2:]))
