"""Plays a slice of a log, sped up, through a real server with one simulated host, and compares it with the replay."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import combinations
from math import ceil
from statistics import fmean, median

from benchmarks import measuring
from benchmarks.queue.replay import Replay
from benchmarks.queue.workload import Job, Log
from scheduler.engine.queue.order import Policy
from scheduler.engine.records import SECOND
from tests.installation import Installation
from tests.parts import eventually

SPEED = 720
"""A day takes two minutes, and a hold is earned in one."""
POLICY = Policy(hold_after=Policy().hold_after // SPEED, linger=5 * SECOND)
"""The time that a host has to report a guest gone does not shrink with the log's."""
POLL_SECONDS, PATIENCE_SECONDS = 0.2, 120


def sped_up(log: Log, first: int, count: int) -> Log:
    """So many jobs from that job number on, for a machine that starts empty. Limits are whole seconds."""
    jobs = [job for job in log.jobs if job.number >= first][:count]
    if len(jobs) < 2:
        raise SystemExit(f"The log has fewer than two jobs from number {first} on. Choose another with --first.")
    faster = [
        replace(
            job,
            submit=(job.submit - jobs[0].submit) / SPEED,
            run=job.run / SPEED,
            limit=job.limit and ceil(job.limit / SPEED),
        )
        for job in jobs
    ]
    return Log(log.nodes, faster, 0)


class LiveRun:
    """Users submit each job at its time, and delete it once it has run. The host's agent reports it gone."""

    def __init__(self, moorage: Installation, log: Log) -> None:
        self.moorage, self.log, self.http = moorage, log, measuring.Http(f"{moorage.url}/api/v1", moorage.token)
        self.jobs = {f"job-{job.number}": job for job in log.jobs}
        self.times: dict[str, dict[int, float]] = {"created": {}, "placed": {}, "gone": {}}
        self.held: set[int] = set()
        self._ids: dict[int, str] = {}
        self._after = self._began = 0.0

    def play(self, seconds: float) -> None:
        self._set_up()
        self._began, unsent, deleted = time.time(), list(self.log.jobs), set[int]()
        while len(placed := self.times["placed"]) < len(self.jobs):
            if self._now() > seconds + PATIENCE_SECONDS:
                raise SystemExit(f"Only {len(placed)} of {len(self.jobs)} jobs started.\n{self.moorage.log()}")
            while unsent and unsent[0].submit <= self._now():
                self._submit(unsent.pop(0))
            ends = {job.number: placed[job.number] + job.run for job in self.log.jobs if job.number in placed}
            for number in (each for each, end in ends.items() if end <= self._now() and each not in deleted):
                self.http.call("DELETE", f"/requests/{self._ids[number]}/")
                deleted.add(number)
            self._read_events()
            due = [*(job.submit for job in unsent[:1]), *(ends[number] for number in ends.keys() - deleted)]
            time.sleep(max(min([POLL_SECONDS, *(moment - self._now() for moment in due)]), 0))

    def as_it_happened(self) -> Log:
        """The slice with the moments at which the server stored each job, and heard that it was gone."""
        created, placed, gone = self.times.values()
        runs = {number: end - placed[number] for number, end in gone.items()}
        jobs = [replace(job, submit=created[job.number], run=runs.get(job.number, job.run)) for job in self.log.jobs]
        return replace(self.log, jobs=jobs)

    def _set_up(self) -> None:
        api = self.moorage.api
        options = ["--driver", "simulated", "--inventory", f"VCPU={self.log.nodes}", "--delay", 0]
        self.moorage.agent("machine", *options, token=self.moorage.join_token())
        for user in sorted({job.user for job in self.log.jobs}):
            api.post("projects/", {"name": f"user-{user}"})
        [host] = eventually(lambda: [host for host in api.all("hosts/") if host["state"] == "up"], 120)
        assert host["capacity"]["VCPU"] == self.log.nodes, host

    def _now(self) -> float:
        return time.time() - self._began

    def _submit(self, job: Job) -> None:
        body = {"name": f"job-{job.number}", "project": f"user-{job.user}", "resources": {"VCPU": job.nodes}}
        self._ids[job.number] = self.http.call("POST", "/requests/", body | {"max_runtime": job.limit})["id"]

    def _read_events(self) -> None:
        steps = {"REQUESTED_NEW": "created", "SCHEDULED_DEPLOY": "placed", "DELETED": "gone"}
        for event in self.http.call("GET", f"/events/?after={self._after:.0f}&limit=1000")["results"]:
            self._after, data = event["revision"], event["data"]
            if job := self.jobs.get(data.get("name")):
                if step := steps.get(data.get("status")):
                    moment = datetime.fromisoformat(event["time"]).timestamp() - self._began
                    self.times[step].setdefault(job.number, moment)
                if event["type"] == "hold":
                    self.held.add(job.number)


def compare(log: Log) -> Iterator[str]:
    replayed = Replay(log, POLICY).run().starts
    seconds = max(replayed.values())
    yield f"{len(log.jobs)} jobs at {SPEED} times their speed, which takes {seconds:.0f} s; {measuring.machine()}"
    settings = {"HOLD_AFTER_SECONDS": POLICY.hold_after // SECOND, "OVERDUE_SECONDS": POLICY.linger // SECOND}
    with tempfile.TemporaryDirectory() as folder, Installation(folder, **settings) as moorage:
        moorage.serve()
        live = LiveRun(moorage, log)
        live.play(seconds)
    starts, happened = live.times["placed"], live.as_it_happened()
    yield f"Server  {_waits(happened, starts)}; {len(live.held)} had room held"
    yield f"Replay  {_waits(log, replayed)}"
    yield f"Beside the replay of the slice: {_agreement(starts, replayed)}"
    yield f"With the server's own submit and run times: {_agreement(starts, Replay(happened, POLICY).run().starts)}"


def _waits(log: Log, starts: dict[int, float]) -> str:
    waits = [starts[job.number] - job.submit for job in log.jobs]
    passing = {later for earlier, later in combinations(log.jobs, 2) if starts[earlier.number] > starts[later.number]}
    return f"mean wait {fmean(waits):.1f} s; {sum(wait > 2 for wait in waits)} waited over 2 s; {len(passing)} overtook"


def _agreement(live: dict[int, float], replayed: dict[int, float]) -> str:
    # Jobs that one pass places have the same start, and either order of them agrees.
    swapped = [(a, b) for a, b in combinations(live, 2) if (live[a] - live[b]) * (replayed[a] - replayed[b]) < 0]
    pairs, apart = len(live) * (len(live) - 1) // 2, [abs(live[job] - replayed[job]) for job in live]
    return (
        f"{_longest_common_order(live, replayed)} of {len(live)} jobs start in the same order "
        f"({1 - len(swapped) / pairs:.1%} of pairs); starts differ by {median(apart):.2f} s (median), "
        f"{max(apart):.1f} s at most"
    )


def _longest_common_order(live: dict[int, float], replayed: dict[int, float]) -> int:
    ending_with: dict[int, int] = {}
    for job in sorted(live, key=lambda job: (live[job], replayed[job])):
        before = (length for earlier, length in ending_with.items() if replayed[earlier] <= replayed[job])
        ending_with[job] = 1 + max(before, default=0)
    return max(ending_with.values())
