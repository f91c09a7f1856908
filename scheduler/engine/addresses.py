"""The addresses that a network can give, as runs of whole numbers, since an IPv6 range is far too large to list."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from itertools import chain


def span(text: str) -> tuple[int, range]:
    """The IP version and the addresses of an address, a prefix, or FIRST-LAST. Raises ValueError."""
    if "%" in text:
        raise ValueError("An address must have no zone.")
    first, dash, last = text.partition("-")
    if not dash:
        block = ip_network(text)
        return block.version, range(int(block[0]), int(block[-1]) + 1)
    start, end = ip_address(first.strip()), ip_address(last.strip())
    if start.version != end.version or int(start) > int(end):
        raise ValueError("A range must run upwards.")
    return start.version, range(int(start), int(end) + 1)


def assignable(block: IPv4Network | IPv6Network) -> range:
    """Without the network's own address and IPv4's broadcast, which only a point-to-point link may use."""
    first, end = int(block[0]), int(block[-1]) + 1
    return range(first, end) if block.num_addresses <= 2 else range(first + 1, end - (block.version == 4))


@dataclass(frozen=True, slots=True)
class AddressPool:
    block: IPv4Network | IPv6Network
    runs: tuple[range, ...]

    @classmethod
    def of(cls, cidr: str, excluded: Iterable[str]) -> "AddressPool":
        block = ip_network(cidr)
        whole, runs = assignable(block), []
        start = whole.start
        gaps = (gap for version, gap in map(span, excluded) if version == block.version)
        for gap in sorted(gaps, key=lambda gap: gap.start):
            runs.append(range(start, min(gap.start, whole.stop)))
            start = max(start, gap.stop)
        return cls(block, tuple(run for run in (*runs, range(start, whole.stop)) if run))

    @property
    def size(self) -> int:
        return sum(run.stop - run.start for run in self.runs)

    def __contains__(self, address: str) -> bool:
        parsed = ip_address(address)
        return parsed.version == self.block.version and any(int(parsed) in run for run in self.runs)

    def overlaps(self, other: "AddressPool") -> bool:
        alike = self.block.version == other.block.version and self.block.overlaps(other.block)
        return alike and any(a.start < b.stop and b.start < a.stop for a in self.runs for b in other.runs)

    def others_than(self, taken: Container[str], skip: int = 0) -> Iterator[str]:
        """In order from the one at the position `skip`, and then those before it."""
        later, earlier, as_address = [], [], type(self.block.network_address)
        for run in self.runs:
            earlier.append(run[:skip])
            later.append(run[skip:])
            skip = max(0, skip - (run.stop - run.start))
        return (text for number in chain(*later, *earlier) if (text := str(as_address(number))) not in taken)
