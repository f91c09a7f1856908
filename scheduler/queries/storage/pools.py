"""A pool is a provider of its own kind. Its name, capacity and aggregate are those that Placement clients see."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from uuid import UUID

import numpy as np
from django.db.models import Q, QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.engine import columns, records
from scheduler.engine.records import DISK, STORAGE
from scheduler.engine.rules import storage
from scheduler.engine.topology import Mask, Topology
from scheduler.models import Provider, Request, Status, Volume
from scheduler.queries import lookup
from scheduler.queries.accounting import snapshots
from scheduler.queries.filters import NamedFilters
from scheduler.redaction import Private, redacted


class PoolView(TypedDict):
    id: UUID
    """Also its UUID as a sharing provider in the Placement API."""
    name: str
    capacity_gb: Private[int]
    used_gb: Private[int]
    free_gb: Private[int]
    """Less what is held for waiting requests."""
    aggregate: Private[str]
    path: Private[str]
    hosts_ready: Private[int]
    hosts_not_ready: Private[int]
    """`hosts/` under the pool says why."""
    created_at: datetime


class MountView(TypedDict):
    host_id: UUID
    host: str
    state: Literal["proved", "no_agent", "down", "not_mounted"]
    problem: str | None


Filters = NamedFilters


def rows() -> QuerySet[Provider]:
    return Provider.objects.filter(kind=STORAGE)


def visible(actor: Actor) -> QuerySet[Provider]:
    """An agent is told of its own pools with its work."""
    return rows().none() if actor.host_id else rows()


def find(actor: Actor, reference: str) -> Provider:
    return lookup.find(visible(actor), reference, "pool")


def _in_state(topology: Topology, state: str) -> Mask:
    return topology.where(lambda each: each == state, columns.attribute, "state")


def _hosts(topology: Topology, mask: Mask, most: int | None = None) -> list[records.Provider]:
    return [topology.at(slot) for slot in np.flatnonzero(mask)[:most].tolist()]


def agents_of(topology: Topology, pool: records.Provider) -> list[records.Provider]:
    return _hosts(topology, storage.served(topology, pool) & _in_state(topology, Provider.State.UP))


def able_agents(topology: Topology, pool: records.Provider, most: int) -> list[records.Provider]:
    """Hosts that are up, and have it mounted."""
    return _hosts(topology, _ready(topology, pool) & _in_state(topology, Provider.State.UP), most)


def _ready(topology: Topology, pool: records.Provider) -> Mask:
    return (
        storage.served(topology, pool) & ~storage.unproved(topology, pool) & ~_in_state(topology, Provider.State.DOWN)
    )


def users(pool_id: UUID) -> QuerySet[Request]:
    """The requests that have a disk in the pool, or are to get one."""
    attached = Volume.objects.filter(pool_id=pool_id).exclude(request=None).values("request_id")
    return Request.objects.filter(Q(root_pool_id=pool_id) | Q(id__in=attached)).exclude(status=Status.DELETED)


def has_files(pool_id: UUID) -> bool:
    """Whether agents have put anything there."""
    with_agents = users(pool_id).filter(host__agent__isnull=False)
    return with_agents.exists() or Volume.objects.filter(pool_id=pool_id, made=True).exists()


def _mount(pool: records.Provider, host: records.Provider) -> MountView:
    view = MountView(host_id=UUID(host.id), host=host.name, state="proved", problem=storage.mount_problem(pool, host))
    if host.state != Provider.State.UP:
        view["state"] = "no_agent" if host.state == Provider.State.UNMANAGED else "down"
    elif view["problem"]:
        view["state"] = "not_mounted"
    return view


def not_mounted(topology: Topology) -> list[str]:
    """The names of the pools that a host which is up does not have mounted."""
    every = map(topology.at, columns.storage_pools(topology))
    return [
        pool.name for pool in every if (storage.unproved(topology, pool) & _in_state(topology, Provider.State.UP)).any()
    ]


def mounts(actor: Actor, pool: Provider) -> list[MountView]:
    """Those with a problem come first."""
    actor.require_fleet_view()
    topology = snapshots.current().topology
    if str(pool.id) not in topology.slots:
        return []
    record = topology.provider(str(pool.id))
    found = (_mount(record, host) for host in _hosts(topology, storage.served(topology, record)))
    return sorted(found, key=lambda each: (not each["problem"], each["host"]))


@redacted
def describe(actor: Actor, pools: Sequence[Provider]) -> list[PoolView]:
    snapshot, views = snapshots.current(), []
    topology = snapshot.topology
    for row in pools:
        if (slot := topology.slots.get(str(row.id))) is None:
            continue  # It was deleted a moment ago.
        pool = topology.at(slot)
        served, ready = int(storage.served(topology, pool).sum()), int(_ready(topology, pool).sum())
        views.append(
            PoolView(
                id=row.id,
                name=pool.name,
                capacity_gb=pool.inventories[DISK].total,
                used_gb=snapshot.used(DISK).item(slot),
                free_gb=storage.room_in(snapshot, pool.id),
                aggregate=topology.aggregates[min(pool.aggregates)].name,
                path=pool.facts[storage.PATH],
                hosts_ready=ready,
                hosts_not_ready=served - ready,
                created_at=row.created_at,
            )
        )
    return views
