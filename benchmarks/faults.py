"""Long fault rounds: `python -m benchmarks.faults`. Exits 1 if anything was lost or wrong."""

import argparse
import sys
import tempfile
import time
from collections import Counter

from benchmarks.measuring import machine
from tests.faults import clusters
from tests.faults.rounds import Round


def play(mode: str, faults: int, seed: int) -> bool:
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, getattr(clusters, mode)(folder) as cluster:
        round = Round(cluster, seed)
        findings = round.play(faults)
        log = cluster.installation.log()
    print(f"{mode}, seed {seed}: {len(findings)} findings in {time.monotonic() - began:.0f} s")
    for what, kinds in (
        ("faults", round.faults),
        ("writes", round.record.acknowledged),
        ("retries", round.record.retried),
    ):
        print(f"  {len(kinds):,} {what}: {', '.join(f'{count:,} {kind}' for kind, count in Counter(kinds).items())}")
    if findings:
        print(
            *findings[:50], "The log's last errors:", *[e for e in log.splitlines() if "Traceback" in e][-3:], sep="\n"
        )
    else:
        print(f"  {len(round.ending.events):,} events, each read by socket and by polling", flush=True)
    return not findings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--production", type=int, default=105, metavar="FAULTS")
    parser.add_argument("--embedded", type=int, default=30, metavar="FAULTS")
    parser.add_argument("--seed", type=int, default=2)
    options = vars(parser.parse_args())
    clean = [play(mode, options[mode], options["seed"]) for mode in ("production", "embedded") if options[mode]]
    print(machine())
    sys.exit(not all(clean))


if __name__ == "__main__":
    main()
