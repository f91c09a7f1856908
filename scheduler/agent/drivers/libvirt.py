"""VMs under QEMU or KVM, through libvirt."""

import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl, urlsplit
from uuid import UUID

import libvirt
from defusedxml.ElementTree import fromstring

from scheduler.agent.drivers import (
    adopted_domains,
    adopted_xml,
    domain_counters,
    domain_hardware,
    domain_xml,
    hardware_xml,
    pool_files,
    serial_port,
    storage,
    uefi,
)
from scheduler.agent.drivers.base import (
    BadGuest,
    DriverError,
    GuestState,
    Undecided,
    change_mark,
    require_host_staying_up,
    run,
    tail,
)
from scheduler.agent.drivers.cloud_init import write_seed
from scheduler.agent.drivers.domain_hardware import DomainHardware
from scheduler.agent.drivers.domain_xml import BASE, CONSOLE, DISK, ROOT_DEVICE, SEED, HostSetup
from scheduler.agent.drivers.images import Disk, ImageCache
from scheduler.agent.drivers.libvirt_storage import LibvirtStorage
from scheduler.agent.drivers.machine import GIB, describe_machine
from scheduler.agent.drivers.terminals import Terminal
from scheduler.agent.hardware.allotments import HostHardware, Use
from scheduler.agent.hardware.messages import CPU_TOPOLOGY, DEDICATED_CPUS, HUGE_PAGES, NUMA, Hardware, guest_size
from scheduler.agent.load.counters import Counters
from scheduler.agent.protocol import ADOPT, CONSOLE_CHARACTERS, REBUILD, Ability, Assignment, Exit, Holding, HostReport

# Errors come back as exceptions; without this, libvirt prints each one as well.
libvirt.registerErrorHandler(lambda _context, _error: None, None)

_LARGEST_UNSIZED_IMAGE = 64 * GIB
_MIGRATION_TRANSPORTS = ("qemu+tls", "qemu+tcp", "qemu+ssh", "qemu+unix")
_MIGRATION_FLAGS = (
    libvirt.VIR_MIGRATE_LIVE
    | libvirt.VIR_MIGRATE_PEER2PEER
    | libvirt.VIR_MIGRATE_PERSIST_DEST
    | libvirt.VIR_MIGRATE_UNDEFINE_SOURCE
    | libvirt.VIR_MIGRATE_NON_SHARED_DISK
    | libvirt.VIR_MIGRATE_AUTO_CONVERGE
    | libvirt.VIR_MIGRATE_ABORT_ON_ERROR
)


@dataclass(frozen=True)
class LibvirtOptions:
    uri: str = "qemu:///system"
    network_type: str = "network"
    network: str = "default"
    virt_type: str = "auto"
    cpu_model: str = ""
    migration_uri: str = ""
    migration_address: str = ""
    stop_seconds: float = 60


