"""libvirt's description of a guest. Built as a tree, so that no name can become markup."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase
from uuid import UUID
from xml.etree.ElementTree import Element, SubElement, register_namespace, tostring

from defusedxml.ElementTree import fromstring

from scheduler.agent.drivers import pool_files, serial_port, uefi
from scheduler.agent.drivers.base import BadGuest, DriverError
from scheduler.agent.hardware.messages import guest_size
from scheduler.agent.networks import guest_settings
from scheduler.agent.protocol import Assignment, Volume, volume_serial

NAMESPACE = "urn:moorage:guest:1"
DISK, SEED, BASE, CONSOLE = "disk.qcow2", "seed.iso", "base.img", serial_port.LOG
ROOT_DEVICE = "vda"
_MARK = f"{{{NAMESPACE}}}guest"

register_namespace("moorage", NAMESPACE)


@dataclass(frozen=True)
class HostSetup:
    """The parts of a domain that depend on the host. `network_type` is `network`, `bridge` or `none`."""

    owner: str
    folder: str
    network_type: str
    network: str


def domain_name(guest: UUID) -> str:
    return f"moorage-{guest}"


def describe_domain(assignment: Assignment, site: HostSetup, virt_type: str, cpu_model: str) -> str:
    domain = Element("domain", type=virt_type)
    SubElement(domain, "name").text = domain_name(assignment.id)
    SubElement(domain, "uuid").text = str(assignment.id)
    SubElement(domain, "title").text = "".join(filter(str.isprintable, assignment.name))
    SubElement(SubElement(domain, "metadata"), _MARK, owner=site.owner)
    _set_size(domain, guest_size(assignment.resources, assignment.hardware))
    SubElement(SubElement(domain, "os"), "type", arch="x86_64", machine="pc").text = "hvm"
    root = assignment.root_disk
    if assignment.uefi:
        uefi.use(domain, pool_files.variables_file(root.pool, root.id) if root else Path(site.folder, uefi.VARIABLES))
    SubElement(SubElement(domain, "features"), "acpi")
    if cpu_model in ("host-model", "host-passthrough"):
        SubElement(domain, "cpu", mode=cpu_model)
    elif cpu_model:
        SubElement(SubElement(domain, "cpu", mode="custom"), "model", fallback="forbid").text = cpu_model
    SubElement(domain, "clock", offset="utc")

    devices = SubElement(domain, "devices")
    root_file = pool_files.root_file(root.pool, root.id) if root else Path(site.folder, DISK)
    _add_disk(devices, root_file, "qcow2", ROOT_DEVICE).append(Element("boot", order="1"))
    _add_disk(devices, Path(site.folder, SEED), "raw", "vdb").append(Element("readonly"))
    for volume in assignment.volumes_at_start:
        devices.append(volume_disk(volume, free_device(domain)))
    devices.extend(guest_settings.domain_interface(assignment.id, each) for each in assignment.interfaces)
    if site.network_type != "none" and not assignment.interfaces:
        interface = SubElement(devices, "interface", type=site.network_type)
        SubElement(interface, "source", {site.network_type: site.network})
        # Derived from the id, so that an evacuated guest keeps its DHCP lease.
        SubElement(interface, "mac", address="52:" + assignment.id.bytes[-5:].hex(":"))
        SubElement(interface, "model", type="virtio")
    serial_port.add(devices, site.folder)
    SubElement(SubElement(devices, "rng", model="virtio"), "backend", model="random").text = "/dev/urandom"
    # GRUB in some cloud images fails without a display adapter, though nothing is attached to it.
    SubElement(SubElement(devices, "video"), "model", type="vga")
    SubElement(devices, "controller", type="usb", model="none")
    return tostring(domain, encoding="unicode")


def volume_disk(volume: Volume, device: str) -> Element:
    disk = _add_disk(Element("devices"), pool_files.volume_file(volume.pool, volume.id), "raw", device)
    SubElement(disk, "serial").text = volume_serial(volume.id)
    return disk


def free_device(*domains: Element) -> str:
    taken = {target.get("dev") for domain in domains for target in domain.findall("devices/disk/target")}
    return next(name for letter in ascii_lowercase if (name := f"vd{letter}") not in taken)


def disk_files(xml: str) -> dict[str, Path]:
    """By device."""
    return {
        disk.findall("target")[0].attrib["dev"]: Path(source.attrib["file"])
        for disk in fromstring(xml).findall("devices/disk")
        for source in disk.findall("source[@file]")
    }


def owner_of(metadata: str) -> str | None:
    return fromstring(metadata).get("owner")


def resized(xml: str, resources: Mapping[str, int]) -> str:
    domain = fromstring(xml)
    _set_size(domain, resources)
    return tostring(domain, encoding="unicode")


def relocated(xml: str, site: HostSetup) -> str:
    """The same hardware, with another host's files and network. The disk arrives whole, with no backing image."""
    domain = fromstring(xml)
    for mark in domain.iter(_MARK):
        mark.set("owner", site.owner)
    for disk in domain.iter("disk"):
        for backing in disk.findall("backingStore"):
            disk.remove(backing)
    for tag, attribute in (("disk", "file"), ("serial", "path"), ("console", "path")):
        for source in domain.findall(f"devices/{tag}/source[@{attribute}]"):
            if not pool_files.is_pooled(source.attrib[attribute]):
                source.set(attribute, str(Path(site.folder, Path(source.attrib[attribute]).name)))
    for interface in domain.findall("devices/interface[@type!='ethernet']"):
        if site.network_type == "none":
            raise DriverError("The guest has a network interface, and the other host has no network for guests.")
        interface.set("type", site.network_type)
        for source in interface.findall("source"):
            source.attrib = {site.network_type: site.network}
    return tostring(domain, encoding="unicode")


def _set_size(domain: Element, resources: Mapping[str, int]) -> None:
    if not (resources.get("VCPU") and resources.get("MEMORY_MB")):
        raise BadGuest("A VM needs both VCPU and MEMORY_MB.")
    for old in [element for element in domain if element.tag in ("memory", "currentMemory")]:
        domain.remove(old)
    SubElement(domain, "memory", unit="MiB").text = str(resources["MEMORY_MB"])
    vcpu = domain.find("vcpu")
    (SubElement(domain, "vcpu") if vcpu is None else vcpu).text = str(resources["VCPU"])


def _add_disk(devices: Element, path: Path, disk_format: str, device: str) -> Element:
    disk = SubElement(devices, "disk", type="file", device="disk")
    driver = SubElement(disk, "driver", name="qemu", type=disk_format)
    if pool_files.is_pooled(path):
        driver.set("cache", "none")  # Another host must never find a write waiting in this one's memory.
    SubElement(disk, "source", file=str(path))
    SubElement(disk, "target", dev=device, bus="virtio")
    return disk
