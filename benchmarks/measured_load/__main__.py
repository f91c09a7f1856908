"""What measured load costs a decision, and an idle server.

python -m benchmarks.measured_load [--only decisions idle]
"""

import argparse

from benchmarks import measuring
from benchmarks.measured_load import decisions, idle

MEASURES = {"decisions": decisions, "idle": idle}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    chosen = parser.parse_args().only
    print(measuring.machine())
    for name in chosen:
        print(f"\n{MEASURES[name].__doc__}")
        for line in MEASURES[name].measure():
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