class LibvirtDriver(storage.StorageDriver):
    storage: LibvirtStorage

    def __init__(
        self, owner: UUID, folder: Path, options: LibvirtOptions, hardware: HostHardware | None = None
    ) -> None:
        super().__init__(owner, folder)
        self.hardware = hardware or HostHardware(folder)
        self.hardware.uses = self._uses
        self.options = options
        self.images = ImageCache(folder / "images")
        self.storage = LibvirtStorage(self._domain)
        self._connection: libvirt.virConnect | None = None
        self._connecting = threading.Lock()
        if options.migration_uri:
            _check_migration_uri(options.migration_uri)

    def describe(self) -> HostReport:
        report = describe_machine(self.folder)
        with self._libvirt() as connection:
            self._check_network(connection)
            report.facts |= {
                "hypervisor_type": "QEMU",
                "hypervisor_version": str(connection.getVersion()),
                "virt_type": self._virt_type(connection),
            }
        run("qemu-img", "--version")
        report.traits += ["COMPUTE_IMAGE_TYPE_QCOW2", "COMPUTE_IMAGE_TYPE_RAW"]
        ability = Ability(driver="libvirt", actions=["start", "stop", "reboot", "resize"], needs_image=True)
        ability.features += [REBUILD, ADOPT]
        ability.features.append(storage.FEATURE)
        ability.cannot["shrink_disk"] = "A disk cannot shrink without losing data."
        if self.options.migration_uri:
            ability.actions.append("migrate")
        else:
            ability.cannot["migrate"] = "The host's agent was started without --migration-uri."
        ability.features += ["console", "uefi"] if self._offers_uefi() else ["console"]
        self.hardware.add_to(report, "vm")
        ability.features += [CPU_TOPOLOGY, *([DEDICATED_CPUS, NUMA, HUGE_PAGES] if report.parts else [])]
        with self._libvirt() as connection:
            running = connection.listAllDomains(libvirt.VIR_CONNECT_LIST_DOMAINS_ACTIVE)
            domain_hardware.keep_all_off(self.hardware, running, self._is_ours)
        report.abilities["vm"] = ability
        return report

    def _uses(self) -> dict[UUID, Use]:
        with self._libvirt() as connection:
            return domain_hardware.uses(connection, self._is_ours)

    def observe(self) -> dict[UUID, GuestState]:
        found = {}
        with self._libvirt() as connection:
            # A guest that is still migrating in is transient, and so not yet listed.
            for domain in connection.listAllDomains(libvirt.VIR_CONNECT_LIST_DOMAINS_PERSISTENT):
                with _unless(libvirt.VIR_ERR_NO_DOMAIN):
                    if self._is_ours(domain):
                        guest, trouble = UUID(domain.UUIDString()), _why_frozen(domain)
                        running = bool(domain.isActive()) and not trouble
                        address = self._address(domain) if running else None
                        found[guest] = GuestState(running, address, change_mark(self._home(guest) / CONSOLE), trouble)
        return found

    def counters(self) -> dict[UUID, Counters]:
        found = {}
        with self._libvirt() as connection:
            for domain, stats in connection.getAllDomainStats(domain_counters.WANTED, domain_counters.FLAGS):
                with _unless(libvirt.VIR_ERR_NO_DOMAIN):
                    if self._is_ours(domain) and (totals := domain_counters.of(domain.XMLDesc(), stats)):
                        found[UUID(domain.UUIDString())] = totals
        return found

    def create(self, assignment: Assignment) -> None:
        home = self._make_home(assignment)
        self.storage.prepare(assignment, home / BASE, self._link_image)
        if not assignment.root_disk:
            size = assignment.resources.get("DISK_GB", 0) * GIB
            base = self._link_image(assignment, home / BASE)
            _make_disk(home / DISK, size or base.size, "-b", BASE, "-F", base.format)
        with self._libvirt() as connection:
            virt_type = self._virt_type(connection)
            cpu_model = self.options.cpu_model or ("host-model" if virt_type == "kvm" else "")
            # Defining would replace a domain with this UUID, whoever made it.
            with _unless(libvirt.VIR_ERR_NO_DOMAIN):
                connection.lookupByUUIDString(str(assignment.id))
                raise DriverError("The host already has a domain with this id.")
            xml = domain_xml.describe_domain(assignment, self._site(home), virt_type, cpu_model)
            connection.defineXML(hardware_xml.fitted(xml, self.hardware.allot(assignment.id, assignment.hardware)))

    def fetch(self, assignment: Assignment) -> None:
        with TemporaryDirectory(dir=self.folder, prefix="fetch-") as folder:
            base = self._link_image(assignment, Path(folder, BASE))
            self.storage.require_pools(assignment)
            if assignment.root_disk:
                pool_files.require_room(assignment.root_disk.pool, Path(folder, BASE), base.format)

    def _link_image(self, assignment: Assignment, target: Path) -> Disk:
        if assignment.image is None:
            raise BadGuest("A VM needs an image.")
        size = assignment.resources.get("DISK_GB", 0) * GIB
        base = self.images.link(assignment.image, target, size or _LARGEST_UNSIZED_IMAGE)
        if size and base.size > size:
            raise BadGuest(f"The image needs a disk of {base.size / GIB:.3g} GB, and the request has {size // GIB}.")
        return base

    def must_fetch(self, assignment: Assignment) -> bool:
        if assignment.root_disk and assignment.root_disk.made:
            return False
        return assignment.image is not None and not self.images.has(assignment.image)

    def start(self, guest: UUID) -> None:
        with self._domain(guest) as domain:
            if _why_frozen(domain):
                try:
                    domain.resume()
                except libvirt.libvirtError:
                    _cut_power(domain)
            if not domain.isActive():
                xml = domain.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE | libvirt.VIR_DOMAIN_XML_SECURE)
                if serial_port.is_only_logged(xml):
                    domain.connect().defineXML(serial_port.reconnected(xml, str(self._home(guest))))
                DomainHardware(self.hardware, domain).start()

    def stop(self, guest: UUID) -> None:
        with self._domain(guest) as domain:
            deadline = time.monotonic() + self.options.stop_seconds
            while domain.state()[0] == libvirt.VIR_DOMAIN_RUNNING and time.monotonic() < deadline:
                # Asked again and again, since a guest that is still booting misses the button.
                with _unless(libvirt.VIR_ERR_OPERATION_INVALID):
                    domain.shutdown()
                time.sleep(min(1, self.options.stop_seconds))
            _cut_power(domain)

    def delete(self, guest: UUID) -> None:
        with self._libvirt() as connection, _unless(libvirt.VIR_ERR_NO_DOMAIN):
            adopted_domains.close_pool(connection, guest)
            domain = connection.lookupByUUIDString(str(guest))
            if self._is_ours(domain):
                _cut_power(domain)
                # The UEFI variables go with the guest's folder.
                domain.undefineFlags(
                    libvirt.VIR_DOMAIN_UNDEFINE_MANAGED_SAVE
                    | libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA
                    | libvirt.VIR_DOMAIN_UNDEFINE_KEEP_NVRAM
                    | libvirt.VIR_DOMAIN_UNDEFINE_CHECKPOINTS_METADATA
                    | adopted_domains.flag_to_keep_tpm(domain)
                )
        self.hardware.release(guest)
        with suppress(FileNotFoundError):
            shutil.rmtree(self._home(guest))

    def foreign_guests(self) -> list[Holding]:
        with self._libvirt() as connection:
            return adopted_domains.foreign(connection)

    def adopt(self, guest: UUID) -> None:
        with self._libvirt() as connection:
            domain = connection.lookupByUUIDString(str(guest))
            if not self._is_ours(domain):
                adopted_domains.take_over(domain, self.owner, self._make_folder(guest))
            DomainHardware(self.hardware, domain).keep_off()

    def delete_adopted_disks(self, guest: UUID) -> None:
        with self._libvirt() as connection, _unless(libvirt.VIR_ERR_NO_DOMAIN):
            domain = connection.lookupByUUIDString(str(guest))
            if self._is_ours(domain) and adopted_domains.is_adopted(domain):
                _cut_power(domain)
                adopted_domains.delete_disks(domain)

    def console(self, guest: UUID) -> bytes:
        return tail(self._home(guest) / CONSOLE, CONSOLE_CHARACTERS)

    def open_terminal(self, guest: UUID) -> Terminal:
        with self._domain(guest) as domain:
            return serial_port.attach(domain.XMLDesc)

    def exit_of(self, guest: UUID) -> Exit | None:
        require_host_staying_up()
        with self._domain(guest) as domain:
            powered_off = tuple(domain.state()) == (libvirt.VIR_DOMAIN_SHUTOFF, libvirt.VIR_DOMAIN_SHUTOFF_SHUTDOWN)
        return Exit() if powered_off else None

    def refit(self, guest: UUID, resources: Mapping[str, int], hardware: Hardware | None) -> None:
        with self._domain(guest) as domain:
            fitter, size = DomainHardware(self.hardware, domain), guest_size(resources, hardware)
            if fitter.needs_refit(hardware):
                fitter.refit(size, hardware, lambda: self.stop(guest), lambda: self.resize(guest, size))
            else:
                self.resize(guest, size)
            fitter.keep_off()

    def resize(self, guest: UUID, resources: Mapping[str, int]) -> None:
        with self._domain(guest) as domain:
            if adopted_domains.is_adopted(domain):
                adopted_domains.resize(domain, resources, lambda: self.stop(guest))
                return
            before = domain.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE)
            _, memory_kib, _, vcpus, _ = domain.info()
            if (vcpus, memory_kib // 1024) != (resources.get("VCPU"), resources.get("MEMORY_MB")):
                after, was_running = domain_xml.resized(before, resources), domain.isActive()
                self.stop(guest)
                try:
                    _redefine(domain, after, was_running)
                except libvirt.libvirtError:
                    _redefine(domain, before, was_running)
                    raise
            size = resources.get("DISK_GB", 0) * GIB
            if size > domain.blockInfo(ROOT_DEVICE)[0]:
                if domain.isActive():
                    domain.blockResize(ROOT_DEVICE, size, libvirt.VIR_DOMAIN_BLOCK_RESIZE_BYTES)
                else:
                    run("qemu-img", "resize", "-f", "qcow2", domain_xml.disk_files(before)[ROOT_DEVICE], str(size))

    def expect(self, assignment: Assignment) -> dict[str, str]:
        if not self.options.migration_uri:
            return super().expect(assignment)
        is_cold = bool(assignment.leg and assignment.leg.cold)
        seating = self.hardware.allot(assignment.id, assignment.hardware, is_settled=not is_cold).seating
        return self._make_room(assignment) | seating.handover()

    def _make_room(self, assignment: Assignment) -> dict[str, str]:
        home = self._make_home(assignment)
        if assignment.adopted:
            with self._libvirt() as connection:
                adopted_domains.open_pool(connection, assignment.id, home)
            return self._handover(home)
        self.storage.require_pools(assignment)
        if assignment.root_disk:
            return self._handover(home)
        size = assignment.resources.get("DISK_GB", 0) * GIB
        if not size and assignment.image:
            size = self.images.link(assignment.image, home / BASE, _LARGEST_UNSIZED_IMAGE).size
            (home / BASE).unlink()
        _make_disk(home / DISK, size)
        return self._handover(home)

    def _handover(self, home: Path) -> dict[str, str]:
        handover = asdict(self._site(home)) | {"console": "yes", "uefi": "yes" if self._offers_uefi() else ""}
        return handover | {"uri": self.options.migration_uri, "address": self.options.migration_address}

    def send(self, guest: UUID, handover: Mapping[str, str]) -> None:
        _check_migration_uri(handover["uri"])
        site = HostSetup(handover["owner"], handover["folder"], handover["network_type"], handover["network"])
        try:
            domain = self._connect().lookupByUUIDString(str(guest))
            if domain.isActive() and domain.jobInfo()[0] != libvirt.VIR_DOMAIN_JOB_NONE:
                raise Undecided("An earlier migration of this guest is still under way.")
            was_stopped, fitter = not domain.isActive(), DomainHardware(self.hardware, domain)
            try:
                adopted_domains.require_movable(domain)
                # libvirt moves only live guests, so a stopped one travels paused and runs no instruction.
                if was_stopped:
                    fitter.start_paused()
                self._migrate(domain, site, handover, fitter)
            except (libvirt.libvirtError, DriverError) as error:
                if was_stopped:
                    _cut_power(domain)
                elif domain.state()[0] == libvirt.VIR_DOMAIN_PAUSED:
                    # libvirt leaves it so when it cannot tell whether the other end took over.
                    raise Undecided(f"The migration broke off at its last step: {error}") from error
                raise DriverError(f"The migration failed: {error}") from error
        except libvirt.libvirtError as error:
            raise Undecided(f"libvirt cannot say where the guest is: {error}") from error
        # The ledger may give its cores and devices away before the rest of it is cleared here.
        with suppress(DriverError, OSError):
            self.hardware.release(guest)

    def settle(self, guest: UUID) -> None:
        with self._domain(guest) as domain:
            adopted_domains.close_pool(domain.connect(), guest)
            state, reason = domain.state()
            if state == libvirt.VIR_DOMAIN_PAUSED:
                if reason == libvirt.VIR_DOMAIN_PAUSED_MIGRATION:
                    raise Undecided("The guest is still arriving.")
                _cut_power(domain)
            DomainHardware(self.hardware, domain).keep_off()
            with _unless(libvirt.VIR_ERR_NO_DOMAIN_METADATA):
                element, stored = libvirt.VIR_DOMAIN_METADATA_ELEMENT, libvirt.VIR_DOMAIN_AFFECT_CONFIG
                uefi.unpack(domain.metadata(element, uefi.NAMESPACE, stored), self._home(guest))
                domain.setMetadata(element, None, None, uefi.NAMESPACE, stored)

    def _migrate(
        self, domain: libvirt.virDomain, site: HostSetup, handover: Mapping[str, str], fitter: DomainHardware
    ) -> None:
        is_adopted = adopted_domains.is_adopted(domain)

        def for_receiver(flags: int, variables: Path | None = None) -> str:
            xml = domain.XMLDesc(libvirt.VIR_DOMAIN_XML_MIGRATABLE | libvirt.VIR_DOMAIN_XML_SECURE | flags)
            xml = (adopted_xml.relocated if is_adopted else domain_xml.relocated)(xml, site)
            # An agent without a console would not know to point the port's log at the next host's folder.
            xml = serial_port.reconnected(xml, site.folder, interactive="console" in handover)
            return uefi.relocated(fitter.for_receiver(xml, handover), handover, variables)

        uri, address = handover["uri"], handover["address"]
        paused = domain.state()[0] == libvirt.VIR_DOMAIN_PAUSED
        parameters: dict[str, str | list[str]] = {
            libvirt.VIR_MIGRATE_PARAM_DEST_XML: for_receiver(0),
            libvirt.VIR_MIGRATE_PARAM_PERSIST_XML: for_receiver(
                libvirt.VIR_DOMAIN_XML_INACTIVE, uefi.variables_file(domain.XMLDesc()) if paused else None
            ),
        }
        flags, pooled = _MIGRATION_FLAGS, self.storage.pooled_devices(domain)
        if pooled:
            # libvirt knows only some shared file systems. Both agents have proved that they have the same directory.
            flags |= libvirt.VIR_MIGRATE_UNSAFE
        if ROOT_DEVICE in pooled:
            flags &= ~libvirt.VIR_MIGRATE_NON_SHARED_DISK
        elif disks := adopted_domains.disks_to_copy(domain) if is_adopted else [ROOT_DEVICE]:
            parameters[libvirt.VIR_MIGRATE_PARAM_MIGRATE_DISKS] = disks
        if address:
            parameters[libvirt.VIR_MIGRATE_PARAM_URI] = f"tcp://[{address}]" if ":" in address else f"tcp://{address}"
            parameters[libvirt.VIR_MIGRATE_PARAM_LISTEN_ADDRESS] = address
        domain.migrateToURI3(uri, parameters, flags)

    def _home(self, guest: UUID) -> Path:
        return self.folder / "vms" / str(guest)

    def _make_folder(self, guest: UUID) -> Path:
        home = self._home(guest)
        # QEMU runs as another user, and must pass through to the files that libvirt hands it.
        for folder in (home.parent, home):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o711)
        return home

    def _make_home(self, assignment: Assignment) -> Path:
        home = self._make_folder(assignment.id)
        write_seed(assignment, home / SEED)
        (home / CONSOLE).touch(mode=0o600)
        return home

    def _site(self, home: Path) -> HostSetup:
        return HostSetup(str(self.owner), str(home), self.options.network_type, self.options.network)

    def _virt_type(self, connection: libvirt.virConnect) -> str:
        offered = fromstring(connection.getCapabilities()).findall("guest/arch[@name='x86_64']/domain")
        wanted = ("kvm", "qemu") if self.options.virt_type == "auto" else (self.options.virt_type,)
        for virt_type in wanted:
            if any(domain.get("type") == virt_type for domain in offered):
                return virt_type
        raise DriverError(
            f"libvirt offers no x86_64 guests of type {' or '.join(wanted)}. Is qemu-system-x86 installed?"
        )

    def _offers_uefi(self) -> bool:
        with self._libvirt() as connection:
            return uefi.is_offered(connection.getDomainCapabilities(None, "x86_64", "pc", self._virt_type(connection)))

    def _check_network(self, connection: libvirt.virConnect) -> None:
        kind, name = self.options.network_type, self.options.network
        if kind == "bridge" and not Path("/sys/class/net", name, "bridge").is_dir():
            raise DriverError(f"The host has no bridge named {name}.")
        if kind == "network" and name not in connection.listNetworks():
            raise DriverError(f"The libvirt network {name} is not running. Start it, or use --bridge or --no-network.")

    def _is_ours(self, domain: libvirt.virDomain) -> bool:
        with _unless(libvirt.VIR_ERR_NO_DOMAIN_METADATA):
            mark = domain.metadata(libvirt.VIR_DOMAIN_METADATA_ELEMENT, domain_xml.NAMESPACE)
            return domain_xml.owner_of(mark) == str(self.owner)
        return False

    def _address(self, domain: libvirt.virDomain) -> str | None:
        for source in (
            libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_LEASE,
            libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_ARP,
        ):
            with suppress(libvirt.libvirtError):
                for interface in domain.interfaceAddresses(source).values():
                    for address in interface["addrs"] or ():
                        return address["addr"]
        return None

    def _connect(self) -> libvirt.virConnect:
        with self._connecting:
            if self._connection is None or not self._connection.isAlive():
                self._connection = libvirt.open(self.options.uri)
            return self._connection

    @contextmanager
    def _libvirt(self) -> Iterator[libvirt.virConnect]:
        try:
            yield self._connect()
        except libvirt.libvirtError as error:
            raise DriverError(f"libvirt: {error}") from error

    @contextmanager
    def _domain(self, guest: UUID) -> Iterator[libvirt.virDomain]:
        with self._libvirt() as connection:
            domain = connection.lookupByUUIDString(str(guest))
            if not self._is_ours(domain):
                raise DriverError("The domain with this id was not created by this agent.")
            yield domain


