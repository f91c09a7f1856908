"""Makes the host's links and filters match its guests' records, when a guest comes or goes and every few seconds."""

import asyncio
import logging
import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from uuid import UUID

from scheduler import network_names as names
from scheduler.agent.drivers.base import Driver, DriverError, run
from scheduler.agent.networks import filters, guest_settings, links, overlays, published_ports
from scheduler.agent.networks.links import Address, Link, Port
from scheduler.agent.protocol import HostReport, Interface, Work, check_bridge
from scheduler.agent.state import Record, RecordStore, boot_id

log = logging.getLogger(__name__)

LOOK_SECONDS = 5
_MOST_BRIDGES = 100
_HIGHEST_MAC = "fe:ff:ff:ff:ff:ff"
"""Every port has it. A bridge takes the lowest MAC of its ports for its own, and the operator's must not change."""


class HostNetworks:
    """On a host where no guest has a network or a port, it changes nothing."""

    def __init__(self, records: RecordStore[Record], drivers: Sequence[Driver], own: Address | None) -> None:
        """`own` is the address at which other hosts reach this one's overlays."""
        self.records, self.drivers, self.own = records, drivers, own
        self.has_news = False
        """Its bridges or its link for overlays are no longer as the server was told."""
        self._facts: dict[str, str] | None = None
        self._filters = filters.Filters(records.folder.parent / "filters.nft")
        self._peers: dict[int, list[Address]] | None = None
        # The file shows that links may be left, though the records of their guests are lost.
        self._was_used = self._filters.file.exists()
        self._found: dict[str, Link] = {}
        self._trouble: set[str] = set()
        self._lock = threading.RLock()
        for driver in drivers:
            driver.connector = self

    @cached_property
    def _may_change_links(self) -> bool:
        return os.geteuid() == 0 and all(map(shutil.which, ("ip", "bridge", "nsenter", "setsid")))

    def describe(self, report: HostReport) -> None:
        self._facts, self.has_news = self._look_at_host(), False
        report.facts |= self._facts
        for kind, ability in report.abilities.items():
            ability.features += [names.PORTS_FEATURE] * (kind == "container" and self._may_change_links)
            ability.features += [names.BRIDGE_FEATURE] * self._can_filter
            ability.features += [names.OVERLAY_FEATURE] * (names.OVERLAY_MTU_FACT in self._facts)
        if self.own and names.OVERLAY_MTU_FACT not in self._facts:
            lack = f"no link has the address {self.own}" if self._can_filter else "that needs root, iproute2 and nft"
            log.warning("This host cannot join overlays: %s.", lack)

    @cached_property
    def _can_filter(self) -> bool:
        with suppress(DriverError):
            return self._may_change_links and run("nft", "list", "tables") is not None
        return False

    def _look_at_host(self) -> dict[str, str]:
        if not self._can_filter:
            return {}
        facts = {}
        for link in [link for link in links.listed().values() if link.kind == "bridge"]:
            with suppress(ValueError):
                facts[names.BRIDGE_MTU_FACT.format(check_bridge(link.name))] = str(link.mtu)
        facts = dict(sorted(facts.items())[:_MOST_BRIDGES])
        if self.own and (mtu := overlays.largest_mtu(self.own)):
            facts |= {names.OVERLAY_ADDRESS_FACT: str(self.own), names.OVERLAY_MTU_FACT: str(mtu)}
        return facts

    def is_wired(self, guest: UUID) -> bool:
        return bool((record := self.records.get(guest)) and (record.interfaces or record.ports))

    def prepare(self, guest: UUID) -> None:
        """For a guest that is about to be built or to arrive. A VM's links last as long as its record."""
        record = self.records.get(guest)
        with self._lock:
            self._remove_ports(guest)
            if record and record.interfaces:
                self._settle(for_guest=guest)

    def connect(self, guest: UUID, process: int) -> None:
        """For a container that is about to run. Its links end with its process."""
        record = self.records.get(guest)
        assert record
        if record.interfaces:
            with self._lock:
                self._remove_ports(guest)
                self._connect(guest, record.interfaces, process)
        if record.ports:
            published_ports.publish(process, record.ports, record.interfaces)

    def forget(self, guest: UUID) -> None:
        """Removes its links, and then its record, before a repair can make them again."""
        with self._lock:
            record = self.records.get(guest)
            if self._remove_ports(guest) or (record and record.interfaces):
                self._settle(without=guest)
            self.records.remove(guest)

    def follow(self, work: Work) -> None:
        """Call it before acting on the work: after a reboot, this is what builds the links again."""
        with self._lock:
            if self._peers != work.overlay_peers:
                self._peers = work.overlay_peers
                self.repair()

    async def watch(self) -> None:
        """It goes on while the server is away."""
        while True:
            await asyncio.to_thread(self.repair)
            await asyncio.sleep(LOOK_SECONDS)
            with suppress(DriverError, OSError):
                self.has_news |= self._facts not in (None, await asyncio.to_thread(self._look_at_host))

    def repair(self) -> None:
        trouble = set[str]()
        with self._lock:
            records = self.records.all()
            if self._was_used or any(record.interfaces for record in records.values()):
                _try(lambda: trouble.update(self._settle()), trouble)
            for guest, record in records.items():
                if record.kind == "container" and (record.phase, record.running_in) == ("ready", boot_id()):
                    _try(partial(self._reconnect, guest, record), trouble)
            for each in trouble - self._trouble:
                log.warning("A guest's network is not as it should be: %s", each)
            self._trouble = trouble

    def _reconnect(self, guest: UUID, record: Record) -> None:
        unplugged = any(Port.of(guest, each).name not in self._found for each in record.interfaces)
        unserved = record.ports and not published_ports.is_served(record.ports)
        running = (driver.process_of(guest) for driver in self.drivers if unplugged or unserved)
        if process := next(filter(None, running), None):
            if unplugged:
                self._remove_ports(guest)
                self._connect(guest, record.interfaces, process)
            if unserved:
                published_ports.publish(process, record.ports, record.interfaces)

    def _remove_ports(self, guest: UUID) -> bool:
        """Whether it had any."""
        found = links.listed().values() if self._was_used else ()
        own = [link.name for link in found if link.port and link.port.guest == guest]
        for name in own:
            links.delete(name)
        return bool(own)

    def _connect(self, guest: UUID, interfaces: Sequence[Interface], process: int) -> None:
        for position, each in enumerate(interfaces):
            peer = ("peer", "name", guest_settings.name_at(position), "address", each.mac, "netns", process)
            links.ip("link", "add", "name", Port.of(guest, each).name, "type", "veth", *peer)
        self._settle(for_guest=guest)
        for position in range(len(interfaces)):
            guest_settings.configure(process, position, interfaces)

    def _settle(self, for_guest: UUID | None = None, without: UUID | None = None) -> set[str]:
        """Links are made, then filtered, and only then joined. Returns what went wrong, or raises it `for_guest`."""
        self._was_used = True
        wired = [
            (guest, record.kind, interface)
            for guest, record in self.records.all().items()
            for interface in record.interfaces
            if guest != without
        ]
        trouble: dict[UUID, set[str]] = defaultdict(set)
        found, mtus = links.listed(), {each.vni: links.guest_mtu(each) for _, _, each in wired if each.vni}
        overlays.remove_all_but(mtus, found)
        built: set[int] = set()
        for guest, kind, each in wired:
            build = partial(overlays.build, each, self.own, found)
            if each.vni and each.vni not in built and _try(build, trouble[guest]):
                built.add(each.vni)
            _try(partial(_make_port, Port.of(guest, each), kind, found), trouble[guest])
        found = self._found = self._load_filters()
        for vni in built:
            overlays.bring_up(vni, mtus[vni], found)
        for guest, _, each in wired:
            if not each.vni or each.vni in built:
                _try(partial(_join, Port.of(guest, each), each, found), trouble[guest])
        if for_guest and trouble[for_guest]:
            raise DriverError(min(trouble[for_guest]))
        return set().union(*trouble.values())

    def _load_filters(self) -> dict[str, Link]:
        """Returns the links that they cover."""
        while True:
            found = links.listed()
            peers = overlays.set_peers(self._peers or {}, found, self._filters.file.with_name("peers.batch"))
            try:
                self._filters.load(filters.script(found.values(), peers))
                return found
            except DriverError:
                if found.keys() <= links.listed().keys():  # Or else a container ended just then, with its link.
                    raise


def _try(work: Callable[[], object], trouble: set[str]) -> bool:
    try:
        work()
    except (DriverError, OSError) as error:
        trouble.add(str(error))
        return False
    return True


def _make_port(port: Port, kind: str, found: dict[str, Link]) -> None:
    link = found.get(port.name)
    if link is None and kind == "vm":
        # With no owner, any user of the host could take the guest's place while it is off.
        links.ip("tuntap", "add", "dev", port.name, "mode", "tap", "user", os.geteuid())
    if link.alias != port.alias if link else kind == "vm":
        links.ip("link", "set", "dev", port.name, "address", _HIGHEST_MAC)
        links.mark(port.name, port.alias)


def _join(port: Port, interface: Interface, found: dict[str, Link]) -> None:
    name = links.bridge_for(interface)
    # A port with less than the bridge's MTU would lower it.
    mtu = interface.mtu if interface.vni else links.operators_bridge(name, found).mtu
    link = found.get(port.name)
    if link and link.port == port and (link.master, link.mtu, link.is_up) != (name, mtu, True):
        links.ip("link", "set", "dev", port.name, "mtu", mtu, "master", name, "up")
