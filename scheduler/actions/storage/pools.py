"""Pools, and the guard that keeps them whole whichever API edits their providers or aggregates."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Annotated
from uuid import UUID

from django.db.models import Q
from pydantic import AfterValidator, Field

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import agents, providers
from scheduler.engine import columns, records
from scheduler.engine.records import DISK, SHARED_POOL_TRAIT, STORAGE
from scheduler.engine.rules import storage
from scheduler.engine.rules.storage import DIRECTORY, PATH
from scheduler.errors import Conflict
from scheduler.inputs import Amount, Input, Line, Name, Reference
from scheduler.models import Aggregate, Consumer, Provider
from scheduler.queries import lookup
from scheduler.queries.storage import pools
from scheduler.queries.storage.orders import LISTED

MAX_POOLS = 1000


def _path(text: str) -> str:
    path = PurePosixPath(text)
    if text and (not path.is_absolute() or ".." in path.parts or len(path.parts) < 2):
        raise ValueError("Must be the whole path of a directory, such as /mnt/pool")
    return str(path) if text else ""


Gigabytes = Annotated[Amount, Field(ge=1)]


class PoolChange(Input):
    name: Name = ""
    capacity_gb: Gigabytes = 1
    """How much may be claimed. Disks are sparse files, so keep it within what the file system can hold."""
    aggregate: Reference = ""
    """The hosts that have it mounted."""
    path: Annotated[Line, AfterValidator(_path)] = ""
    """Where each of them has it mounted. With none, it serves only hosts that have no agent."""


class NewPool(PoolChange):
    name: Name
    capacity_gb: Gigabytes
    aggregate: Reference


def create(tx: Write, data: NewPool) -> Provider:
    tx.actor.require_admin("change pools")
    if len(columns.storage_pools(tx.snapshot.topology)) >= MAX_POOLS:
        raise Conflict(f"There can be at most {MAX_POOLS:,} pools.", code="too_many_pools")
    pool = providers.new(data.name)
    pool.kind, pool.facts = STORAGE, {PATH: "", DIRECTORY: "", LISTED: str(tx.ledger.doubted_revision)}
    return update(tx, pool, data)


def update(tx: Write, pool: Provider, data: PoolChange) -> Provider:
    tx.actor.require_admin("change pools")
    with providers.editing(tx, pool) as edit:
        data.copy_to(pool, "name")
        edit.set_traits(edit.record.traits | {SHARED_POOL_TRAIT})
        if data.gives("capacity_gb"):
            old = edit.record.inventories.get(DISK, records.Inventory(0))
            new = replace(old, total=data.capacity_gb, reserved=min(old.reserved, data.capacity_gb))
            edit.set_inventories(edit.record.inventories | {DISK: new})
        if data.gives("aggregate"):
            edit.set_aggregates([str(lookup.resolve(Aggregate.objects.all(), data.aggregate, "aggregate").id)])
        if data.gives("path") and data.path != pool.facts[PATH]:
            _change_path(pool, data.path)
    if pool.facts[PATH] and (data.gives("path") or data.gives("aggregate")):
        _require_own_directory(tx, pool)
    return pool


def _require_own_directory(tx: Write, row: Provider) -> None:
    """Two pools in one directory would each hand out its room."""
    topology = tx.snapshot.topology
    pool = topology.provider(str(row.id))
    for other in map(topology.at, columns.storage_pools(topology)):
        if other.id != pool.id and other.facts[PATH] == pool.facts[PATH]:
            reached = Provider.objects.filter(is_host=True, aggregates__in=pool.aggregates)
            if host := reached.filter(aggregates__in=other.aggregates).first():
                message = f"On {host.name}, {pool.facts[PATH]} is already pool {other.name}. Give each pool its own."
                raise Conflict(message, code="pool_in_use", field="path")


def _change_path(pool: Provider, path: str) -> None:
    if user := pools.users(pool.id).filter(host__agent__isnull=False).first():
        message = f"The path of pool {pool.name} cannot change while {user.name} has a disk open there."
        raise Conflict(message, code="pool_in_use", field="path")
    # With disks in it, the new path must lead to the same directory.
    pool.facts = pool.facts | {PATH: path} | ({} if pools.has_files(pool.id) else {DIRECTORY: ""})


def recheck(tx: Write, pool: Provider) -> Provider:
    """An admin's word that the right directory is mounted now. The first host to report names it anew."""
    tx.actor.require_admin("recheck a pool")
    with providers.editing(tx, pool):
        pool.facts = pool.facts | {DIRECTORY: "", LISTED: ""}
    return pool


def delete(tx: Write, pool: Provider) -> None:
    tx.actor.require_admin("delete pools")
    providers.delete(tx, [pool])


def guard(tx: Write) -> None:
    if not tx.delta.providers:
        return
    before, after = tx.before.topology, tx.snapshot.topology
    if not (columns.storage_pools(before) or columns.storage_pools(after)):
        return
    left: set[str] = set()
    for id, new in tx.delta.providers.items():
        old = before.provider(id) if id in before.slots else None
        left |= old.aggregates - new.aggregates if old and new else set()
        if new and new.parent and after.provider(new.root).kind == STORAGE:
            raise Conflict(f"Pool {after.provider(new.root).name} can have no child providers.", code="pool_in_use")
        if new and new.kind == STORAGE:
            _require_whole(new)
        if (pool := new or old) and pool.kind == STORAGE and _as_agents_see(old) != _as_agents_see(new):
            told = {host.id for each in (old, new) if each for host in pools.agents_of(after, each)}
            agents.ask_to_sync(tx, map(UUID, sorted(told)))
    for slot in columns.storage_pools(before) if left else ():
        if not left.isdisjoint((pool := before.at(slot)).aggregates) and pool.id in after.slots:
            _require_users_served(tx, after.provider(pool.id))


def _as_agents_see(pool: records.Provider | None) -> object:
    return pool and (pool.aggregates, pool.facts[PATH], pool.facts[DIRECTORY], pool.facts[LISTED] == "")


def _require_whole(pool: records.Provider) -> None:
    if len(pool.aggregates) != 1:
        message = f"Pool {pool.name} needs exactly one aggregate. Give it another under pools/, or delete it."
        raise Conflict(message, code="pool_in_use")
    if pool.parent or not pool.is_pool or DISK not in pool.inventories:
        message = f"Pool {pool.name} must stay a root provider with {DISK} and the trait {SHARED_POOL_TRAIT}."
        raise Conflict(message, code="pool_in_use")


def _require_users_served(tx: Write, pool: records.Provider) -> None:
    users, topology = pools.users(UUID(pool.id)), tx.snapshot.topology
    placed = Consumer.objects.filter(Q(id__in=users.values("id")) | Q(id__in=users.values("move_id")))
    for host_id in placed.exclude(host=None).values_list("host_id", flat=True).distinct():
        if not storage.serves(pool, host := topology.provider(str(host_id))):
            message = f"Pool {pool.name} would not serve {host.name}, where a guest has a disk in it. Move that first."
            raise Conflict(message, code="pool_in_use")
