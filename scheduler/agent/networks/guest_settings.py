"""What a guest is told of its interfaces: a VM through cloud-init, and a container directly."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID
from xml.etree.ElementTree import Element, SubElement

import yaml

from scheduler.agent.drivers.base import run
from scheduler.agent.networks import links
from scheduler.agent.protocol import Interface


def name_at(position: int) -> str:
    return f"eth{position}"


def has_default_route(interface: Interface, interfaces: Sequence[Interface]) -> bool:
    """For each IP version, the first interface that has a gateway."""
    routed = (each for each in interfaces if each.gateway and each.address.version == interface.address.version)
    return next(routed, None) is interface


def resolv_conf(interfaces: Sequence[Interface]) -> str:
    return "".join(dict.fromkeys(f"nameserver {server}\n" for each in interfaces for server in each.dns))


def domain_interface(guest: UUID, interface: Interface) -> Element:
    """libvirt opens a link that the agent has made, so no frame passes before its filter is loaded."""
    element = Element("interface", type="ethernet")
    SubElement(element, "mac", address=interface.mac)
    SubElement(element, "target", dev=links.Port.of(guest, interface).name, managed="no")
    SubElement(element, "model", type="virtio")
    SubElement(element, "mtu", size=str(links.guest_mtu(interface)))
    return element


def network_config(interfaces: Sequence[Interface]) -> str:
    """In version 1 of cloud-init's format, which all of its renderers read."""
    config: list[dict[str, Any]] = []
    for position, each in enumerate(interfaces):
        subnet: dict[str, Any] = {"type": "static" if each.address.version == 4 else "static6"}
        subnet["address"] = str(each.address)
        if has_default_route(each, interfaces):
            subnet["gateway"] = str(each.gateway)
        if each.dns:
            subnet["dns_nameservers"] = list(map(str, each.dns))
        link = {"type": "physical", "name": name_at(position), "mac_address": each.mac, "mtu": links.guest_mtu(each)}
        config.append(link | {"subnets": [subnet]})
    return yaml.safe_dump({"version": 1, "config": config}, sort_keys=False)


def configure(process: int, position: int, interfaces: Sequence[Interface]) -> None:
    """A container's end of a link, which is in its namespace already."""
    interface, name = interfaces[position], name_at(position)
    # Neighbours may still have the MAC of the last guest that had this address.
    announce = f"ipv4/conf/{name}/arp_notify" if interface.address.version == 4 else f"ipv6/conf/{name}/ndisc_notify"
    run("nsenter", "--net", f"--target={process}", "sh", "-c", f"echo 1 >/proc/sys/net/{announce}")
    unprobed = ["nodad"] if interface.address.version == 6 else ["broadcast", "+"]
    links.ip("address", "add", interface.address, "dev", name, *unprobed, within=process)
    links.ip("link", "set", "dev", name, "mtu", links.guest_mtu(interface), "up", within=process)
    if has_default_route(interface, interfaces):
        links.ip("route", "replace", "default", "via", interface.gateway, "dev", name, within=process)