@contextmanager
def _unless(code: int) -> Iterator[None]:
    """Leaves the block quietly on this one libvirt error."""
    try:
        yield
    except libvirt.libvirtError as error:
        if error.get_error_code() != code:
            raise


def _why_frozen(domain: libvirt.virDomain) -> str:
    state, reason = domain.state()
    passing = (libvirt.VIR_DOMAIN_PAUSED_MIGRATION, libvirt.VIR_DOMAIN_PAUSED_STARTING_UP)
    if state != libvirt.VIR_DOMAIN_PAUSED or reason in passing:
        return ""
    if reason == libvirt.VIR_DOMAIN_PAUSED_IOERROR:
        return "QEMU paused the guest on a disk error. The host's disk, or a pool, may be full or away."
    return "The guest is paused, by hand or by a fault in KVM. See its log in /var/log/libvirt/qemu."


def _cut_power(domain: libvirt.virDomain) -> None:
    with _unless(libvirt.VIR_ERR_OPERATION_INVALID):
        domain.destroy()


def _redefine(domain: libvirt.virDomain, xml: str, start: bool) -> None:
    domain.connect().defineXML(xml)
    if start:
        domain.create()


def _make_disk(path: Path, size: int, *backing: str) -> None:
    path.touch(mode=0o600)
    run("qemu-img", "create", "-f", "qcow2", *backing, path, str(size))


def _check_migration_uri(uri: str) -> None:
    # The URI comes from another host, and some of libvirt's transports and options name a program to run.
    parts = urlsplit(uri)
    options = {name.lower() for name, _ in parse_qsl(parts.query.replace(";", "&"), keep_blank_values=True)}
    if parts.scheme not in _MIGRATION_TRANSPORTS or options - ({"socket"} if parts.scheme == "qemu+unix" else set()):
        raise DriverError(f"A migration URI looks like qemu+tls://HOST/system or qemu+ssh://HOST/system, not {uri}.")
