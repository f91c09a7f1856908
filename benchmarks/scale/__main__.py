"""Moorage alone, on PostgreSQL with fsync on: latency, a very large fleet, a long queue, idle cost and workers.

python -m benchmarks.scale [--only latency size queue idle workers]
"""

import argparse

from benchmarks import measuring
from benchmarks.scale import idle, latency, queue, size, workers
from tests import parts

MEASURES = {"latency": latency, "size": size, "queue": queue, "idle": idle, "workers": workers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    chosen = parser.parse_args().only
    print(measuring.machine())
    with parts.postgres(durable=True) as postgres:
        for name in chosen:
            print(f"\n{MEASURES[name].__doc__}")
            for line in MEASURES[name].measure(postgres):
                print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
