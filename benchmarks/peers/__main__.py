"""Moorage beside OpenStack: the same fleets, one PostgreSQL with fsync on, and two web processes each.

At 1,000 hosts Moorage also runs embedded: one process, on SQLite. The servers take short turns at each piece of work,
so that a machine whose speed drifts slows them alike.

python -m benchmarks.peers [--only 10000 1000 nested wide decision] [--no-peer] [--apart]
"""

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import psutil

from benchmarks import fleets, measuring
from benchmarks.measuring import Figure, Http
from benchmarks.peers import decision, placement, workloads
from benchmarks.peers.workloads import Connect
from tests import parts
from tests.placement import peer_server

TURNS = 5
SECONDS_A_TURN = 1.5
PEER = "peer"

Fleet = list[fleets.Provider]


@dataclass
class Server:
    connect: Connect
    pids: list[int]
    rest: Callable[[], Http] | None = None
    """None for the peer, which has only the Placement API."""


Servers = dict[str, Server]
Rows = Iterator[tuple[str, dict[str, Figure]]]


def in_turns(servers: Servers, measure: Callable[[Server, int], Figure | None]) -> dict[str, Figure]:
    turns = [{name: measure(server, turn) for name, server in servers.items()} for turn in range(TURNS)]
    return {name: Figure.pooled([each[name] for each in turns if each[name]]) for name in servers}


def candidates(servers: Servers, fleet: Fleet, query: Callable) -> dict[str, Figure]:
    return in_turns(servers, lambda on, turn: workloads.candidates(on.connect, fleet, query, SECONDS_A_TURN, turn))


def claims(servers: Servers, hosts: list[str], clients: int) -> dict[str, Figure]:
    return in_turns(servers, lambda on, _: workloads.single_claims(on.connect, hosts, clients, SECONDS_A_TURN))


def place(server: Server, turn: int) -> Figure | None:
    """Moorage's 10,000 requests are one backlog, so it has only the middle turn."""
    if server.rest is None:
        return workloads.place_by_candidates(server.connect, 2 * SECONDS_A_TURN)
    return workloads.place_in_bulk(server.rest(), 10_000) if turn == TURNS // 2 else None


def on_flat(servers: Servers, fleet: Fleet) -> Rows:
    size = f"{len(fleet):,} hosts"
    yield f"Candidates, {size}", candidates(servers, fleet, fleets.flat_query)
    yield f"Mixed sizes to committed claims, {size}", in_turns(servers, place)
    if len(fleet) == 1000:
        ids, roomiest = [host.id for host in fleet], max(fleet, key=lambda host: host.inventory["DISK_GB"])
        for clients in (8, 64):
            yield f"Single claims, {clients} clients", claims(servers, ids, clients)
        one_host = in_turns(servers, lambda on, _: workloads.single_claims(on.connect, [roomiest.id], seconds=0.4))
        yield "Single claims, 8 clients, one host", one_host


def on_nested(servers: Servers, fleet: Fleet) -> Rows:
    yield "Nested candidates, 1,000 trees of 7", candidates(servers, fleet, fleets.nested_query)


def on_wide(servers: Servers, fleet: Fleet) -> Rows:
    yield "Eight identical devices, six groups, peer tuned", candidates(servers, fleet, fleets.wide_query)


SCENARIOS = {
    "10000": (partial(fleets.flat, 10_000), on_flat, ""),
    "1000": (partial(fleets.flat, 1000), on_flat, ""),
    "nested": (partial(fleets.nested, 1000), on_nested, ""),
    "wide": (partial(fleets.wide, 10), on_wide, placement.TUNED_FOR_WIDE_TREES),
}


@contextmanager
def ours(postgres: parts.Postgres | None, fleet: Fleet, work: Callable, *, apart: bool) -> Iterator[Server]:
    with measuring.moorage(postgres, fleet) as moorage:
        if postgres and apart:
            moorage.serve_apart(web=2, workers=1)
        else:
            moorage.serve("up", "--workers", 2 if postgres else 1)
        measuring.await_idle(moorage.processes)
        rest = partial(Http, f"{moorage.url}/api/v1", moorage.token)
        if work is on_flat:
            workloads.place_in_bulk(rest(), 10, 10)  # The worker has started once this returns.
        connect = partial(Http, f"{moorage.url}/placement", moorage.token)
        yield Server(connect, [process.pid for process in moorage.processes], rest)


@contextmanager
def theirs(postgres: parts.Postgres, fleet: Fleet, settings: str) -> Iterator[Server]:
    with placement.running(postgres, fleet, settings) as url:
        pids = [child.pid for child in psutil.Process(os.getpid()).children() if "gunicorn" in str(child.cmdline())]
        yield Server(partial(Http, url, peer_server.TOKEN), pids)


def print_row(name: str, own: Figure, peer: Figure | None) -> None:
    ratio = f"{peer.cost / own.cost:,.1f}x" if peer else ""
    print(f"| {name} | {own} | {peer or ''} | {ratio} |", flush=True)


def compare(postgres: parts.Postgres, name: str, *, with_peer: bool, apart: bool) -> None:
    generate, work, settings = SCENARIOS[name]
    fleet, modes = generate(), {"": postgres} | ({", embedded": None} if name == "1000" else {})
    with ExitStack() as running:
        servers = {mode: running.enter_context(ours(on, fleet, work, apart=apart)) for mode, on in modes.items()}
        if with_peer:
            servers[PEER] = running.enter_context(theirs(postgres, fleet, settings))
        for row, figures in work(servers, fleet):
            for mode in modes:
                print_row(row + mode, figures[mode], figures.get(PEER))
        memory = {mode: measuring.megabytes(server.pids) for mode, server in servers.items()}
    for mode in modes:
        peer = f"{memory[PEER]:,.0f} MB | {memory[mode] / memory[PEER]:.2f} times" if with_peer else " | "
        print(f"| Memory ({name}{mode}) | {memory[mode]:,.0f} MB | {peer} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*SCENARIOS, "decision"], default=[*SCENARIOS, "decision"])
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--apart", action="store_true", help="run `web` and `worker` in place of `up --workers 2`")
    options = parser.parse_args()
    print(measuring.machine(), "\n\n| Work | Moorage | Peer | Ratio |\n|---|---|---|---|")
    with parts.postgres(durable=True) as postgres:
        for name in filter(SCENARIOS.__contains__, options.only):
            compare(postgres, name, with_peer=not options.no_peer, apart=options.apart)
    if "decision" in options.only:
        fleet = fleets.flat(10_000)
        peer = None if options.no_peer else decision.novas(fleet)
        print_row("One decision in process, 10,000 hosts", decision.ours(fleet), peer)


if __name__ == "__main__":
    main()
