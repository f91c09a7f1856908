"""Logs in the Standard Workload Format."""

import re
from dataclasses import dataclass
from pathlib import Path

SHORTEST_COUNTED_SECONDS = 10


@dataclass(frozen=True)
class Job:
    number: int
    submit: float
    run: float
    """Only the simulated host reads this."""
    nodes: int
    limit: int | None
    user: str


@dataclass(frozen=True)
class Log:
    nodes: int
    jobs: list[Job]
    skipped: int
    """Lines with no run time or no size, and jobs larger than the machine."""


def read(path: Path, nodes: int | None = None) -> Log:
    text, jobs, skipped = path.read_text(encoding="utf-8-sig", errors="replace"), [], 0
    for number, line in enumerate(text.splitlines(), 1):
        if not (fields := line.partition(";")[0].split()):
            continue
        try:
            job, submit, _, run, given, _, _, wanted, limit, _, _, user = (round(float(each)) for each in fields[:12])
        except (ValueError, OverflowError):
            raise SystemExit(f"{path}, line {number}: a job has at least 12 numbers, with spaces between.") from None
        size = wanted if wanted > 0 else given
        if run < 0 or size <= 0:
            skipped += 1
        else:
            jobs.append(Job(job, submit, min(run, limit) if limit > 0 else run, size, max(limit, 0) or None, str(user)))
    if not jobs:
        raise SystemExit(f"{path} has no jobs.")
    stated = re.search(r"^;\s*MaxProcs:\s*(\d+)", text, re.M) or re.search(r"^;\s*MaxNodes:\s*(\d+)", text, re.M)
    nodes = nodes or (int(stated[1]) if stated else max(100, *(job.nodes for job in jobs)))
    fitting = sorted((job for job in jobs if job.nodes <= nodes), key=lambda job: job.submit)
    return Log(nodes, fitting, skipped + len(jobs) - len(fitting))


def bounded_slowdown(job: Job, start: float) -> float:
    return max(1, (start - job.submit + job.run) / max(job.run, SHORTEST_COUNTED_SECONDS))
