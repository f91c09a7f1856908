"""From the delete that frees one slot of a full fleet until a waiting request has it, in CPU time on SQLite."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def measure(checkout: Path, options: list[str]) -> subprocess.Popen[str]:
    """The rounds run as a script, so that they import Moorage from that checkout."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MOORAGE_")}
    env |= {"PYTHONPATH": str(checkout.resolve()), "DJANGO_SETTINGS_MODULE": "portal.settings"}
    command = [sys.executable, "-P", str(HERE / "refill_rounds.py"), *options]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.queue.refill", description=__doc__)
    parser.add_argument("other", nargs="?", type=Path, metavar="CHECKOUT", help="another version to compare with")
    parser.add_argument("--waiting", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if options.other and not (options.other / "manage.py").is_file():
        raise SystemExit(f"{options.other} is not a checkout of Moorage.")
    print(f"{options.waiting:,} waiting in 200 projects. Median CPU time until refilled (and until the worker rests)")
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            measure(checkout, [f"{folder}/{number}", str(options.waiting), str(options.rounds)])
            for number, checkout in enumerate(filter(None, [HERE.parents[1], options.other]))
        ]
        for lines in zip(*(run.stdout or () for run in runs), strict=False):
            ours, *others = map(json.loads, lines)
            compared = "".join(f"  other {_times(each)}  {ours['refilled'] / each['refilled']:.2f}x" for each in others)
            print(f"{ours['case']:44} {ours['holds']:2} holds  {_times(ours)}{compared}", flush=True)
        if {run.wait() for run in runs} != {0}:
            raise SystemExit("A run failed.")


def _times(result: dict[str, float]) -> str:
    return f"{1000 * result['refilled']:4.0f} ms ({1000 * result['rested']:4.0f})"


if __name__ == "__main__":
    main()
