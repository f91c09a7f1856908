"""A guest's cores, NUMA nodes, huge pages and devices, worked out from its specs and its claims."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid5

from typing_extensions import TypedDict

from scheduler.agent.hardware import messages
from scheduler.agent.hardware.messages import Hardware
from scheduler.db.chunks import chunked
from scheduler.engine import records
from scheduler.engine.hardware import cpu_lists, parts, profiles
from scheduler.engine.hardware.layout import cell_claims
from scheduler.engine.records import PART_TYPE, Allocation
from scheduler.engine.specs import Specs
from scheduler.models import Claim, Provider, Request
from scheduler.queries.workloads import demands
from scheduler.redaction import Private

_PLAIN_CLASSES = frozenset(["VCPU", "MEMORY_MB", "DISK_GB"])


class DeviceView(TypedDict):
    resource_class: str
    amount: int
    type: str
    """`pci`, `mdev`, `cdi`, `path` or `simulated`; or `entered`, for inventory of a host that has no agent."""
    address: Private[str]
    """What its host calls it: a PCI address, that with a mediated type, a CDI name or a path."""
    provider: Private[str]


def part_id(host_id: UUID, key: str) -> UUID:
    return uuid5(host_id, key)


@dataclass(frozen=True)
class HostParts:
    """The parts of one host, by provider id."""

    by_id: dict[str, records.Provider]

    @classmethod
    def of(cls, host_id: UUID | None) -> "HostParts":
        rows = Provider.objects.filter(root_id=host_id, parent__isnull=False, facts__has_key=PART_TYPE)
        found = rows.values_list("id", "name", "parent_id", "facts")
        host = str(host_id)
        return cls({str(id): records.Provider(str(id), n, host, str(up), facts=facts) for id, n, up, facts in found})

    def claims(self, allocation: Allocation) -> dict[str, dict[str, int]]:
        return {self._key(id): dict(amounts) for id, amounts in allocation.items() if id in self.by_id}

    def hardware(self, kind: str, specs: Specs, allocation: Allocation) -> Hardware | None:
        profile, claims = specs.profile, self.claims(allocation)
        topology = profile.topology if profile and kind == Request.Kind.VM else None
        if not (claims or topology):
            return None
        devices = {self._key(id): sum(allocation[id].values()) for id in self._among(allocation, *parts.DEVICE_KINDS)}
        hardware = Hardware(cpus=specs.query.totals().get("VCPU", 0), topology=topology, devices=devices, claims=claims)
        if profile and (cells := self._cells(profile, allocation)):
            placed = {"cpus": profile.cpus, "pinned": profile.pinned, "emulator": profile.emulator, "cells": cells}
            return Hardware.model_validate(dict(hardware) | placed)
        return hardware

    def _key(self, provider_id: str) -> str:
        return self.by_id[provider_id].facts[parts.PART_KEY]

    def _among(self, ids: Collection[str], *types: str) -> list[str]:
        found = (id for id in ids if id in self.by_id and self.by_id[id].facts[PART_TYPE] in types)
        return sorted(found, key=self._key)

    def _cells(self, profile: profiles.Profile, allocation: Allocation) -> list[messages.Cell]:
        """Each cell lies on a node that has the claims which such a cell makes. Empty if one has no such node."""
        pools = {self.by_id[id].parent: self.by_id[id] for id in self._among(allocation, parts.PAGES)}
        nodes, cells = [self.by_id[id] for id in self._among({*allocation, *map(str, pools)}, parts.NODE)], []
        for cell in profile.cells:
            suited = (n for n in nodes if _is_within(cell_claims(cell, n, pools.get(n.id)), allocation))
            if not (node := next(suited, None)):
                return []
            nodes.remove(node)
            page_kib = int(pools[node.id].facts[parts.PAGE_KIB]) if node.id in pools else 0
            own = list(cell.cpus)
            cells.append(messages.Cell(node=self._key(node.id), cpus=own, memory_mb=cell.memory_mb, page_kib=page_kib))
        return cells


def _is_within(claims: Allocation, allocation: Allocation) -> bool:
    return all(allocation.get(provider, {}) == amounts for provider, amounts in claims.items())


def claims_on_parts(consumer_ids: Collection[UUID]) -> dict[UUID, Allocation]:
    held: dict[UUID, Allocation] = defaultdict(dict)
    for some in chunked(consumer_ids):
        claims = Claim.objects.filter(consumer_id__in=some, provider__facts__has_key=PART_TYPE)
        for id, provider, name, amount in claims.values_list("consumer_id", "provider_id", "resource_class", "amount"):
            held[id].setdefault(str(provider), {})[name] = amount
    return held


def is_plain(request: Request) -> bool:
    has_specs = request.flavor_specs or request.extra_specs or request.implied_specs
    return request.resources.keys() <= _PLAIN_CLASSES and not (has_specs and demands.specs_of(request).profile)


def would_go_without(host: Provider, request: Request, hardware: Hardware | None) -> bool:
    """Whether a real driver would start it with less than it claimed: it was placed before its host had this agent."""
    if not parts.runs_real_guests(host.facts, request.kind):
        return False
    given, profile = messages.claimed_amounts(hardware), demands.specs_of(request).profile
    lacking = (name for name, amount in request.resources.items() if given[name] < amount)
    lacks_cells = bool(profile and profile.cells and not (hardware and hardware.cells))
    return lacks_cells or any(name == "PCPU" or parts.is_named_as_device(name) for name in lacking)


def differs(request: Request, has: Hardware | None) -> bool:
    """Whether a guest has other parts of its host than the ledger gave it."""
    given = claims_on_parts([request.id]).get(request.id)
    return messages.claims_of(has) != (HostParts.of(request.host_id).claims(given) if given else {})


def has_device(request: Request) -> bool:
    """A device, or the claim of one that a move to another real host would make good."""
    if request.resources.keys() <= _PLAIN_CLASSES | {"PCPU"} or not request.host:
        return False
    if parts.runs_real_guests(request.host.facts, request.kind) and any(
        map(parts.is_named_as_device, request.resources)
    ):
        return True
    return Claim.objects.filter(
        consumer_id=request.id, provider__facts__part_type__in=list(parts.DEVICE_KINDS)
    ).exists()


def moves_cold(here: Hardware | None, there: Hardware | None) -> bool:
    """A running guest can change the cores and nodes that it lies on, but nothing that it sees itself."""

    def inside(hardware: Hardware | None) -> Any:
        cells = hardware and [(cell.cpus, cell.memory_mb, cell.page_kib) for cell in hardware.cells]
        return hardware and (hardware.cpus, hardware.topology, cells)

    return bool((here and here.devices) or (there and there.devices)) or inside(here) != inside(there)


def device_view(
    provider: str, facts: Mapping[str, str], resource_class: str, amount: int, *, unmanaged: bool
) -> DeviceView | None:
    if unmanaged and PART_TYPE not in facts and parts.is_named_as_device(resource_class):
        return DeviceView(resource_class=resource_class, amount=amount, type="entered", address=None, provider=provider)
    if facts.get(PART_TYPE) not in parts.DEVICE_KINDS or parts.PART_KEY not in facts:
        return None
    return DeviceView(
        resource_class=resource_class,
        amount=amount,
        type=facts[PART_TYPE],
        address=facts[parts.PART_KEY],
        provider=provider,
    )


def size_like(resources: Mapping[str, int], hardware: Hardware | None) -> tuple[dict[str, int], dict[str, str]]:
    """Amounts and specs that ask for just what a guest has, for one whose request was lost."""
    amounts, specs = dict(resources), dict[str, str]()
    if hardware is None:
        return amounts, specs
    if hardware.topology:
        specs |= {f"hw:cpu_{level}": str(n) for level, n in zip(profiles.LEVELS, hardware.topology, strict=True)}
    if hardware.pinned:
        amounts = {name: amount for name, amount in amounts.items() if name != "PCPU"} | {"VCPU": hardware.cpus}
        is_mixed = len(hardware.pinned) < hardware.cpus
        specs["hw:cpu_policy"] = "mixed" if is_mixed else "dedicated"
        specs |= {"hw:cpu_dedicated_mask": cpu_lists.spell(hardware.pinned)} if is_mixed else {}
        specs |= {"hw:emulator_threads_policy": hardware.emulator} if hardware.emulator else {}
    for number, cell in enumerate(hardware.cells):
        specs[profiles.NUMA_NODES] = str(number + 1)
        specs |= {f"hw:numa_cpus.{number}": cpu_lists.spell(cell.cpus), f"hw:numa_mem.{number}": str(cell.memory_mb)}
        specs |= {profiles.PAGE_SIZE: str(cell.page_kib)} if cell.page_kib else {}
    return amounts, specs
