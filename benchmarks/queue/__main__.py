"""Replays a batch queue's log through the order, holds and backfill that the worker runs, with each user a project."""

import argparse
import csv
import os
from pathlib import Path
from statistics import fmean, median, quantiles

from benchmarks.queue import workload
from benchmarks.queue.replay import Replay
from scheduler.engine.queue.order import Policy

SHARED = Path(os.environ.get("MOORAGE_SHARED_DATA") or Path(__file__).parents[3] / "shared/data")
HOUR = 3600
FIRST = 3902
"""In the default log, a day on which many jobs wait and backfill."""


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.queue", description=__doc__)
    parser.add_argument("log", nargs="?", type=Path, default=SHARED / "kth-sp2/first-14000.swf", metavar="FILE.swf")
    parser.add_argument("--starts", type=Path, metavar="OUT.csv", help="write job,start in the log's seconds")
    parser.add_argument("--nodes", type=int, help="the machine's size; by default the log's MaxProcs")
    parser.add_argument("--forecast-every", type=int, default=10, metavar="N", help="of the jobs that wait; 0 for none")
    parser.add_argument("--live", action="store_true", help="play a slice through a real server too, and compare")
    parser.add_argument("--first", type=int, default=FIRST, metavar="JOB", help="the number of the slice's first job")
    parser.add_argument("--jobs", type=int, default=50, metavar="N", help="in the slice")
    options = parser.parse_args()
    if not options.log.is_file():
        raise SystemExit(f"{options.log} is absent. Name a log, or set MOORAGE_SHARED_DATA to the folder of kth-sp2/.")
    log = workload.read(options.log, options.nodes)
    if options.live:
        play_live(log, options.first, options.jobs)
        return
    result = Replay(log, Policy(), options.forecast_every).run()
    if options.starts:
        with options.starts.open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([("job", "start"), *sorted(result.starts.items())])
    waits = [result.starts[job.number] - job.submit for job in log.jobs]
    slowdown = fmean(workload.bounded_slowdown(job, result.starts[job.number]) for job in log.jobs)
    print(f"{len(log.jobs):,} jobs on {log.nodes:,} nodes, in simulated time; {log.skipped:,} skipped")
    print(f"Mean bounded slowdown  {slowdown:.1f}")
    print(f"Longest wait           {max(waits) / HOUR:.1f} h")
    print(f"Mean wait              {fmean(waits) / HOUR:.2f} h")
    report_forecasts(result)


def play_live(log, first, count):
    from benchmarks.queue import live  # It needs the tests' libraries, and the replay does not.

    for line in live.compare(live.sped_up(log, first, count)):
        print(line, flush=True)


def report_forecasts(result):
    errors = [(result.starts[job] - start) / HOUR for job, start in result.expected.items() if start is not None]
    if len(errors) > 1:
        off = list(map(abs, errors))
        in_time = fmean(error <= 0 for error in errors)
        print(f"Expected starts        given to {len(errors):,} of {len(result.expected):,} sampled jobs that waited")
        print(
            f"  off by               {median(off):.2f} h (median), {quantiles(off, n=10)[-1]:.1f} h (90th percentile)"
        )
        print(f"  started by then      {in_time:.0%}")


if __name__ == "__main__":
    main()
