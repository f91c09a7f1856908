"""The parts of a domain's XML that give it cores, NUMA nodes, huge pages and devices."""

import re
from xml.etree.ElementTree import Element, SubElement, tostring

from defusedxml.ElementTree import fromstring

from scheduler.agent.drivers.base import DriverError
from scheduler.agent.hardware.allotments import Fitting, Held
from scheduler.agent.hardware.messages import Hardware
from scheduler.agent.hardware.seating import Seating
from scheduler.engine.hardware import cpu_lists
from scheduler.engine.hardware.profiles import LEVELS

# Marks our devices, so that those stay which an adopted guest came with.
_ALIAS = "ua-moorage-hardware-"
_ADDRESS_FIELDS = ("domain", "bus", "slot", "function")


def fitted(xml: str, fitting: Fitting) -> str:
    """With this hardware in place of what it had. Its number of CPUs and its memory must already agree."""
    domain = fromstring(xml)
    _drop(domain, "cpu/topology", "cpu/numa", "memoryBacking[hugepages]")
    if fitting.hardware:
        _arrange(domain, fitting.hardware)
    _pin(domain, fitting.seating)
    devices = _child(domain, "devices")
    for device in devices.findall("hostdev[alias]"):
        if _child(device, "alias").get("name", "").startswith(_ALIAS):
            devices.remove(device)
    handles = [(kind, handle) for kind in ("pci", "mdev") for handle in fitting.handles.get(kind, ())]
    for number, (kind, handle) in enumerate(handles):
        SubElement(_add_device(devices, kind, handle), "alias", name=f"{_ALIAS}{number}")
    return tostring(domain, encoding="unicode")


def pinned(xml: str, seating: Seating) -> str:
    """On other CPUs and nodes of the host, with nothing changed that the guest sees."""
    domain = fromstring(xml)
    _pin(domain, seating)
    return tostring(domain, encoding="unicode")


def unpinned(xml: str) -> str:
    domain = fromstring(xml)
    _drop(domain, "cputune/vcpupin", "cputune/emulatorpin")
    return tostring(domain, encoding="unicode")


def shared_cpus(domain: Element) -> str:
    vcpu = domain.find("vcpu")
    return "" if vcpu is None else vcpu.get("cpuset", "")


def is_tied_to_nodes(domain: Element) -> bool:
    return domain.find("numatune/memnode") is not None


def held_by(domain: Element) -> Held:
    """Its devices, and each CPU that is the only one of one of its threads."""
    pins = [*domain.findall("cputune/vcpupin"), *domain.findall("cputune/emulatorpin")]
    held: Held = {int(cpus) for pin in pins if (cpus := pin.get("cpuset", "")).isdecimal()}
    for path in ("hostdev[@type='pci']", "hostdev[@type='mdev']", "interface[@type='hostdev']"):
        for address in domain.findall(f"devices/{path}/source/address"):
            numbers = (int(address.get(name, "0"), 0) for name in _ADDRESS_FIELDS)
            held.add(address.get("uuid") or "{:04x}:{:02x}:{:02x}.{:x}".format(*numbers))
    return held


def _arrange(domain: Element, hardware: Hardware) -> None:
    if hardware.topology:
        SubElement(_child(domain, "cpu"), "topology", dict(zip(LEVELS, map(str, hardware.topology), strict=True)))
    for number, cell in enumerate(hardware.cells):
        cpus = {"cpus": cpu_lists.spell(cell.cpus)} if cell.cpus else {}
        numa = _child(_child(domain, "cpu"), "numa")
        SubElement(numa, "cell", cpus, id=str(number), memory=str(cell.memory_mb), unit="MiB")
    if page_kib := max((cell.page_kib for cell in hardware.cells), default=0):
        _drop(domain, "memoryBacking")
        backing = SubElement(domain, "memoryBacking")
        SubElement(SubElement(backing, "hugepages"), "page", size=str(page_kib), unit="KiB")
        # Unlike a file, this needs no hugetlbfs mounted for the page size.
        SubElement(backing, "source", type="memfd")


def _pin(domain: Element, seating: Seating) -> None:
    _drop(domain, "cputune/vcpupin", "cputune/emulatorpin", "numatune")
    vcpu = _child(domain, "vcpu")
    vcpu.attrib.pop("cpuset", None)
    if not seating.pins:
        vcpu.attrib |= {"cpuset": seating.shared} if seating.shared else {}
        return
    tune = _child(domain, "cputune")
    try:
        pins = sorted((cpu, hosts) for own, hosts in seating.pins.items() for cpu in cpu_lists.parse(own))
    except ValueError as error:
        raise DriverError(str(error)) from None
    for cpu, hosts in pins:
        SubElement(tune, "vcpupin", vcpu=str(cpu), cpuset=hosts)
    SubElement(tune, "emulatorpin", cpuset=seating.emulator)
    memory = SubElement(domain, "numatune")
    SubElement(memory, "memory", mode="strict", nodeset=cpu_lists.spell(seating.nodes))
    for cell, node in enumerate(seating.nodes):
        SubElement(memory, "memnode", cellid=str(cell), mode="strict", nodeset=str(node))


def _add_device(devices: Element, kind: str, handle: str) -> Element:
    if kind == "mdev":
        attributes, address = {"model": "vfio-pci"}, {"uuid": handle}
    else:
        # libvirt binds a managed device to vfio-pci when the guest starts, and gives it back when it stops.
        numbers = (f"0x{number}" for number in re.split("[:.]", handle))
        attributes, address = {"managed": "yes"}, dict(zip(_ADDRESS_FIELDS, numbers, strict=True))
    device = SubElement(devices, "hostdev", attributes, mode="subsystem", type=kind)
    if kind == "pci":
        SubElement(device, "driver", name="vfio")
    SubElement(SubElement(device, "source"), "address", address)
    return device


def _child(parent: Element, tag: str) -> Element:
    found = parent.find(tag)
    return SubElement(parent, tag) if found is None else found


def _drop(domain: Element, *paths: str) -> None:
    for path in paths:
        for parent in domain.findall(f"{path}/.."):
            for child in parent.findall(path.rpartition("/")[2]):
                parent.remove(child)
