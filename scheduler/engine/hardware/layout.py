"""Lays a demand out over one host: its cells on NUMA nodes, its devices near them, and the rest as in any tree."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from scheduler.engine import columns, trees
from scheduler.engine.budget import Budget
from scheduler.engine.demand import Demand
from scheduler.engine.hardware import parts
from scheduler.engine.hardware.profiles import Cell, Profile
from scheduler.engine.query import Amounts, Query
from scheduler.engine.records import NODE_MEMORY, NODE_THREADS, Allocation, Provider
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology

_Seat = tuple[int, Allocation]
"""The slot of a node, and what a cell would claim there."""


def first_allocation(snapshot: Snapshot, demand: Demand, root: int, budget: Budget, *, pack: bool) -> Allocation | None:
    if parts.hosts_with_parts(snapshot.topology)[root] or entered_nodes(snapshot.topology, demand, root):
        return _Layout(snapshot, demand, root, budget, pack).find()
    return trees.first_allocation(snapshot, demand.specs.query, root, budget, pack=pack)


def intricate(topology: Topology, demand: Demand) -> Mask:
    """The hosts on which only a layout can tell how many copies fit."""
    profile = parts.profile_of(demand)
    if profile and profile.asks_for_cells:
        return columns.hosts(topology) & ~columns.standalone(topology)
    if (profile and profile.cells) or not parts.device_classes(topology).isdisjoint(demand.specs.query.totals()):
        return parts.hosts_with_parts(topology)
    return columns.nowhere(topology)


def entered_nodes(topology: Topology, demand: Demand, root: int) -> list[int]:
    """The NUMA nodes of a tree that was made through the Placement API: children with CPUs and memory of their own."""
    profile = parts.profile_of(demand)
    below = topology.tree(topology.at(root).id)[1:] if profile and profile.asks_for_cells else ()
    having = ((slot, topology.at(slot).inventories.keys()) for slot in below)
    return [slot for slot, names in having if "MEMORY_MB" in names and names & {"VCPU", "PCPU"}]


def cell_claims(cell: Cell, node: Provider, pool: Provider | None) -> Allocation:
    if parts.type_of(node) != parts.NODE:
        amounts = {"VCPU": cell.shared, "PCPU": cell.dedicated, "MEMORY_MB": cell.memory_mb}
    else:
        amounts = {NODE_THREADS: cell.shared, "PCPU": cell.dedicated, NODE_MEMORY: 0 if pool else cell.memory_mb}
    claims = {node.id: dict(+Counter(amounts))}
    return claims | {pool.id: {"MEMORY_MB": cell.memory_mb}} if pool else claims


class _Layout:
    def __init__(self, snapshot: Snapshot, demand: Demand, root: int, budget: Budget, pack: bool) -> None:
        self.snapshot, self.topology, self.demand = snapshot, snapshot.topology, demand
        self.root, self.budget, self.pack = root, budget, pack
        self.query, self.host = demand.specs.query, self.topology.at(root)
        self.tree = self.topology.tree(self.host.id)
        self.search = trees.Search(snapshot, self.query, budget)
        self.plain = next((part for part in self.query.parts if not part.suffix), None)
        self.devices = [slot for slot in self.tree if parts.type_of(self.topology.at(slot)) in parts.DEVICE_KINDS]
        self.reported_nodes = [slot for slot in self.tree if parts.type_of(self.topology.at(slot)) == parts.NODE]

    def find(self) -> Allocation | None:
        if self.plain and self.reported_nodes and not self.plain.forbidden.isdisjoint(self.host.traits):
            return None
        profile = parts.profile_of(self.demand)
        nodes = self.reported_nodes or entered_nodes(self.topology, self.demand, self.root)
        if not (profile and profile.cells and nodes):
            return self._rest((), [], None)
        taken = ("PCPU", *(["MEMORY_MB"] if profile.page_kib else [])) if self.reported_nodes else parts.SIZE_CLASSES
        if self._rest(taken, nodes, None) is None:
            return None
        has_devices = not parts.device_classes(self.topology).isdisjoint(self.query.totals())
        for insist in (True, False) if has_devices else (False,):
            for seats in self._seatings(profile, nodes):
                if (rest := self._rest(taken, [slot for slot, _ in seats], insist)) is not None:
                    for provider, amounts in (claim for _, claims in seats for claim in claims.items() if claim[1]):
                        rest[provider] = dict(Counter(rest.get(provider)) + Counter(amounts))
                    return rest
        return None

    def _seatings(self, profile: Profile, nodes: list[int]) -> Iterator[tuple[_Seat, ...]]:
        """Each way to give every cell a node of its own. One guest has pages of one size, the smallest first."""
        pools: dict[int, dict[str | None, Provider]] = {}
        for slot in self.tree if profile.page_kib else ():
            if parts.pages(self.topology, profile.page_kib)[slot]:
                pool = self.topology.at(slot)
                pools.setdefault(int(pool.facts[parts.PAGE_KIB]), {})[pool.parent] = pool
        for by_node in [pools[size] for size in sorted(pools)] if profile.page_kib and self.reported_nodes else [None]:
            options = [self._seats(cell, nodes, by_node) for cell in profile.cells]
            if len({slot for seats in options for slot, _ in seats}) >= len(options) and all(options):
                yield from self._extend(profile.cells, options, (), 0)

    def _seats(self, cell: Cell, nodes: list[int], pools: dict[str | None, Provider] | None) -> list[_Seat]:
        topology, ranked = self.topology, []
        self.budget.spend(5 * len(nodes))
        for slot in nodes:
            node = topology.at(slot)
            if (pools and node.id not in pools) or (self.plain and not self.plain.forbidden.isdisjoint(node.traits)):
                continue
            claims = cell_claims(cell, node, pools[node.id] if pools else None)
            each = [(topology.slots[at], name, n) for at, amounts in claims.items() for name, n in amounts.items()]
            if all(self.search.grants(*claim) for claim in each):
                copies = min(self.snapshot.free(name).item(at) / n for at, name, n in each)
                is_new = self.demand.present_providers.isdisjoint(claims)
                ranked.append((is_new, copies if self.pack else -copies, slot, claims))
        return [(slot, claims) for *_, slot, claims in sorted(ranked)]

    def _extend(
        self, cells: Sequence[Cell], options: list[list[_Seat]], chosen: tuple[_Seat, ...], first: int
    ) -> Iterator[tuple[_Seat, ...]]:
        if (depth := len(chosen)) == len(cells):
            yield chosen
            return
        # Swapping two cells of one size changes nothing, so such cells take their seats in order.
        twin_follows = depth + 1 < len(cells) and options[depth + 1] == options[depth]
        self.budget.spend(len(options[depth]) * (1 + depth))
        for index, seat in enumerate(options[depth][first:], first):
            if all(seat[0] != slot for slot, _ in chosen):
                yield from self._extend(cells, options, (*chosen, seat), index + 1 if twin_follows else 0)

    def _rest(self, taken: Sequence[str], nodes: list[int], insist: bool | None) -> Allocation | None:
        """All but the `taken` classes. With `insist` every device is near the nodes, and with None any may be far."""
        topology, query = self.topology, self._query_without(taken, nodes)
        if not trees.with_traits(topology, query.root_required, query.root_forbidden)[self.root]:
            return None
        if not query.parts:
            return {}
        profile, near = parts.profile_of(self.demand), {topology.at(slot).id for slot in nodes}
        sources = {name: parts.sources(topology, self.demand, name) for name in query.totals()}

        def allowed(piece: trees.Piece, slot: int) -> bool:
            if any((mask := sources[name]) is not None and not mask[slot] for name, _ in piece.amounts):
                return False
            provider = topology.at(slot)
            if parts.type_of(provider) not in parts.DEVICE_KINDS:
                return True
            if not piece.part.suffix and not self._traits_of_devices(piece.amounts[0][0]) <= provider.traits:
                return False
            if insist is None or not profile or provider.parent in near:
                return True
            policy = profile.affinity(piece.part.suffix)
            return policy != "required" if provider.parent == self.host.id else policy == "preferred" and not insist

        present = self.demand.present_providers
        return trees.first_allocation(
            self.snapshot, query, self.root, self.budget, pack=self.pack, allowed=allowed, preferred=present
        )

    def _traits_of_devices(self, resource_class: str) -> set[str]:
        """A plain trait that tells the host's devices of a class apart is meant for each one that the guest gets."""
        wanted = {trait for choices in (self.plain.required if self.plain else ()) for trait in choices}
        devices = map(self.topology.at, self.devices if wanted else ())
        return {trait for each in devices if resource_class in each.inventories for trait in each.traits & wanted}

    def _query_without(self, taken: Sequence[str], nodes: list[int]) -> Query:
        """The host's and the nodes' traits count for the plain part, though it may take nothing more from them."""
        has = self.host.traits.union(*(self.topology.at(slot).traits for slot in nodes))
        query, left = self.query, []
        for part in query.parts:
            part = replace(part, resources=tuple(each for each in part.resources if each[0] not in taken))
            if not part.suffix:
                required = tuple(choices for choices in part.required if choices.isdisjoint(has))
                part = replace(part, resources=self._device_by_device(part.resources), required=required)
            if part.resources:
                left.append(part)
            else:
                unmet = (choices for choices in part.required if choices.isdisjoint(has))
                query = replace(query, root_required=(*query.root_required, *unmet))
        return replace(query, parts=tuple(left))

    def _device_by_device(self, amounts: Amounts) -> Amounts:
        offered = {name for slot in self.devices for name in self.topology.at(slot).inventories}
        return tuple(
            piece
            for name, amount in amounts
            for piece in ([(name, 1)] * amount if name in offered and amount <= parts.MAX_DEVICES else [(name, amount)])
        )
