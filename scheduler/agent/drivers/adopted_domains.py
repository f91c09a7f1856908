"""libvirt domains that Moorage did not make: listing them, taking one over, and what differs for one afterwards."""

import json
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from uuid import UUID
from xml.etree.ElementTree import Element, SubElement

import libvirt
from defusedxml.ElementTree import fromstring

from scheduler.agent.drivers import adopted_xml
from scheduler.agent.drivers.adopted_xml import DomainDisk
from scheduler.agent.drivers.base import DriverError, run
from scheduler.agent.drivers.domain_xml import CONSOLE, NAMESPACE, domain_name
from scheduler.agent.drivers.machine import GIB
from scheduler.agent.protocol import REASON_CHARACTERS, Foreign, Holding

log = logging.getLogger(__name__)

# Without SECURE, a domain that is defined again would lose the password of its display.
_DEFINITION = libvirt.VIR_DOMAIN_XML_INACTIVE | libvirt.VIR_DOMAIN_XML_SECURE
_BACKING_FILE = "full-backing-filename"


def is_adopted(domain: libvirt.virDomain) -> bool:
    return adopted_xml.is_adopted(fromstring(domain.XMLDesc()))


def foreign(connection: libvirt.virConnect) -> list[Holding]:
    """A domain with any agent's mark is left out, since two agents may share a daemon."""
    found = []
    for domain, tree in _domains(connection):
        if not adopted_xml.is_marked(tree):
            try:
                found.append(_holding(domain, tree))
            except libvirt.libvirtError as error:
                if error.get_error_code() != libvirt.VIR_ERR_NO_DOMAIN:
                    raise
    return found


def _domains(connection: libvirt.virConnect) -> Iterator[tuple[libvirt.virDomain, Element]]:
    for domain in connection.listAllDomains():
        try:
            yield domain, fromstring(domain.XMLDesc())
        except libvirt.libvirtError as error:
            if error.get_error_code() != libvirt.VIR_ERR_NO_DOMAIN:
                raise


def _holding(domain: libvirt.virDomain, tree: Element) -> Holding:
    disks, resources = adopted_xml.disks(tree), adopted_xml.size_of(tree)
    if gigabytes := _disk_gb(domain, disks):
        resources["DISK_GB"] = gigabytes
    is_persistent = domain.isPersistent()
    notes = {
        "It is transient. Adopting it defines it, so that it outlasts a stop.": not is_persistent,
        "Adopting it turns its autostart off. The agent then starts it after a reboot of the host.": (
            is_persistent and domain.autostart()
        ),
        "It has no serial port, so it has no console log.": not adopted_xml.has_console(tree),
        "Its console is logged only from its next start after it is adopted.": (
            adopted_xml.has_console(tree) and not adopted_xml.console_log(tree)
        ),
        "It has a device of the host, which is not counted, and so it cannot move.": tree.findall("devices/hostdev"),
    }
    details = Foreign(
        disks=[disk.source[:REASON_CHARACTERS] for disk in disks][:100],
        notes=[note for note, holds in notes.items() if holds],
    )
    return Holding(
        id=UUID(domain.UUIDString()),
        attempt=0,
        name=domain.name()[:255],
        kind="vm",
        resources=resources,
        state="running" if tree.get("id") else "stopped",
        foreign=details,
    )


def _disk_gb(domain: libvirt.virDomain, disks: list[DomainDisk]) -> int:
    total = 0
    for disk in disks:
        # A disk whose file is missing takes no room.
        with suppress(libvirt.libvirtError):
            total += _capacity(domain, disk) if disk.is_own else 0
    return math.ceil(total / GIB)


def _capacity(domain: libvirt.virDomain, disk: DomainDisk) -> int:
    # libvirt looks up a domain's pool volumes only when it starts it.
    if disk.kind == "volume" and not domain.isActive():
        return _volume(domain.connect(), disk).info()[1]
    return domain.blockInfo(disk.device)[0]


def take_over(domain: libvirt.virDomain, owner: UUID, home: Path) -> None:
    """The guest runs on undisturbed. The mark comes last, so one that is cut short is taken over again."""
    live, definition = fromstring(domain.XMLDesc()), fromstring(domain.XMLDesc(_DEFINITION))
    if adopted_xml.is_marked(live):
        raise DriverError("Another agent has this domain.")
    own_log, its_log = home / CONSOLE, adopted_xml.console_log(definition)
    if its_log not in (None, own_log):
        own_log.unlink(missing_ok=True)
        own_log.symlink_to(its_log)
    elif its_log is None and adopted_xml.has_console(definition):
        adopted_xml.add_console_log(definition, own_log)
    domain.connect().defineXML(adopted_xml.text(definition))
    # After a reboot of the host the guest may have been evacuated, so only the agent may start it.
    domain.setAutostart(0)
    scope = libvirt.VIR_DOMAIN_AFFECT_CONFIG | (libvirt.VIR_DOMAIN_AFFECT_LIVE if domain.isActive() else 0)
    domain.setMetadata(libvirt.VIR_DOMAIN_METADATA_ELEMENT, adopted_xml.mark(owner), "moorage", NAMESPACE, scope)


