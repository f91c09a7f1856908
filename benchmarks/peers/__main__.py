"""Moorage beside OpenStack: the same fleets, one PostgreSQL with fsync on, and two web processes each.

At 1,000 hosts Moorage also runs embedded: one process, on SQLite.

python -m benchmarks.peers [--only 10000 1000 nested wide decision] [--no-peer]
"""

import argparse
import os
from collections.abc import Callable
from functools import partial

import psutil

from benchmarks import fleets, measuring
from benchmarks.measuring import Figure, Http
from benchmarks.peers import decision, placement, workloads
from benchmarks.peers.workloads import Connect
from tests import parts
from tests.placement import peer_server

Fleet = list[fleets.Provider]
Figures = dict[str, Figure]


def on_flat(connect: Connect, fleet: Fleet, place: Callable[[], Figure]) -> Figures:
    size = f"{len(fleet):,} hosts"
    figures = {f"Candidates, {size}": workloads.candidates(connect, fleet, fleets.flat_query)}
    figures[f"Mixed sizes to committed claims, {size}"] = place()
    if len(fleet) == 1000:
        ids, roomiest = [host.id for host in fleet], max(fleet, key=lambda host: host.inventory["DISK_GB"])
        for clients in (8, 64):
            figures[f"Single claims, {clients} clients"] = workloads.single_claims(connect, ids, clients)
        figures["Single claims, 8 clients, one host"] = workloads.single_claims(connect, [roomiest.id], seconds=3)
    return figures


def on_nested(connect: Connect, fleet: Fleet, place: object) -> Figures:
    return {"Nested candidates, 1,000 trees of 7": workloads.candidates(connect, fleet, fleets.nested_query)}


def on_wide(connect: Connect, fleet: Fleet, place: object) -> Figures:
    return {"Eight identical devices, six groups, peer tuned": workloads.candidates(connect, fleet, fleets.wide_query)}


SCENARIOS = {
    "10000": (partial(fleets.flat, 10_000), on_flat, ""),
    "1000": (partial(fleets.flat, 1000), on_flat, ""),
    "nested": (partial(fleets.nested, 1000), on_nested, ""),
    "wide": (partial(fleets.wide, 10), on_wide, placement.TUNED_FOR_WIDE_TREES),
}


def ours(postgres: parts.Postgres | None, fleet: Fleet, work: Callable) -> tuple[Figures, float]:
    with measuring.moorage(postgres, fleet) as moorage:
        moorage.serve_apart(web=2, workers=1) if postgres else moorage.serve("up")
        measuring.await_idle(moorage.processes)
        rest = Http(f"{moorage.url}/api/v1", moorage.token)
        if work is on_flat:
            workloads.place_in_bulk(rest, 10, 10)  # The worker has started once this returns.
        connect = partial(Http, f"{moorage.url}/placement", moorage.token)
        figures = work(connect, fleet, partial(workloads.place_in_bulk, rest, 10_000))
        return figures, measuring.megabytes([process.pid for process in moorage.processes])


def theirs(postgres: parts.Postgres, fleet: Fleet, work: Callable, settings: str) -> tuple[Figures, float]:
    with placement.running(postgres, fleet, settings) as url:
        connect = partial(Http, url, peer_server.TOKEN)
        figures = work(connect, fleet, partial(workloads.place_by_candidates, connect))
        servers = [child.pid for child in psutil.Process(os.getpid()).children() if "gunicorn" in str(child.cmdline())]
        return figures, measuring.megabytes(servers)


def print_row(name: str, own: Figure, peer: Figure | None) -> None:
    ratio = f"{peer.cost / own.cost:,.1f}x" if peer else ""
    print(f"| {name} | {own} | {peer or ''} | {ratio} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*SCENARIOS, "decision"], default=[*SCENARIOS, "decision"])
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    print(measuring.machine(), "\n\n| Work | Moorage | Peer | Ratio |\n|---|---|---|---|")
    with parts.postgres(durable=True) as postgres:
        for name in filter(SCENARIOS.__contains__, options.only):
            generate, work, settings = SCENARIOS[name]
            fleet = generate()
            runs = {"": ours(postgres, fleet, work)}
            peer, peer_memory = ({}, 0) if options.no_peer else theirs(postgres, fleet, work, settings)
            if name == "1000":
                runs[", embedded"] = ours(None, fleet, work)
            for mode, (own, own_memory) in runs.items():
                for row, figure in own.items():
                    print_row(row + mode, figure, peer.get(row))
                ratio = f"{own_memory / peer_memory:.2f} times" if peer_memory else ""
                print(f"| Memory ({name}{mode}) | {own_memory:,.0f} MB | {peer_memory:,.0f} MB | {ratio} |", flush=True)
    if "decision" in options.only:
        fleet = fleets.flat(10_000)
        peer = None if options.no_peer else decision.novas(fleet)
        print_row("One decision in process, 10,000 hosts", decision.ours(fleet), peer)


if __name__ == "__main__":
    main()
