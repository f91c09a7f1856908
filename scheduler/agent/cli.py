"""`moorage agent`."""

import argparse
import asyncio
import logging
import os
import resource
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit
from uuid import UUID

import platformdirs

from scheduler.agent.client import Server
from scheduler.agent.drivers.base import Driver
from scheduler.agent.drivers.simulated import Simulation
from scheduler.agent.hardware import offer
from scheduler.agent.hardware.allotments import HostHardware
from scheduler.agent.host import Intervals
from scheduler.agent.networks.host_networks import HostNetworks
from scheduler.agent.networks.links import Address
from scheduler.agent.protocol import HostReport, Supply
from scheduler.agent.runner import Agents, HostPlan
from scheduler.agent.simulation import SIMULATED_PACE, simulated_hosts
from scheduler.agent.state import CannotRun, sole_use

DRIVERS = ("libvirt", "podman", "simulated")
_SIMULATED_SIZE = {"VCPU": 64, "MEMORY_MB": 262_144, "DISK_GB": 2000}


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(argv)
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("scheduler.agent").setLevel(logging.DEBUG if options.verbose else logging.INFO)
    # Every step survives being cut short, and guests outlive the agent, so there is nothing to wind down.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Taken out of the environment, so that no program started for a guest inherits it.
    join_token = os.environ.pop("MOORAGE_TOKEN", "").strip()
    try:
        if not (join_token.isascii() and join_token.isprintable()):
            raise CannotRun("MOORAGE_TOKEN holds characters that no token has. Copy it again.")
        with sole_use(options.state_dir):
            simulated = options.driver == ["simulated"]
            agents = Agents(
                Server(options.url, options.ca_file), join_token, SIMULATED_PACE if simulated else Intervals()
            )
            if options.url.startswith("http:") and not agents.server.is_local:
                logging.warning("%s is not https, so credentials and user data travel in the clear.", options.url)
            plans = _simulated(options) if simulated else [_real(options)]
            foreign = {"reports_foreign_guests": options.report_foreign_guests, "ignored_guests": options.ignore_guest}
            asyncio.run(agents.run([replace(plan, adopt=options.adopt, **foreign) for plan in plans]))
    except (CannotRun, OSError) as error:
        print(f"moorage agent: {error}", file=sys.stderr)
    return 1


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="moorage agent",
        description="Run on this host what Moorage schedules to it.",
        epilog="The first start needs a join token in MOORAGE_TOKEN. After that the host has a credential of its own.",
    )
    add = parser.add_argument
    add("--url", required=True, type=_url, help="the server, such as https://moorage.example.org")
    add("--driver", required=True, action="append", choices=DRIVERS, help="repeat it to run both VMs and containers")
    add("--name", default=socket.gethostname(), help="the host's name when it enrols (default: its hostname)")
    add("--adopt", action="store_true", help="with an admin's token: take over the host record that has this name")
    add("--state-dir", type=Path, default=_state_dir(), help="identity, images and disks (default: %(default)s)")
    add("--ca-file", type=_file, help="certificates to trust for --url, instead of the system's")
    add("--stop-seconds", type=_seconds, default=60, help="time a guest gets to shut down (default: 60)")
    add("--hardware", type=_offer, metavar="FILE", help="YAML: the dedicated CPUs, huge pages and devices for guests")
    add("--overlay-address", type=_address, metavar="IP", help="where other hosts send this one's overlay traffic")
    add("--verbose", action="store_true", help="log every retry")

    add = parser.add_argument_group("guests that Moorage did not make").add_argument
    add("--report-foreign-guests", action="store_true", help="the default, unless an older agent enrolled this host")
    add("--ignore-guest", action="append", default=[], metavar="PATTERN", help="report none with such a name or id")

    group = parser.add_argument_group("libvirt")
    add = group.add_argument
    add("--libvirt-uri", default="qemu:///system", help="default: %(default)s")
    add("--virt-type", choices=("auto", "kvm", "qemu"), default="auto", help="qemu is software emulation")
    add("--cpu-model", default="", help="a model that all hosts of a migration pool have (default: host-model)")
    add("--migration-uri", default="", help="how other hosts reach this libvirt, such as qemu+ssh://HOST/system")
    add("--migration-address", default="", help="this host's IP address for arriving guests (default: any)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--network", default="default", help="the libvirt network for guests (default: %(default)s)")
    add("--bridge", help="attach guests to this bridge instead")
    add("--no-network", action="store_true", help="give guests no network interface")

    add = parser.add_argument_group("podman").add_argument
    add("--podman", default="podman", metavar="PROGRAM", help="default: podman, found on PATH")
    add("--podman-network", default="", help="the Podman network for containers, or none (default: Podman's own)")

    add = parser.add_argument_group("simulated").add_argument
    add("--hosts", type=_host_count, default=1, help="how many; more than one are named NAME-0001 and so on")
    add("--inventory", type=_amount, action="append", default=[], metavar="CLASS=N", help="such as VCPU=64")
    add("--delay", type=_seconds, default=1, help="mean seconds that each step takes (default: 1)")
    add("--failure-rate", type=_share, default=0, help="the share of deploys and moves that fail, from 0 to 1")

    options = parser.parse_args(argv)
    options.driver = sorted(set(options.driver))
    options.state_dir = options.state_dir.resolve()
    if "simulated" in options.driver and len(options.driver) > 1:
        parser.error("the simulated driver cannot be combined with a real one")
    if "simulated" in options.driver and options.hardware:
        parser.error("--hardware is for a real driver")
    if not 0 < len(options.name) <= 200:
        parser.error("--name needs 1 to 200 characters")
    return options


