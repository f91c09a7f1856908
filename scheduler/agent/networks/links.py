"""The host's network links. Ours carry a mark as their alias, and no other is ever changed."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from uuid import UUID

from scheduler.agent.drivers.base import DriverError, run
from scheduler.agent.protocol import Interface

Address = IPv4Address | IPv6Address
MARK = "moorage"
FLOODING = "00:00:00:00:00:00"
"""In a VXLAN's forwarding table, the hosts that get broadcasts and frames for unknown MACs."""


@dataclass(frozen=True)
class Port:
    """The host's end of a guest's interface. Its alias says all this, so its filter outlasts the agent's records."""

    guest: UUID
    mac: str
    address: Address

    @classmethod
    def of(cls, guest: UUID, interface: Interface) -> "Port":
        return cls(guest, interface.mac, interface.address.ip)

    @property
    def name(self) -> str:
        """The same on every host, which a migration needs."""
        return "mrg" + self.mac.replace(":", "")

    @property
    def alias(self) -> str:
        return f"{MARK},{self.guest},{self.mac},{self.address}"


@dataclass(frozen=True)
class Link:
    name: str
    kind: str
    mtu: int
    is_up: bool
    master: str | None
    alias: str
    local: str | None
    """A VXLAN's own address."""

    @property
    def port(self) -> Port | None:
        match self.alias.split(","):
            case [mark, guest, mac, address] if mark == MARK:
                return Port(UUID(guest), mac, ip_address(address))
        return None

    @property
    def vni(self) -> int | None:
        """For either link of an overlay."""
        return int(self.name[3:], 16) if self.alias == MARK and self.name[:3] in ("mrb", "mrx") else None


def overlay_bridge(vni: int) -> str:
    return f"mrb{vni:06x}"


def tunnel(vni: int) -> str:
    return f"mrx{vni:06x}"


def bridge_for(interface: Interface) -> str:
    return overlay_bridge(interface.vni) if interface.vni else str(interface.bridge)


def ip(*arguments: object, within: int | None = None) -> bytes:
    """`within` is a process whose network namespace is meant."""
    entering = ("nsenter", "--net", f"--target={within}") if within else ()
    return run(*entering, "ip", *map(str, arguments))


def listed() -> dict[str, Link]:
    found = {}
    for each in json.loads(ip("-json", "-details", "link", "show")):
        info = each.get("linkinfo", {})
        local = info.get("info_data", {}).get("local") or info.get("info_data", {}).get("local6")
        found[each["ifname"]] = Link(
            name=each["ifname"],
            kind=info.get("info_kind", ""),
            mtu=each["mtu"],
            is_up="UP" in each["flags"],
            master=each.get("master"),
            alias=each.get("ifalias", ""),
            local=local,
        )
    return found


def mtu_at(address: Address) -> int | None:
    """Of the link that has this address."""
    for link in json.loads(ip("-json", "address", "show")):
        if any(each.get("local") == str(address) for each in link["addr_info"]):
            return int(link["mtu"])
    return None


def operators_bridge(name: str, links: dict[str, Link]) -> Link:
    if (link := links.get(name)) is None or link.kind != "bridge":
        raise DriverError(f"The host has no bridge named {name}.")
    return link


def guest_mtu(interface: Interface) -> int:
    return interface.mtu or operators_bridge(str(interface.bridge), listed()).mtu


def mark(name: str, alias: str) -> None:
    # The host takes no part in its guests' networks. A kernel without IPv6 refuses this, and has no need of it.
    with suppress(DriverError):
        ip("link", "set", "dev", name, "addrgenmode", "none")
    ip("link", "set", "dev", name, "alias", alias)


def delete(name: str) -> None:
    try:
        ip("link", "delete", "dev", name)
    except DriverError:
        if name in listed():  # A container's link goes with it, a moment later.
            raise


def tunnel_entries() -> dict[str, list[tuple[str, Address]]]:
    """By link, each MAC with the host that its frames are sent to."""
    entries = defaultdict(list)
    for each in json.loads(run("bridge", "-json", "fdb", "show")):
        if "dst" in each:
            entries[each["ifname"]].append((each["mac"], ip_address(each["dst"])))
    return entries
