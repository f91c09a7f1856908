"""Binds a container's ports on its host, and hands them to a relay that outlives the agent."""

import errno
import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from scheduler.agent.drivers.base import CHECK_SECONDS, DriverError
from scheduler.agent.networks import links
from scheduler.agent.protocol import Interface
from scheduler.ports import Port

_RELAY = Path(__file__).with_name("relay.py")
# Not 127.0.0.1, since a server in the container may trust whoever comes from there.
_OWN_ADDRESS = "169.254.0.1"
_RELEASE_SECONDS = 3
"""For the relay of the container's last run to end."""


def _bound(port: Port) -> socket.socket:
    """On every address of the host."""
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    if port.protocol == "tcp":
        return socket.create_server(("", port.on_host), family=family, dualstack_ipv6=both)
    with ExitStack() as on_failure:
        bound = on_failure.enter_context(socket.socket(family, socket.SOCK_DGRAM))
        if both:
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        bound.bind(("", port.on_host))
        on_failure.pop_all()
    return bound


def is_served(ports: Sequence[str]) -> bool:
    try:
        _bound(Port.parse(ports[0])).close()
    except OSError:
        return True
    return False


def _bound_once_free(port: Port) -> socket.socket:
    deadline = time.monotonic() + _RELEASE_SECONDS
    while True:
        try:
            return _bound(port)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                cause = os.strerror(error.errno or 0)
                raise DriverError(f"Port {port.claim} of the host cannot be published: {cause}.") from None
        time.sleep(CHECK_SECONDS)


def publish(process: int, ports: Sequence[str], interfaces: Sequence[Interface]) -> None:
    address = next((str(each.address.ip) for each in interfaces if each.address.version == 4), _OWN_ADDRESS)
    if address == _OWN_ADDRESS:
        links.ip("address", "replace", f"{address}/32", "dev", "lo", within=process)
    with ExitStack() as ours:
        sockets = {ours.enter_context(_bound_once_free(port)).fileno(): port for port in map(Port.parse, ports)}
        relay = [sys.executable, "-I", "-S", str(_RELAY), str(process), address]
        started = subprocess.run(
            ["nsenter", "--net", f"--target={process}", "setsid", "--fork", *relay, *_pairs(sockets)],
            pass_fds=list(sockets),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=False,
        )
    if started.returncode:
        raise DriverError("The relay for the container's ports did not start.")


def _pairs(sockets: dict[int, Port]) -> list[str]:
    return [f"{descriptor}:{port.in_guest}" for descriptor, port in sockets.items()]
