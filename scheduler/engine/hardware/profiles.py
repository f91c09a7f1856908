"""How a guest's CPUs and memory are arranged, read from Nova's `hw:` specs."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from scheduler.engine.hardware import cpu_lists
from scheduler.engine.hardware.cpu_lists import MAX_CPUS
from scheduler.errors import Invalid

MAX_CELLS = 16
NUMA_NODES, PAGE_SIZE, AFFINITY = "hw:numa_nodes", "hw:mem_page_size", "hw:pci_numa_affinity_policy"
AFFINITIES = ("preferred", "legacy", "required")
LEVELS = ("sockets", "cores", "threads")
TOPOLOGY_KEYS = frozenset(f"hw:cpu_{most}{level}" for level in LEVELS for most in ("", "max_"))
LARGE = -1
"""In place of a page size: huge pages of any size."""

_SMALL_PAGE_KIB, _USUAL_HUGE_PAGE_KIB = 4, 2048
_HIGHEST_LIMIT = 65_536
_PAGE = re.compile(r"([0-9]{1,10})\s*(?:([KMG])i?B?)?", re.IGNORECASE)
_KIB_PER_UNIT = {"K": 1, "M": 2**10, "G": 2**20}


@dataclass(frozen=True, slots=True)
class Cell:
    """One of the guest's NUMA nodes. It lies on a node of the host that has no other of the guest's cells."""

    cpus: tuple[int, ...]
    memory_mb: int
    shared: int
    dedicated: int
    """With the core of an isolated emulator, in the first cell."""


@dataclass(frozen=True, slots=True)
class Profile:
    cpus: int
    pinned: tuple[int, ...] = ()
    emulator: str = ""
    """Where QEMU's own threads run: `isolate`, `share`, or by default beside the guest's CPUs."""
    topology: tuple[int, int, int] | None = None
    cells: tuple[Cell, ...] = ()
    """Dedicated cores and huge pages imply one."""
    asks_for_cells: bool = False
    page_kib: int = 0
    """0 for ordinary pages."""
    affinities: tuple[tuple[str, str], ...] = ()
    """How near to the cells the devices of a group must be, by suffix. The empty suffix sets it for all."""

    def affinity(self, suffix: str) -> str:
        found = dict(self.affinities)
        return found.get("") or found.get(suffix, AFFINITIES[0])


def refusal(key: str, message: str) -> Invalid:
    return Invalid(f"{key}: {message}", field=key)


def read(
    totals: Mapping[str, int], rest: dict[str, str], mask: Sequence[int] = (), emulator: str = ""
) -> Profile | None:
    """Takes the specs that it uses out of `rest`. None for a guest with plain CPUs and memory."""
    affinities = _affinities(rest)
    dedicated, memory = totals.get("PCPU", 0) - (emulator == "isolate"), totals.get("MEMORY_MB", 0)
    cpus = totals.get("VCPU", 0) + dedicated
    if cpus > MAX_CPUS:
        for key in sorted(rest.keys() & {NUMA_NODES, PAGE_SIZE, *TOPOLOGY_KEYS}):
            raise refusal(key, f"A guest with this spec may have at most {MAX_CPUS:,} CPUs.")
    if not 0 < cpus <= MAX_CPUS:
        return None
    pinned = tuple(sorted(mask) if len(mask) == dedicated else range(cpus - dedicated, cpus))
    # Without memory there is nothing to lay out, and the specs are left as having no effect.
    page_kib = _page_kib(rest) if memory else 0
    shares = _shares(rest, cpus, memory, page_kib) if memory else []
    asks_for_cells = bool(shares)
    if not shares and memory and (pinned or page_kib):
        shares = [(tuple(range(cpus)), memory)]
    cells: list[Cell] = []
    for own, amount in shares:
        if page_kib and amount * 1024 % (_USUAL_HUGE_PAGE_KIB if page_kib == LARGE else page_kib):
            raise refusal(PAGE_SIZE, f"{amount:,} MB of memory is not a whole number of such pages.")
        cores = len(set(own).intersection(pinned))
        cells.append(Cell(own, amount, len(own) - cores, cores + (emulator == "isolate" and not cells)))
    topology = _topology(rest, cpus, len(cells))
    if not (cells or topology):
        return None
    return Profile(cpus, pinned, emulator, topology, tuple(cells), asks_for_cells, page_kib, affinities)


def check_value(key: str, value: str) -> None:
    if key == PAGE_SIZE:
        _page_kib({key: value})
    elif key == NUMA_NODES or key in TOPOLOGY_KEYS:
        _count({key: value}, key, MAX_CELLS if key == NUMA_NODES else _HIGHEST_LIMIT)


def _count(rest: dict[str, str], key: str, most: int) -> int | None:
    text = rest.pop(key, None)
    if text is not None and not (text.isascii() and text.isdigit() and 1 <= int(text) <= most):
        raise refusal(key, f"Must be a whole number from 1 to {most:,}, not '{text}'.")
    return None if text is None else int(text)


def _affinities(rest: dict[str, str]) -> tuple[tuple[str, str], ...]:
    found = []
    for key in sorted(key for key in rest if key.partition(".")[0] == AFFINITY):
        if (policy := rest.pop(key)) not in AFFINITIES:
            raise refusal(key, f"Must be one of {', '.join(AFFINITIES)} or socket, not '{policy}'.")
        found.append((key.partition(".")[2], policy))
    return tuple(found)


def _page_kib(rest: dict[str, str]) -> int:
    text = rest.pop(PAGE_SIZE, "small")
    if text in ("small", "any", "large"):
        return LARGE if text == "large" else 0
    found = _PAGE.fullmatch(text)
    size = int(found[1]) * _KIB_PER_UNIT[(found[2] or "K").upper()] if found else 0
    if size < _SMALL_PAGE_KIB or size.bit_count() != 1:
        raise refusal(PAGE_SIZE, f"Must be small, large, any, or a page size such as 2MB or 1GB, not '{text}'.")
    return 0 if size == _SMALL_PAGE_KIB else size


def _shares(rest: dict[str, str], cpus: int, memory: int, page_kib: int) -> list[tuple[tuple[int, ...], int]]:
    """The CPUs and memory of each cell that the specs ask for. By default they are shared out as evenly as can be."""
    if not (count := _count(rest, NUMA_NODES, MAX_CELLS)):
        return []
    keys = [(f"hw:numa_cpus.{cell}", f"hw:numa_mem.{cell}") for cell in range(count)]
    missing = [key for pair in keys for key in pair if key not in rest]
    if len(missing) == 2 * count:
        unit = max(_USUAL_HUGE_PAGE_KIB if page_kib == LARGE else page_kib, 1024) // 1024
        if memory // unit < count:
            raise refusal(NUMA_NODES, f"{memory:,} MB of memory is too little for {count} nodes.")
        cuts = [(-(-cpus * cell // count), memory // unit * cell // count * unit) for cell in range(count)]
        return [(tuple(range(a[0], b[0])), b[1] - a[1]) for a, b in pairwise([*cuts, (cpus, memory)])]
    if missing:
        raise refusal(missing[0], "Give the CPUs and the memory of every node, or of none.")
    shares = []
    for cpu_key, memory_key in keys:
        try:
            own = tuple(sorted(cpu_lists.parse(rest.pop(cpu_key), cpus)))
        except ValueError as error:
            raise refusal(cpu_key, str(error)) from None
        shares.append((own, _count(rest, memory_key, memory) or 0))
    if Counter(cpu for own, _ in shares for cpu in own) != Counter(range(cpus)):
        raise refusal(keys[0][0], f"Each CPU from 0 to {cpus - 1} must be in exactly one node.")
    if (given := sum(amount for _, amount in shares)) != memory:
        raise refusal(keys[0][1], f"The nodes have {given:,} MB between them, and the guest has {memory:,}.")
    return shares


def _topology(rest: dict[str, str], cpus: int, cells: int) -> tuple[int, int, int] | None:
    """Of those that the specs allow: the fewest threads, then a socket for each cell, or else the most sockets."""
    if not (given := sorted(TOPOLOGY_KEYS.intersection(rest))):
        return None
    allowed = []
    for level in LEVELS:
        exactly, most = (
            _count(rest, f"hw:cpu_{level}", MAX_CPUS),
            _count(rest, f"hw:cpu_max_{level}", _HIGHEST_LIMIT) or cpus,
        )
        allowed.append({n for n in range(1, min(most, cpus) + 1) if not cpus % n and exactly in (None, n)})
    ways = [
        (sockets, cpus // (sockets * threads), threads)
        for sockets in allowed[0]
        for threads in allowed[2]
        if not cpus % (sockets * threads) and cpus // (sockets * threads) in allowed[1]
    ]
    if not ways:
        raise refusal(given[0], f"No sockets, cores and threads that {', '.join(given)} allow make {cpus:,} CPUs.")
    return min(ways, key=lambda way: (way[2], cells > 1 and way[0] != cells, -way[0]))
