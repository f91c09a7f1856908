"""The room that each aggregate keeps for failures, and whether it is all there."""

from collections.abc import Collection, Mapping

from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine import columns, reserves, units
from scheduler.engine.reserves import Layout
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Topology
from scheduler.queries.accounting import snapshots

MAX_HOSTS_LISTED = 20


class ReserveView(TypedDict):
    aggregate: str
    aggregate_id: str
    loss: str
    """What it is kept for, such as "any 2 hosts"."""
    hosts: int
    """Those in service."""
    needed: dict[str, int]
    kept: dict[str, int]
    short: dict[str, int]
    """What the loss would need beyond all that is free."""
    kept_on: list[str]
    """The first of the hosts on which the room is kept."""
    problem: str | None


def describe(actor: Actor) -> list[ReserveView]:
    actor.require_fleet_view()
    return views(snapshots.current())


def views(snapshot: Snapshot) -> list[ReserveView]:
    kept = snapshot.kept_room()
    found = [_view(snapshot.topology, layout) for layout in kept.layouts.values()] if kept else []
    return sorted(found, key=lambda each: each["aggregate"])


def _view(topology: Topology, layout: Layout) -> ReserveView:
    def named(amounts: Counts) -> dict[str, int]:
        return {name: n for name, n in zip(columns.resource_classes(topology), amounts.tolist(), strict=True) if n}

    reserve, slots = layout.reserve, layout.slots[layout.amounts.any(axis=0)]
    return ReserveView(
        aggregate=reserve.aggregate.name,
        aggregate_id=reserve.aggregate.id,
        loss=reserve.loss,
        hosts=len(reserve.hosts),
        needed=named(reserve.needed),
        kept=named(layout.amounts.sum(axis=1)),
        short=named(layout.short),
        kept_on=[topology.at(slot).name for slot in slots[:MAX_HOSTS_LISTED].tolist()],
        problem=_problem(topology, layout),
    )


def _problem(topology: Topology, layout: Layout) -> str | None:
    reserve = layout.reserve
    if not len(reserve.hosts):
        return "It has no host in service."
    if not reserve.keepable.any():
        return f"Losing {reserve.loss} could take all of its hosts, so no room is kept."
    if short := reserves.shortfall(topology, layout):
        return f"It lacks {_said(short)}."
    if reserve.scope != columns.HOST_SCOPE and not topology.flags(columns.places, reserve.scope)[reserve.hosts].any():
        return f"None of its hosts has the key '{reserve.scope}', so room is kept for only one host."
    return None


def breaches(before: Snapshot, after: Snapshot, closed: Collection[str] = ()) -> list[str]:
    """A sentence for each reserve that a change leaves short. `closed` are hosts that it takes out of service."""
    return [
        f"Aggregate {reserve.aggregate.name} would lack {_said(lacks)} for the loss of {reserve.loss}."
        for reserve, lacks in reserves.broken(before.kept_room(), after.kept_room(), closed)
    ]


def _said(amounts: Mapping[str, int]) -> str:
    return " and ".join(f"{units.amount(name, amount)} {units.noun(name)}" for name, amount in amounts.items())
