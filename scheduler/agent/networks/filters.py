"""The nftables rules, in two tables of our own. What they accept must still pass the operator's rules."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv6Address
from pathlib import Path

from scheduler.agent.drivers.base import DriverError, run
from scheduler.agent.networks.links import Address, Link, Port
from scheduler.ports import VXLAN_PORT

_TABLES = ("netdev moorage", "inet moorage")
_RARP = "0x8035"
# Raw fields: the target of a neighbour solicitation or advertisement, and a VXLAN header's VNI.
_TARGET, _VNI = "@th,64,128", "@th,96,24"


class Filters:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._loaded: tuple[str, bytes] | None = None

    def load(self, script: str) -> None:
        """In one transaction, and only if the rules should change or someone else has changed them."""
        if self._loaded != (script, _listing()):
            self.file.write_text(script)
            run("nft", "--file", self.file)
            self._loaded = script, _listing()


def _listing() -> bytes:
    with suppress(DriverError):
        return run("nft", "; ".join(f"list table {table}" for table in _TABLES))
    return b""


def script(links: Iterable[Link], peers: Mapping[int, Iterable[Address]]) -> str:
    chains = []
    for link in links:
        if link.port or (link.vni and link.kind == "bridge"):
            # Frames reach a bridge's own hook only on their way to the host, which no guest of an overlay may talk to.
            rules = _from_guest(link.port) if link.port else ()
            chains.append(_chain(link.name, f'ingress device "{link.name}"', [*rules, "drop"]))
    lines = [f"add table {table}\ndelete table {table}" for table in _TABLES]
    if chains:
        tunnels = [_chain("input", "input", _arriving(peers)), _chain("forward", "forward", _passing(peers))]
        for table, own in zip(_TABLES, (chains, tunnels), strict=True):
            lines += [f"table {table} {{", *own, "}"]
    return "\n".join(lines) + "\n"


def _chain(name: str, hook: str, rules: Iterable[str]) -> str:
    return "\n".join([f"chain {name} {{", f"type filter hook {hook} priority -200;", *rules, "}"])


def _from_guest(port: Port) -> Iterator[str]:
    """On the link itself, since a bridge learns a MAC from some frames before its own hooks see them."""
    mac, address = port.mac, port.address
    yield f"ether saddr != {mac} drop"
    yield "ether daddr & ff:ff:ff:ff:ff:f0 == 01:80:c2:00:00:00 drop"  # For the bridge itself, such as STP.
    yield f"ether type {_RARP} accept"  # QEMU announces a guest that has migrated with this.
    if address.version == 4:
        yield "ether type != { ip, arp } drop"
        arp = f"arp ptype ip arp hlen 6 arp plen 4 arp saddr ether {mac}"
        yield f"{arp} arp saddr ip {address} accept"
        yield f"{arp} arp saddr ip 0.0.0.0 arp daddr ip {address} accept"
        yield "udp sport 67 udp dport 68 drop"
        yield f"ip saddr {address} accept"
        return
    local = _link_local(mac)
    yield "ether type != ip6 drop"
    yield "icmpv6 type { nd-router-advert, nd-redirect } drop"
    yield "udp sport 547 udp dport 546 drop"
    for own in (address, local):
        yield f"ip6 saddr :: icmpv6 type nd-neighbor-solicit {_TARGET} {int(own):#x} accept"
        yield f"ip6 saddr {{ {address}, {local} }} icmpv6 type nd-neighbor-advert {_TARGET} {int(own):#x} accept"
    yield "icmpv6 type nd-neighbor-advert drop"
    yield "ip6 saddr :: icmpv6 type { mld-listener-report, mld2-listener-report } accept"
    yield f"ip6 saddr {{ {address}, {local} }} accept"


def _link_local(mac: str) -> IPv6Address:
    octets = bytes.fromhex(mac.replace(":", ""))
    return IPv6Address(b"\xfe\x80" + bytes(6) + bytes([octets[0] ^ 2]) + octets[1:3] + b"\xff\xfe" + octets[3:])


def _family(address: Address) -> str:
    return "ip" if address.version == 4 else "ip6"


def _arriving(peers: Mapping[int, Iterable[Address]]) -> Iterator[str]:
    """Only its own hosts may send into an overlay, and only by the link that leads to them."""
    yield "meta l4proto != udp accept"
    yield f"udp dport != {VXLAN_PORT} accept"
    for vni, some in sorted(peers.items()):
        if known := sorted(some, key=int):
            listed = ", ".join(map(str, known))
            yield f"{_VNI} {vni} {_family(known[0])} saddr {{ {listed} }} fib saddr . iif oif exists accept"
        yield f"{_VNI} {vni} drop"


def _passing(peers: Mapping[int, Iterable[Address]]) -> Iterator[str]:
    """A guest behind this host's NAT would otherwise send with the host's address."""
    if peers:
        yield f"udp dport {VXLAN_PORT} {_VNI} {{ {', '.join(map(str, sorted(peers)))} }} drop"
