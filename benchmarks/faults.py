"""Long fault rounds: `python -m benchmarks.faults`. Exits 1 if anything was lost or wrong."""

import argparse
import logging
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable

from benchmarks.measuring import machine
from tests.faults import clusters
from tests.faults.guest_rounds import GuestRound
from tests.faults.rounds import Round

DEFAULT_FAULTS = {"production": 33, "forked": 33, "embedded": 21, "production-agents": 50, "embedded-agents": 50}


def play(mode: str, faults: int, seed: int) -> bool:
    began, (kind, _, agents) = time.monotonic(), mode.partition("-")
    with tempfile.TemporaryDirectory() as folder, getattr(clusters, kind)(folder, for_agents=bool(agents)) as cluster:
        round = (GuestRound if agents else Round)(cluster, seed)
        findings = round.play(round.schedule(faults) if isinstance(round, GuestRound) else faults)
        log = cluster.installation.log()
    print(f"{mode}, seed {seed}: {len(findings)} findings in {time.monotonic() - began:.0f} s")
    _count("faults", round.faults)
    _count("writes", round.record.acknowledged)
    _count("retries", round.record.retried)
    if isinstance(round, GuestRound):
        _count("steps in reviews", round.record.settled)
        _count("changes to guests", round.witness.seen.elements())
    elif not findings:
        print(f"  {len(round.ending.events):,} events, each read by socket and by polling")
    if findings:
        errors = [line[-1000:] for line in log.splitlines() if "Traceback" in line]
        print(*findings[:50], f"The last faults: {round.faults[-5:]}", "The log's last errors:", *errors[-3:], sep="\n")
    sys.stdout.flush()
    return not findings


def _count(what: str, kinds: Iterable[str]) -> None:
    counts = Counter(kinds)
    print(f"  {counts.total():,} {what}: {', '.join(f'{count:,} {kind}' for kind, count in counts.most_common())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for mode, faults in DEFAULT_FAULTS.items():
        parser.add_argument(f"--{mode}", dest=mode, type=int, default=faults, metavar="FAULTS")
    parser.add_argument("--seed", type=int, default=2)
    options = vars(parser.parse_args())
    logging.getLogger("scheduler.agent").setLevel(logging.ERROR)  # The agents would tell of every fault.
    clean = [play(mode, options[mode], options["seed"]) for mode in DEFAULT_FAULTS if options[mode]]
    print(machine())
    sys.exit(not all(clean))


if __name__ == "__main__":
    main()