def resize(domain: libvirt.virDomain, resources: Mapping[str, int], stop: Callable[[], None]) -> None:
    before = domain.XMLDesc(_DEFINITION)
    has = adopted_xml.size_of(fromstring(domain.XMLDesc()))
    wanted = {name: resources.get(name) or amount for name, amount in has.items()}
    if wanted != has:
        connection, was_running = domain.connect(), domain.isActive()
        # Defined first, so that a size which libvirt refuses costs the guest no restart.
        connection.defineXML(adopted_xml.resized(before, wanted["VCPU"], wanted["MEMORY_MB"]))
        try:
            if was_running:
                stop()
                domain.create()
        except libvirt.libvirtError:
            connection.defineXML(before)
            domain.create()
            raise
    disks = adopted_xml.disks(fromstring(before))
    if (missing := resources.get("DISK_GB", 0) - _disk_gb(domain, disks)) > 0:
        _grow_first_file(domain, disks, missing * GIB)


def _grow_first_file(domain: libvirt.virDomain, disks: list[DomainDisk], more: int) -> None:
    disk = next((disk for disk in disks if disk.is_own and disk.kind != "block"), None)
    if disk is None:
        raise DriverError("The guest has no disk in a file, so its disk cannot grow.")
    size = _capacity(domain, disk) + more
    if domain.isActive():
        domain.blockResize(disk.device, size, libvirt.VIR_DOMAIN_BLOCK_RESIZE_BYTES)
    else:
        run("qemu-img", "resize", "-f", disk.format, _path(domain.connect(), disk), str(size))


def open_pool(connection: libvirt.virConnect, guest: UUID, home: Path) -> None:
    """libvirt makes an arriving guest's disks itself, at their sizes, in a folder that is a storage pool."""
    if any(domain.UUIDString() == str(guest) for domain in connection.listAllDomains()):
        raise DriverError("The host already has a domain with this id.")
    pool = Element("pool", type="dir")
    SubElement(pool, "name").text = domain_name(guest)
    SubElement(SubElement(pool, "target"), "path").text = str(home)
    connection.storagePoolCreateXML(adopted_xml.text(pool))


def close_pool(connection: libvirt.virConnect, guest: UUID) -> None:
    """The files stay. A daemon may have no storage driver at all."""
    with suppress(libvirt.libvirtError):
        connection.storagePoolLookupByName(domain_name(guest)).destroy()


def require_movable(domain: libvirt.virDomain) -> None:
    if domain.hasManagedSaveImage():
        raise DriverError("The guest has a saved state, which a move would lose. Start it first.")


def disks_to_copy(domain: libvirt.virDomain) -> list[str]:
    trees = fromstring(domain.XMLDesc()), fromstring(domain.XMLDesc(_DEFINITION))
    live, defined = ([disk.device for disk in adopted_xml.disks(tree) if disk.is_own] for tree in trees)
    if not set(defined) <= set(live):
        raise DriverError("The guest has a disk that it gets only at its next start. Restart it first.")
    return live


def flag_to_keep_tpm(domain: libvirt.virDomain) -> int:
    """It may hold the only key to the disks that stay. A daemon before 8.9 refuses the flag, and so the delete."""
    has_tpm = fromstring(domain.XMLDesc()).find("devices/tpm/backend[@type='emulator']") is not None
    return libvirt.VIR_DOMAIN_UNDEFINE_KEEP_TPM if has_tpm else 0


def delete_disks(domain: libvirt.virDomain) -> None:
    """Only plain files that no other domain has, as a disk or beneath one. The domain must be off."""
    connection = domain.connect()
    others = (other for other, _ in _domains(connection) if other.UUIDString() != domain.UUIDString())
    in_use = {path for other in others for path in _files_used_by(other)}
    for disk in adopted_xml.disks(fromstring(domain.XMLDesc())):
        try:
            path = _path(connection, disk)
            if disk.is_own and path.is_file() and path not in in_use:
                path.unlink()
            elif path.exists():
                log.warning("Keeping %s of %s: it is shared, read-only or no plain file.", disk.source, domain.name())
        except (OSError, libvirt.libvirtError) as error:
            log.warning("Could not delete %s of %s: %s", disk.source, domain.name(), error)


def _files_used_by(domain: libvirt.virDomain) -> Iterator[Path]:
    trees = (fromstring(domain.XMLDesc(flags)) for flags in (0, libvirt.VIR_DOMAIN_XML_INACTIVE))
    for disk in {disk for tree in trees for disk in adopted_xml.disks(tree) if disk.kind != "network"}:
        with suppress(libvirt.libvirtError):
            yield (path := _path(domain.connect(), disk))
            if disk.format != "raw":
                yield from _files_beneath(path)


def _files_beneath(path: Path) -> set[Path]:
    """One at a time, since qemu-img refuses a whole chain if its end is missing."""
    found: set[Path] = set()
    while path.exists():
        beneath = json.loads(run("qemu-img", "info", "--force-share", "--output=json", path)).get(_BACKING_FILE)
        if beneath is None or (path := Path(beneath).resolve()) in found:
            break
        found.add(path)
    return found


def _path(connection: libvirt.virConnect, disk: DomainDisk) -> Path:
    return Path(_volume(connection, disk).path() if disk.kind == "volume" else disk.source).resolve()


def _volume(connection: libvirt.virConnect, disk: DomainDisk) -> libvirt.virStorageVol:
    pool, _, volume = disk.source.partition("/")
    return connection.storagePoolLookupByName(pool).storageVolLookupByName(volume)
