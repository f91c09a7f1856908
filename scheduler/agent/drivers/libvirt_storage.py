"""A VM's disks in pools: its root disk as qcow2, and its volumes as raw files."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from uuid import UUID
from xml.etree.ElementTree import Element, tostring

import libvirt
from defusedxml.ElementTree import fromstring

from scheduler.agent.drivers import domain_xml, pool_files
from scheduler.agent.drivers.base import BadGuest
from scheduler.agent.drivers.images import Disk
from scheduler.agent.drivers.machine import GIB
from scheduler.agent.drivers.storage import Storage
from scheduler.agent.protocol import Assignment, Listing, Mount, Pool, Removal, Volume

UNPLUG_SECONDS = 10
_LIVE, _STORED = libvirt.VIR_DOMAIN_AFFECT_LIVE, libvirt.VIR_DOMAIN_AFFECT_CONFIG


class LibvirtStorage(Storage):
    def __init__(self, domain: Callable[[UUID], AbstractContextManager[libvirt.virDomain]]) -> None:
        super().__init__()
        self._domain, self._looks = domain, pool_files.Looks()

    def look(self, pool: Pool, may_mark: bool = False) -> Mount:
        return self._looks.at(pool, may_mark)

    def listing(self, pool: Pool) -> Listing:
        self.require_mounted(pool)
        return pool_files.listing(pool)

    def remove(self, pool: Pool, removal: Removal) -> None:
        self.require_mounted(pool)
        pool_files.remove(pool, removal)

    def prepare(self, assignment: Assignment, image: Path, link_image: Callable[[Assignment, Path], Disk]) -> None:
        """Make or take over the disks of a guest that is about to be defined. `image` is a free path on this host."""
        self.require_pools(assignment)
        for volume in assignment.volumes_at_start:
            pool_files.prepare_volume(volume)
        if (disk := assignment.root_disk) is None:
            return
        path = pool_files.root_file(disk.pool, disk.id)
        pool_files.require_present(path, disk, "the root disk")
        if existed := path.exists():
            pool_files.require_closed(path, "the root disk")
        if disk.replace or not existed:
            pool_files.copy_root(disk, image, link_image(assignment, image).format)
            image.unlink()
        if not existed:
            self.new_roots.add(disk.id)

    def pooled_devices(self, domain: libvirt.virDomain) -> list[str]:
        return [name for name, path in domain_xml.disk_files(domain.XMLDesc()).items() if pool_files.is_pooled(path)]

    def volumes(self, guest: UUID) -> set[UUID]:
        with self._domain(guest) as domain:
            return {volume for disks in _disks(domain).values() for volume in disks}

    def attach(self, guest: UUID, volume: Volume) -> None:
        self.require_mounted(volume.pool)
        with self._domain(guest) as domain:
            disks = _disks(domain)
            if volume.id not in disks.get(_LIVE, ()):
                pool_files.prepare_volume(volume)
            known = next((each[volume.id] for each in disks.values() if volume.id in each), None)
            device = _device(known) if known is not None else domain_xml.free_device(*_descriptions(domain).values())
            if lacking := sum(flag for flag, each in disks.items() if volume.id not in each):
                domain.attachDeviceFlags(tostring(domain_xml.volume_disk(volume, device), "unicode"), lacking)
            if _LIVE in disks and domain.blockInfo(device)[0] < volume.size_gb * GIB:
                domain.blockResize(device, volume.size_gb * GIB, libvirt.VIR_DOMAIN_BLOCK_RESIZE_BYTES)

    def detach(self, guest: UUID, volume: Volume) -> None:
        with self._domain(guest) as domain:
            if (disk := _disks(domain).get(_LIVE, {}).get(volume.id)) is not None:
                deadline = time.monotonic() + UNPLUG_SECONDS
                # libvirt refuses a repeat while the guest has not answered. What counts is whether the disk goes.
                with suppress(libvirt.libvirtError):
                    domain.detachDeviceFlags(tostring(disk, "unicode"), _LIVE)
                while volume.id in _disks(domain).get(_LIVE, ()):
                    if time.monotonic() > deadline:
                        raise BadGuest("The guest has not let go of the volume. Unmount it there, or stop the guest.")
                    time.sleep(0.2)
            if (disk := _disks(domain)[_STORED].get(volume.id)) is not None:
                domain.detachDeviceFlags(tostring(disk, "unicode"), _STORED)


def _descriptions(domain: libvirt.virDomain) -> dict[int, Element]:
    stored = {_STORED: fromstring(domain.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE))}
    return stored | ({_LIVE: fromstring(domain.XMLDesc())} if domain.isActive() else {})


def _disks(domain: libvirt.virDomain) -> dict[int, dict[UUID, Element]]:
    """The volumes that it gets at its next start and, if it runs, those that it has now."""
    return {
        flag: {
            volume: disk
            for disk in description.findall("devices/disk")
            for source in disk.findall("source[@file]")
            if (volume := pool_files.volume_of(source.attrib["file"]))
        }
        for flag, description in _descriptions(domain).items()
    }


def _device(disk: Element) -> str:
    return disk.findall("target")[0].attrib["dev"]
