"""An overlay on one host: a bridge, and a VXLAN link in it that floods to the other hosts and learns the rest."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from scheduler.agent.drivers.base import DriverError, run
from scheduler.agent.networks import links
from scheduler.agent.networks.links import FLOODING, MARK, Address, Link
from scheduler.agent.protocol import Interface
from scheduler.ports import VXLAN_PORT

_HEADER_BYTES = {4: 50, 6: 70}


def largest_mtu(own: Address) -> int | None:
    """None if the host does not have this address."""
    underlay = links.mtu_at(own)
    return underlay and underlay - _HEADER_BYTES[own.version]


def build(interface: Interface, own: Address | None, found: Mapping[str, Link]) -> None:
    """What is missing of it. New links stay down until their filter is loaded."""
    vni, mtu = interface.vni, interface.mtu
    assert vni
    bridge, tunnel = found.get(links.overlay_bridge(vni)), found.get(links.tunnel(vni))
    if tunnel and own and tunnel.local != str(own):
        links.delete(tunnel.name)
        tunnel = None
    if tunnel is None:
        if own is None:
            raise DriverError("The host's agent was started without --overlay-address.")
        vxlan = ("type", "vxlan", "id", vni, "local", own, "dstport", VXLAN_PORT)
        links.ip("link", "add", "name", links.tunnel(vni), "mtu", mtu, *vxlan)
    if bridge is None:
        # Nothing on an overlay asks who listens to multicast, which IPv6 needs.
        links.ip("link", "add", "name", links.overlay_bridge(vni), "mtu", mtu, "type", "bridge", "mcast_snooping", 0)
    for name, link in ((links.overlay_bridge(vni), bridge), (links.tunnel(vni), tunnel)):
        if link is None or link.alias != MARK:
            links.mark(name, MARK)


def bring_up(vni: int, mtu: int, found: Mapping[str, Link]) -> None:
    bridge, tunnel = found[links.overlay_bridge(vni)], found[links.tunnel(vni)]
    if (tunnel.master, tunnel.mtu, tunnel.is_up) != (bridge.name, mtu, True):
        links.ip("link", "set", "dev", tunnel.name, "mtu", mtu, "master", bridge.name, "up")
    if (bridge.mtu, bridge.is_up) != (mtu, True):
        links.ip("link", "set", "dev", bridge.name, "mtu", mtu, "up")


def remove_all_but(wanted: Collection[int], found: Mapping[str, Link]) -> None:
    """One stays while any guest is plugged into it, though the agent may have lost that guest's record."""
    occupied = {link.master for link in found.values() if link.port}
    for link in found.values():
        if link.vni and link.vni not in wanted and links.overlay_bridge(link.vni) not in occupied:
            links.delete(link.name)


def set_peers(
    told: Mapping[int, Collection[Address]], found: Mapping[str, Link], file: Path
) -> dict[int, set[Address]]:
    """Returns the peers of every overlay on the host. One of which the server has said nothing keeps its own."""
    tunnels = {link.vni: link for link in found.values() if link.vni and link.kind == "vxlan"}
    entries, peers, commands = links.tunnel_entries() if tunnels else {}, {}, []
    for vni, tunnel in tunnels.items():
        known, version = entries.get(tunnel.name, []), 6 if ":" in (tunnel.local or "") else 4
        flooded = {host for mac, host in known if mac == FLOODING}
        wanted = peers[vni] = {host for host in told.get(vni, flooded) if host.version == version}
        commands += [f"fdb append {FLOODING} dev {tunnel.name} dst {host}\n" for host in wanted - flooded]
        commands += [f"fdb del {mac} dev {tunnel.name} dst {host}\n" for mac, host in known if host not in wanted]
    if commands:
        file.write_text("".join(commands))
        # A learnt entry may have aged out meanwhile. Whatever else fails is tried again at the next look.
        with suppress(DriverError):
            run("bridge", "-force", "-batch", file)
    return peers
