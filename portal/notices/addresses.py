"""Which addresses a webhook or a chat message may reach. The check is on the address that is connected to."""

import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_NAT64 = ip_network("64:ff9b::/96")
# The rest of IPv6 is local, or holds an IPv4 address in some old form.
_GLOBAL_IPV6 = ip_network("2000::/3")
# Older releases of Python call parts of this range global.
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")
REFUSED = "a private, loopback or link-local address. An admin can allow its range in MOORAGE_WEBHOOK_ALLOWED_NETWORKS."


def is_allowed(text: str, allowed: Iterable[str]) -> bool:
    address = _unwrapped(ip_address(text))
    if any(address in ip_network(network) for network in allowed):
        return True
    if isinstance(address, IPv6Address):
        return address.is_global and address in _GLOBAL_IPV6
    return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def check_host(host: str, allowed: Iterable[str]) -> None:
    """For a URL that is being saved. It does not ask DNS, whose answer may be slow now and different later."""
    if _is_plainly_refused(host, allowed):
        raise ValueError(f"It leads to {REFUSED.rstrip('.')}")


def _is_plainly_refused(host: str, allowed: Iterable[str]) -> bool:
    if host.rstrip(".").rpartition(".")[2] == "localhost":
        return not any(is_allowed(each, allowed) for each in ("127.0.0.1", "::1"))
    try:
        found = socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)
    except (OSError, ValueError):
        return False
    return not is_allowed(str(found[0][4][0]), allowed)
