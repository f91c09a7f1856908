"""The parts that agents report, which are child providers: NUMA nodes, pools of huge pages, and devices.

VCPU and ordinary memory stay on the host, since most guests float over its nodes. A guest that is tied to a node also
claims that node's NUMA_THREAD and NUMA_MEMORY_MB. Those only keep count, and are no part of a request's size.
"""

import re

from scheduler.engine import columns
from scheduler.engine.demand import Demand
from scheduler.engine.hardware.profiles import LARGE, Profile
from scheduler.engine.records import NODE_CLASSES, PART_TYPE, Provider
from scheduler.engine.topology import Mask, Topology

PART_KEY, PAGE_KIB = "part_key", "page_kib"
"""Facts of a part, beside PART_TYPE."""
NODE, PAGES = "node", "pages"
DEVICE_KINDS = {
    "pci": ("vm",),
    "mdev": ("vm",),
    "cdi": ("container",),
    "path": ("container",),
    "simulated": ("vm", "container"),
}
"""Type of device → the kinds of guest that can be given one."""
SINGLE_DEVICES = tuple(name for name in DEVICE_KINDS if name != "mdev")
MAX_DEVICES = 64
"""Of one class, for one guest."""
SIZE_CLASSES = ("VCPU", "PCPU", "MEMORY_MB")
NOT_DEVICES = frozenset([*SIZE_CLASSES, *NODE_CLASSES, "DISK_GB"])
VIRTUAL_FUNCTION, PHYSICAL_FUNCTION = "CUSTOM_PCI_TYPE_VF", "CUSTOM_PCI_TYPE_PF"

_STANDARD_DEVICES = ("PGPU", "VGPU", "VGPU_DISPLAY_HEAD", "FPGA", "PCI_DEVICE", "SRIOV_NET_VF")
_DEVICE_NAME = re.compile(r"(?!.*LICEN[CS]E)CUSTOM_(PCI_.+|PMEM_NAMESPACE_.+|(.+_)?([PV]?GPUS?|FPGA)(_.+)?)")


def pci_name(vendor_id: str, product_id: str) -> str:
    """A trait of each such device, and its class unless its host names another."""
    return f"CUSTOM_PCI_{vendor_id}_{product_id}".upper()


def is_named_as_device(resource_class: str) -> bool:
    return resource_class in _STANDARD_DEVICES or bool(_DEVICE_NAME.fullmatch(resource_class))


def is_hardware(topology: Topology, resource_class: str) -> bool:
    """Whether a guest that claims it expects to be handed something. Any other class only counts, say, licences."""
    return resource_class == "PCPU" or resource_class in device_classes(topology) or is_named_as_device(resource_class)


def type_of(provider: Provider) -> str | None:
    return provider.facts.get(PART_TYPE) if provider.parent else None


def runs_real_guests(facts: dict[str, str], kind: str) -> bool:
    return facts.get(f"{kind}_driver", "simulated") != "simulated"


def profile_of(demand: Demand) -> Profile | None:
    return None if demand.kind == "baremetal" else demand.specs.profile


def _type(topology: Topology, provider: Provider) -> str | None:
    return type_of(provider)


def _classes_of_part(topology: Topology, provider: Provider, devices_only: bool) -> frozenset[str] | None:
    counts = type_of(provider) in DEVICE_KINDS if devices_only else type_of(provider)
    return frozenset(provider.inventories) if counts else None


def _is_real(topology: Topology, provider: Provider, kind: str) -> bool:
    return runs_real_guests(topology.provider(provider.root).facts, kind)


def _page_kib(topology: Topology, provider: Provider) -> int | None:
    return int(provider.facts[PAGE_KIB]) if type_of(provider) == PAGES else None


@columns.kept
def classes(topology: Topology) -> frozenset[str]:
    """Those that some part has."""
    return columns.in_use(topology.column(_classes_of_part, False))


@columns.kept
def device_classes(topology: Topology) -> frozenset[str]:
    return columns.in_use(topology.column(_classes_of_part, True))


@columns.kept
def hosts_with_parts(topology: Topology) -> Mask:
    return columns.any_in_tree(topology, topology.flags(_type)) & columns.hosts(topology)


def of_type(topology: Topology, *types: str) -> Mask:
    return topology.memo(("parts", types), lambda: topology.where(types.__contains__, _type))


def real(topology: Topology, kind: str) -> Mask:
    """The providers in the tree of a host that starts real guests of this kind."""
    return topology.flags(_is_real, kind)


def pages(topology: Topology, page_kib: int) -> Mask:
    return topology.memo(("pages", page_kib), lambda: topology.where(lambda has: page_kib in (has, LARGE), _page_kib))


def sources(topology: Topology, demand: Demand, resource_class: str) -> Mask | None:
    """The providers that may give the demand this class. None if any may."""
    if resource_class not in classes(topology):
        return None
    page_kib = profile.page_kib if (profile := profile_of(demand)) and resource_class == "MEMORY_MB" else 0

    def compute() -> Mask:
        if resource_class in NODE_CLASSES:
            return ~of_type(topology, NODE)
        if page_kib:
            return pages(topology, page_kib) | ~_over_trees(topology, hosts_with_parts(topology))
        if not is_hardware(topology, resource_class):
            return ~of_type(topology, PAGES)
        return handed_over(topology, demand.kind) | _unbacked(topology, demand.kind, resource_class)

    return topology.memo(("sources", resource_class, demand.kind, page_kib), compute)


def handed_over(topology: Topology, kind: str) -> Mask:
    """The parts that a driver can give to a guest of this kind."""
    return of_type(topology, NODE, *(name for name, kinds in DEVICE_KINDS.items() if kind in kinds))


def _unbacked(topology: Topology, kind: str, resource_class: str) -> Mask:
    """Inventory that an admin entered, where no real guest would miss what it stands for."""
    free = ~topology.flags(_type) & ~real(topology, kind)
    return free & ~_over_trees(topology, hosts_with_parts(topology)) if resource_class == "PCPU" else free


def _over_trees(topology: Topology, roots: Mask) -> Mask:
    children, their_roots = columns.children(topology)
    spread = roots.copy()
    spread[children] = roots[their_roots]
    return spread


def divisible_among(topology: Topology, demand: Demand, resource_class: str) -> Mask | None:
    """The providers that may each give a share of one amount: single devices, or the nodes of a guest's cells."""
    if resource_class in device_classes(topology):
        return of_type(topology, *DEVICE_KINDS)
    if resource_class in SIZE_CLASSES and (profile := profile_of(demand)) and len(profile.cells) > 1:
        return ~columns.hosts(topology)
    return None


def on_host_alone(topology: Topology, demand: Demand) -> Mask:
    """The roots whose children and pools have no bearing on the demand, so that arrays alone decide what fits."""
    standalone, specs = columns.standalone(topology), demand.specs
    if not classes(topology) or (specs.profile and specs.profile.cells):
        return standalone

    def compute() -> Mask:
        bearing = columns.nowhere(topology)
        for name in specs.query.totals():
            offered, open_to_it = columns.with_class(topology, name), sources(topology, demand, name)
            bearing = bearing | (offered if open_to_it is None or name != "MEMORY_MB" else offered & open_to_it)
        for trait in specs.required_traits & columns.traits(topology):
            bearing = bearing | columns.with_trait(topology, trait)
        alone = hosts_with_parts(topology) & ~columns.any_in_tree(topology, bearing & ~columns.hosts(topology))
        for served in columns.pools(topology).values():
            alone &= ~served
        return standalone | alone

    return topology.memo(("on_host_alone", specs.query, demand.kind), compute)
