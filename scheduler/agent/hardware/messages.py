"""What an agent and the server tell each other about a host's parts, and about a guest's share of them."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from scheduler.engine.hardware.cpu_lists import MAX_CPUS
from scheduler.engine.hardware.profiles import MAX_CELLS

MAX_PARTS = 1000
NODE_TRAIT = "HW_NUMA_ROOT"
DEDICATED_CPUS, NUMA, HUGE_PAGES, CPU_TOPOLOGY = ("dedicated_cpus", "numa", "huge_pages", "cpu_topology")

Key = Annotated[str, StringConstraints(pattern=r"^[!-~]{1,120}$")]
"""Names a part within its host, as numa0 and 0000:3b:00.0 do."""
_Symbol = Annotated[str, StringConstraints(pattern=r"^[A-Z0-9_]{1,255}$")]
_Amount = Annotated[int, Field(ge=1, lt=2**31)]
_Cpus = Annotated[list[Annotated[int, Field(ge=0, lt=MAX_CPUS)]], Field(max_length=MAX_CPUS)]
_PageKib = Annotated[int, Field(ge=0, le=2**30)]
Claims = Annotated[dict[Key, Annotated[dict[_Symbol, _Amount], Field(max_length=10)]], Field(max_length=MAX_PARTS)]


class Part(BaseModel):
    """A NUMA node, its huge pages of one size, or a device. Each becomes a child provider."""

    key: Key
    type: Literal["node", "pages", "pci", "mdev", "cdi", "path", "simulated"]
    node: Key | None = None
    inventory: dict[_Symbol, _Amount] = Field(default={}, max_length=10)
    traits: list[_Symbol] = Field(default=[], max_length=100)
    page_kib: _PageKib = 0
    taken: dict[_Symbol, _Amount] = Field(default={}, max_length=10)
    """What guests use that the agent did not give them, such as a domain made by hand."""


class Cell(BaseModel):
    """One of the guest's NUMA nodes, and the host's node that it lies on."""

    node: Key
    cpus: _Cpus
    memory_mb: _Amount
    page_kib: _PageKib = 0


class Hardware(BaseModel):
    """What a guest gets beyond a number of CPUs and an amount of memory."""

    cpus: Annotated[int, Field(ge=0, lt=2**31)]
    pinned: _Cpus = []
    emulator: Literal["", "share", "isolate"] = ""
    topology: tuple[_Amount, _Amount, _Amount] | None = None
    """Sockets, cores and threads."""
    cells: list[Cell] = Field(default=[], max_length=MAX_CELLS)
    devices: dict[Key, _Amount] = Field(default={}, max_length=MAX_PARTS)
    claims: Claims = {}
    """Its claims on the host's parts. The agent hands them back, so that a restored ledger can hold the same."""


def claims_of(hardware: Hardware | None) -> dict[str, dict[str, int]]:
    return hardware.claims if hardware else {}


def claimed_amounts(hardware: Hardware | None) -> Counter[str]:
    return sum(map(Counter, claims_of(hardware).values()), Counter[str]())


def guest_size(resources: Mapping[str, int], hardware: Hardware | None) -> dict[str, int]:
    """With VCPU as the number of CPUs that the guest sees, dedicated ones among them."""
    return {**resources, "VCPU": hardware.cpus} if hardware else dict(resources)
