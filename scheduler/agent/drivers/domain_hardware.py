"""Keeps libvirt's domains on the cores and devices that they were allotted, and off those of others."""

import logging
from collections.abc import Callable, Iterable, Mapping
from uuid import UUID

import libvirt
from defusedxml.ElementTree import fromstring

from scheduler.agent.drivers import adopted_domains, adopted_xml, domain_xml, hardware_xml
from scheduler.agent.drivers.base import DriverError
from scheduler.agent.hardware.allotments import Fitting, HostHardware, Use
from scheduler.agent.hardware.messages import Hardware
from scheduler.agent.hardware.seating import Seating

log = logging.getLogger(__name__)

_DEFINITION = libvirt.VIR_DOMAIN_XML_INACTIVE | libvirt.VIR_DOMAIN_XML_SECURE
_LIVE = libvirt.VIR_DOMAIN_AFFECT_LIVE


def uses(connection: libvirt.virConnect, is_ours: Callable[[libvirt.virDomain], bool]) -> dict[UUID, Use]:
    """Of stopped domains too, since they may start."""
    found = {}
    for domain in connection.listAllDomains():
        try:
            live, defined = (fromstring(domain.XMLDesc(flags)) for flags in (0, libvirt.VIR_DOMAIN_XML_INACTIVE))
            held, ours = hardware_xml.held_by(live) | hardware_xml.held_by(defined), is_ours(domain)
        except libvirt.libvirtError as error:
            if error.get_error_code() != libvirt.VIR_ERR_NO_DOMAIN:
                raise
            continue
        is_adopted = adopted_xml.is_adopted(live)
        if ours and (is_adopted or not hardware_xml.is_tied_to_nodes(live)):
            # It claimed no core, so `keep_off` moves it from those that it is pinned to.
            held = {each for each in held if isinstance(each, str)}
        found[UUID(domain.UUIDString())] = Use(held, is_foreign=is_adopted or not ours)
    return found


def keep_all_off(
    host: HostHardware, domains: Iterable[libvirt.virDomain], is_ours: Callable[[libvirt.virDomain], bool]
) -> None:
    """For guests that were started before the cores were dedicated. One that is moving or stopping may refuse."""
    for domain in domains if host.shared_cpus() else ():
        try:
            if is_ours(domain):
                DomainHardware(host, domain).keep_off()
        except libvirt.libvirtError as error:
            log.warning("%s could not be moved off the dedicated cores: %s", domain.name(), error)


class DomainHardware:
    def __init__(self, host: HostHardware, domain: libvirt.virDomain) -> None:
        self.host, self.domain, self.guest = host, domain, UUID(domain.UUIDString())
        self.allotment, self._travels_bare = host.allotments.get(self.guest), False

    def start(self) -> None:
        """With all that it was allotted, or not at all."""
        xml = self.domain.XMLDesc(_DEFINITION)
        tree = fromstring(xml)
        if fitting := self.host.renew(self.guest):
            self._define(hardware_xml.fitted(xml, fitting))
        elif not (adopted_xml.is_adopted(tree) or hardware_xml.is_tied_to_nodes(tree)):
            seating = self.host.plain().seating
            if seating.shared != hardware_xml.shared_cpus(tree):
                self._define(hardware_xml.pinned(xml, seating))
        self.domain.create()
        self.keep_off()

    def keep_off(self) -> None:
        """Moves its threads from the dedicated cores that are not its own, without disturbing it."""
        if not (shared := self.host.shared_cpus()) or not self.domain.isActive():
            return
        domain, allotment, tree = self.domain, self.host.allotments.get(self.guest), fromstring(self.domain.XMLDesc())
        if not allotment and hardware_xml.is_tied_to_nodes(tree) and not adopted_xml.is_adopted(tree):
            return  # Its allotment was lost, and its definition is the only record.
        allowed = shared | (allotment.cores if allotment else set())

        def narrowed(mask: tuple[bool, ...]) -> tuple[bool, ...] | None:
            cpus = {cpu for cpu, is_in in enumerate(mask) if is_in}
            kept = cpus & shared or shared
            return None if cpus <= allowed else tuple(cpu in kept for cpu in range(len(mask)))

        for vcpu, mask in enumerate(domain.vcpuPinInfo(_LIVE)[: domain.vcpusFlags(_LIVE)]):
            if better := narrowed(mask):
                domain.pinVcpuFlags(vcpu, better, _LIVE)
        if better := narrowed(domain.emulatorPinInfo(_LIVE)):
            domain.pinEmulator(better, _LIVE)

    def needs_refit(self, hardware: Hardware | None) -> bool:
        if not self.allotment:
            return hardware is not None
        return not (self.allotment.is_settled and self.allotment.hardware == hardware and self.domain.isActive())

    def refit(
        self,
        size: Mapping[str, int],
        hardware: Hardware | None,
        stop: Callable[[], None],
        grow_disk: Callable[[], None],
    ) -> None:
        """Leaves the guest on or off as it was, and with its old size and hardware on failure."""
        domain, is_adopted = self.domain, adopted_domains.is_adopted(self.domain)
        before, was_running, has_stopped = domain.XMLDesc(_DEFINITION), domain.isActive(), False
        if is_adopted:
            resized = adopted_xml.resized(before, size["VCPU"], size["MEMORY_MB"])
        else:
            resized = domain_xml.resized(before, size)
        with self.host.changing(self.guest, hardware) as fitting:
            try:
                # Defined first, so that what libvirt refuses costs the guest no restart.
                self._define(hardware_xml.fitted(resized, fitting))
                if has_stopped := was_running:
                    stop()
                    domain.create()
                grow_disk()
            except (libvirt.libvirtError, DriverError) as error:
                try:
                    self._define(before)
                    if has_stopped:
                        stop()
                        domain.create()
                except libvirt.libvirtError as second:
                    log.warning("%s did not start again as it was: %s", self.guest, second)
                raise DriverError(f"The guest could not be given its new hardware: {error}") from error

    def start_paused(self) -> None:
        """To travel. It has no device, core or node in that run, and its definition stays as it is."""
        if not self.allotment:
            self.domain.createWithFlags(libvirt.VIR_DOMAIN_START_PAUSED)
            return
        xml = hardware_xml.fitted(self.domain.XMLDesc(_DEFINITION), self.host.plain())
        self.domain.connect().createXML(xml, libvirt.VIR_DOMAIN_START_PAUSED)
        self._travels_bare = True

    def for_receiver(self, xml: str, handover: Mapping[str, str]) -> str:
        seating = Seating.from_handover(handover)
        if self.allotment and not self._travels_bare:
            return hardware_xml.pinned(xml, seating)
        plain = Seating(shared=seating.shared)
        if self.allotment:
            return hardware_xml.fitted(xml, Fitting(None, plain))
        if not adopted_domains.is_adopted(self.domain):
            return hardware_xml.pinned(xml, plain)
        # The pins that it came with travel with it. Those of `keep_off` are this host's.
        has_own_pins = fromstring(self.domain.XMLDesc(_DEFINITION)).find("cputune/vcpupin") is not None
        return xml if has_own_pins else hardware_xml.unpinned(xml)

    def _define(self, xml: str) -> None:
        self.domain.connect().defineXML(xml)
