"""The XML of a domain that someone else wrote. All that need not change is kept as it is."""

import math
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID
from xml.etree.ElementTree import Element, SubElement, tostring

from defusedxml.ElementTree import fromstring

from scheduler.agent.drivers.domain_xml import CONSOLE, NAMESPACE, HostSetup

_MARK = f"{{{NAMESPACE}}}guest"
_KIB_PER_MIB = 1024


@dataclass(frozen=True)
class DomainDisk:
    device: str
    kind: str
    """file, block, volume or network."""
    source: str
    """A path, POOL/VOLUME, or a network disk's name."""
    format: str
    is_own: bool
    """The guest alone writes to it, and it is on this host. Such disks count as its DISK_GB, and move with it."""


def mark(owner: UUID) -> str:
    return tostring(Element("guest", owner=str(owner), adopted="true"), encoding="unicode")


def is_marked(domain: Element) -> bool:
    return domain.find(f"metadata/{_MARK}") is not None


def is_adopted(domain: Element) -> bool:
    return domain.find(f"metadata/{_MARK}[@adopted='true']") is not None


def size_of(domain: Element) -> dict[str, int]:
    """libvirt gives memory in KiB, whatever unit it was defined in."""
    vcpu = domain.find("vcpu")
    cpus = 1 if vcpu is None else int(vcpu.get("current") or vcpu.text or 1)
    return {"VCPU": cpus, "MEMORY_MB": max(1, math.ceil(int(domain.findtext("memory", "0")) / _KIB_PER_MIB))}


def disks(domain: Element) -> list[DomainDisk]:
    """Without drives that are empty."""
    return [disk for element in domain.findall("devices/disk") if (disk := _disk(element))]


def _disk(element: Element) -> DomainDisk | None:
    kind, source, target = element.get("type", "file"), element.find("source"), element.find("target")
    if source is None or target is None:
        return None
    named = source.get("file") or source.get("dev") or source.get("dir") or source.get("name")
    if kind == "volume":
        named = f"{source.get('pool')}/{source.get('volume')}"
    is_shared = element.find("readonly") is not None or element.find("shareable") is not None
    is_own = element.get("device", "disk") == "disk" and kind in ("file", "block", "volume") and not is_shared
    driver = element.find("driver")
    disk_format = "raw" if driver is None else driver.get("type", "raw")
    return DomainDisk(target.get("dev", ""), kind, named, disk_format, is_own) if named else None


def console_log(domain: Element) -> Path | None:
    """The file to which its first serial port or console writes."""
    for port in _ports(domain)[:1]:
        for element, attribute in ((port.find("log"), "file"), (_file_source(port), "path")):
            if element is not None and element.get(attribute):
                return Path(element.attrib[attribute])
    return None


def has_console(domain: Element) -> bool:
    return bool(_ports(domain))


def add_console_log(domain: Element, path: Path) -> None:
    SubElement(_ports(domain)[0], "log", file=str(path), append="on")


def _ports(domain: Element) -> list[Element]:
    return domain.findall("devices/serial") + domain.findall("devices/console")


def _file_source(port: Element) -> Element | None:
    return port.find("source") if port.get("type") == "file" else None


def resized(xml: str, cpus: int, memory_mb: int) -> str:
    domain = fromstring(xml)
    before = size_of(domain)
    if memory_mb != before["MEMORY_MB"]:
        _drop(domain, "memory", "currentMemory")
        SubElement(domain, "memory", unit="MiB").text = str(memory_mb)
    if cpus != before["VCPU"]:
        [vcpu] = domain.findall("vcpu")
        vcpu.text = str(cpus)
        vcpu.attrib.pop("current", None)
        # These describe the old number, and libvirt refuses them with any other.
        _drop(domain, "vcpus")
        for cpu in domain.findall("cpu"):
            _drop(cpu, "topology")
    return text(domain)


def relocated(xml: str, site: HostSetup) -> str:
    """Its own disks and its logs become files in the other host's folder. The rest must exist there."""
    domain, folder = fromstring(xml), Path(site.folder)
    [own_mark] = domain.findall(f"metadata/{_MARK}")
    own_mark.set("owner", site.owner)
    for element in domain.findall("devices/disk"):
        if (disk := _disk(element)) and disk.is_own:
            disk_format = "raw" if disk.format == "raw" else "qcow2"
            _drop(element, "source", "backingStore")
            element.set("type", "file")
            SubElement(element, "source", file=str(folder / f"{disk.device}.{disk_format}"))
            for driver in element.findall("driver"):
                driver.set("type", disk_format)
    renamed: dict[str, str] = {}
    for port in _ports(domain):
        for output, attribute in ((port.find("log"), "file"), (_file_source(port), "path")):
            if output is not None and (path := output.get(attribute)):
                name = renamed.setdefault(path, f"serial-{len(renamed)}.log" if renamed else CONSOLE)
                output.set(attribute, str(folder / name))
    return text(domain)


def text(domain: Element) -> str:
    return tostring(domain, encoding="unicode")


def _drop(parent: Element, *tags: str) -> None:
    for child in [child for child in parent if child.tag in tags]:
        parent.remove(child)