def _real(options: argparse.Namespace) -> HostPlan:
    makers = {"libvirt": _libvirt, "podman": _podman}
    hardware = HostHardware(options.state_dir, options.hardware)
    return HostPlan(
        options.name,
        options.state_dir,
        lambda owner, folder: [makers[name](owner, folder, options, hardware) for name in options.driver],
        networks=lambda guests: HostNetworks(guests.records, guests.drivers, options.overlay_address),
    )


def _libvirt(owner: UUID, folder: Path, options: argparse.Namespace, hardware: HostHardware) -> Driver:
    try:
        from scheduler.agent.drivers.libvirt import LibvirtDriver, LibvirtOptions
    except ImportError as error:
        raise CannotRun(f"The libvirt driver needs Moorage's libvirt extra: {error}.") from error
    chosen = LibvirtOptions(
        uri=options.libvirt_uri,
        network_type="none" if options.no_network else "bridge" if options.bridge else "network",
        network=options.bridge or options.network,
        virt_type=options.virt_type,
        cpu_model=options.cpu_model,
        migration_uri=options.migration_uri,
        migration_address=options.migration_address,
        stop_seconds=options.stop_seconds,
    )
    return LibvirtDriver(owner, folder, chosen, hardware)


def _podman(owner: UUID, folder: Path, options: argparse.Namespace, hardware: HostHardware) -> Driver:
    from scheduler.agent.drivers.podman import PodmanDriver, PodmanOptions

    chosen = PodmanOptions((options.podman,), options.podman_network, options.stop_seconds)
    return PodmanDriver(owner, folder, chosen, hardware)


def _simulated(options: argparse.Namespace) -> list[HostPlan]:
    # Each host keeps a socket open.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    amounts = _SIMULATED_SIZE | dict(options.inventory)
    report = HostReport(inventory={name: Supply(total=total) for name, total in amounts.items() if total})
    names = [options.name] if options.hosts == 1 else [f"{options.name}-{n + 1:04}" for n in range(options.hosts)]
    simulation = Simulation(delay=options.delay, failure_rate=options.failure_rate)
    return simulated_hosts(dict.fromkeys(names, report), options.state_dir, simulation)


def _state_dir() -> Path:
    return Path("/var/lib/moorage-agent") if os.geteuid() == 0 else platformdirs.user_state_path("moorage-agent")


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query or parts.username:
        raise argparse.ArgumentTypeError(f"{text} is not a URL such as https://moorage.example.org")
    return parts.geturl()


def _address(text: str) -> Address:
    with suppress(ValueError):
        if not ((address := ip_address(text)).is_loopback or address.is_link_local or address.is_unspecified):
            return address
    raise argparse.ArgumentTypeError(f"{text} is not an IP address at which other hosts could reach this one")


def _file(text: str) -> str:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return text


def _offer(text: str) -> offer.Offer:
    try:
        return offer.read(Path(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _number(text: str, least: float, most: float, whole: bool = False) -> float:
    try:
        number = int(text) if whole else float(text)
    except ValueError:
        number = float("nan")
    if not least <= number <= most:
        raise argparse.ArgumentTypeError(f"{text} is not a {'whole ' * whole}number from {least} to {most}")
    return number


def _seconds(text: str) -> float:
    return _number(text, 0, 86_400)


def _share(text: str) -> float:
    return _number(text, 0, 1)


def _host_count(text: str) -> int:
    return int(_number(text, 1, 20_000, whole=True))


def _amount(text: str) -> tuple[str, int]:
    name, equals, amount = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text} is not of the form CLASS=N")
    return name, int(_number(amount, 0, 2**31 - 1, whole=True))
