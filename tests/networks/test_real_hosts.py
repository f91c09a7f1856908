"""Real containers and a Linux VM on the networks of two hosts. The tests share four standing guests."""

import socket
import struct
from contextlib import suppress
from hashlib import sha256

import pytest

from tests.agent.linux_guest import BOOT_SECONDS, LINUX, linux_disk
from tests.agent.parts import BUSYBOX
from tests.networks.real_hosts import UNDERLAY, arp, delivered, ipv4, ipv6, packed, two_hosts
from tests.parts import eventually

NETWORKS = {
    "red": {"kind": "overlay", "cidr": "10.0.0.0/24", "dns": ["10.0.0.53"]},
    "blue": {"kind": "overlay", "cidr": "10.0.0.0/24"},
    "six": {"kind": "overlay", "cidr": "fd00:6::/64", "gateway": "fd00:6::ffff", "mtu": 1400},
    "lan": {"kind": "bridge", "cidr": "198.51.100.0/24", "bridge": "br0", "gateway": "198.51.100.1"}
    | {"excluded": ["198.51.100.2-198.51.100.9"]},
}
SHOW_NETWORK = "busybox ip address; busybox ip route; busybox ip -6 route; cat /etc/resolv.conf; echo shown; sleep 3600"
SERVE = "echo hello > /page; busybox httpd -p 80 -h /; sleep 3600"
# The test guest has no cloud-init, so this does with its seed what that would.
VM_SCRIPT = r"""#!/bin/sh
awk '$1 == "name:" { link = $2 } $1 == "address:" { system("ip address add " $2 " dev " link) }' /seed/network-config
for link in eth0 eth1; do echo "$link $(cat /sys/class/net/$link/address) $(cat /sys/class/net/$link/mtu)"; done
reaches() { ping -c 1 -W "$@" > /dev/null; }
until reaches 1 10.0.0.2; do :; done
ip address add 10.0.0.99/32 dev eth0
reaches 2 -I 10.0.0.99 10.0.0.2 || echo "no answer to another address"
ip address delete 10.0.0.99/32 dev eth0
echo "checked"
"""


def on(network, address):
    return {"network": network, "address": address}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with two_hosts(tmp_path_factory.mktemp("site")) as site:
        site.at_first = {host: site.operators_part(host) for host in UNDERLAY}
        for name, fields in NETWORKS.items():
            site.api.post("networks/", {"name": name, **fields})
        for n, host in enumerate("ab", 1):
            networks = [on("red", f"10.0.0.{n}"), on("six", f"fd00:6::{n}"), on("lan", f"198.51.100.1{n}")]
            site.container(f"red-{host}", host, SHOW_NETWORK, networks=networks)
        site.container("blue-a", "a", networks=[on("blue", "10.0.0.2") | {"min_kbps": 1000}])
        site.container("blue-b", "b", SERVE, networks=[on("blue", "10.0.0.4")], ports=["8080:80", "5353:53/udp"])
        eventually(lambda: site.inside("red-a").pings("10.0.0.2") and site.inside("blue-a").pings("10.0.0.4"))
        yield site


def macs(site, name):
    return [each["mac"] for each in site.running(name)["interfaces"]]


def fetch_page(site, port=8080):
    """None while the relay or the server behind it is still starting."""
    with suppress(ConnectionError), site.hosts["a"].call(socket.create_connection, (UNDERLAY["b"], port), 10) as client:
        client.sendall(b"GET /page HTTP/1.0\r\n\r\n")
        return client.makefile().read().splitlines()[-1:]


def forged(site):
    """The names of the frames from red-a that reach red-b."""
    own, other = macs(site, "red-a")[0], "5a:00:00:00:00:01"
    frames = {
        "another MAC": packed(other, ipv4("10.0.0.1", "10.0.0.255")),
        "another address": packed(own, ipv4("10.0.0.7", "10.0.0.255")),
        "ARP for another address": packed(own, arp(own, "10.0.0.7")),
        "ARP with another MAC": packed(own, arp(other, "10.0.0.1")),
        "a VLAN tag": packed(own, b"\x81\x00\x00\x00", ipv4("10.0.0.7", "10.0.0.255")),
        "IPv6": packed(own, ipv6("fd00:6::1")),
        "a DHCP offer": packed(own, ipv4("10.0.0.1", "10.0.0.255", 17, struct.pack("!4H", 67, 68, 8, 0))),
        "true ARP": packed(own, arp(own, "10.0.0.1")),
        "true IP": packed(own, ipv4("10.0.0.1", "10.0.0.255")),
    }
    return set(delivered(site.inside("red-a"), site.inside("red-b"), frames)) ^ {"true ARP", "true IP"}


def test_a_container_has_its_addresses_mtus_routes_and_name_servers_when_its_command_starts(site):
    site.server.wait_for_console("red-a", "shown")
    shown = site.api.get("requests/red-a/console/")["text"]
    wanted = ["inet 10.0.0.1/24", "inet6 fd00:6::1/64", "inet 198.51.100.11/24", "nameserver 10.0.0.53"]
    wanted += ["default via 198.51.100.1 dev eth2", "default via fd00:6::ffff dev eth1"]
    assert [text for text in wanted if text not in shown] == []
    links = site.inside("red-a").links()
    found = [(links[name]["address"], links[name]["mtu"]) for name in ("eth0", "eth1", "eth2")]
    assert found == list(zip(macs(site, "red-a"), (1450, 1400, 1500), strict=True))


def test_guests_reach_their_own_networks_and_no_other_with_the_same_range(site):
    red, blue = site.inside("red-a"), site.inside("blue-a")
    assert red.pings("10.0.0.2", "-s 1422") and red.pings("198.51.100.12") and red.pings(UNDERLAY["b"])
    eventually(lambda: red.pings("fd00:6::2"))
    assert macs(site, "red-b")[0] in red.run("ip neighbour show 10.0.0.2")
    assert not red.pings("10.0.0.4") and not blue.pings("10.0.0.1")
    blue.run(f"ip neighbour replace 10.0.0.1 lladdr {macs(site, 'red-a')[0]} dev eth0")
    assert not blue.pings("10.0.0.1")


def test_a_guest_of_an_overlay_cannot_talk_to_its_host(site):
    host, blue = site.hosts["a"], site.inside("blue-a")
    bridge = host.links()[f"mrb{site.api.get('networks/blue/')['vni']:06x}"]["address"]
    blue.run(f"ip route add {UNDERLAY['a']} dev eth0; ip neighbour replace {UNDERLAY['a']} lladdr {bridge} dev eth0")
    with host.call(socket.socket, socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("", 7000))
        server.settimeout(10)
        for name in ("blue-a", "red-a"):  # The second is on the host's own bridge too.
            with site.inside(name).call(socket.socket, socket.AF_INET, socket.SOCK_DGRAM) as client:
                client.sendto(name.encode(), (UNDERLAY["a"], 7000))
        assert server.recv(99) == b"red-a"


def test_no_guest_sends_as_another(site):
    assert forged(site) == set()
    own = macs(site, "red-a")[1]

    def advert(target):
        return packed(own, ipv6("fd00:6::1", 58, packed(b"\x88" + bytes(7), target)))

    frames = {
        "another address": packed(own, ipv6("fd00:6::7")),
        "advert for another address": advert("fd00:6::7"),
        "router advert": packed(own, ipv6("fd00:6::1", 58, b"\x86" + bytes(15))),
        "IPv4": packed(own, ipv4("10.0.0.1", "10.0.0.255")),
        "true advert": advert("fd00:6::1"),
    }
    assert delivered(site.inside("red-a"), site.inside("red-b"), frames, "eth1") == ["true advert"]


def test_only_its_hosts_can_send_into_an_overlay(site):
    """red-a is on the bridge that carries the overlays, and is no member of blue."""
    header = struct.pack("!II", 1 << 27, site.api.get("networks/blue/")["vni"] << 8)
    with site.inside("blue-b").call(socket.socket, socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("", 7000))
        server.settimeout(10)
        for sender, text in ((site.inside("red-a"), b"guest"), (site.hosts["a"], b"host")):
            datagram = ipv4("10.0.0.2", "10.0.0.4", 17, struct.pack("!4H", 7000, 7000, 8 + len(text), 0) + text)
            frame = packed(*macs(site, "blue-b"), *macs(site, "blue-a"), datagram)
            with sender.call(socket.socket, socket.AF_INET, socket.SOCK_DGRAM) as client:
                client.sendto(header + frame, (UNDERLAY["b"], 4789))
        assert server.recv(99) == b"host"


def test_a_published_port_carries_tcp_and_udp_and_comes_back_with_its_container(site):
    eventually(lambda: fetch_page(site) == ["hello"])
    udp = (socket.socket, socket.AF_INET, socket.SOCK_DGRAM)
    with site.inside("blue-b").call(*udp) as server, site.hosts["a"].call(*udp) as client:
        server.bind(("", 53))
        server.settimeout(10), client.settimeout(10)
        client.sendto(b"ask", (UNDERLAY["b"], 5353))
        question, sender = server.recvfrom(99)
        server.sendto(question + b"ed", sender)
        assert client.recvfrom(99) == (b"asked", (UNDERLAY["b"], 5353))
    for action, body in (("power", {"action": "reboot"}), ("rebuild", {"image": BUSYBOX})):
        process = site.process("blue-b")
        site.api.post(f"requests/blue-b/{action}/", body, 202)
        site.server.wait_for("requests/blue-b/", power_action=None, rebuilding=False, status="RUNNING")
        eventually(lambda: fetch_page(site) == ["hello"])
        assert site.inside("blue-a").pings("10.0.0.4") and site.process("blue-b") != process


def test_a_port_needs_no_network_and_one_that_the_operator_uses_sends_the_container_elsewhere(site):
    with site.hosts["b"].call(socket.create_server, ("", 8082)):
        site.container("plain", "b", SERVE, ports=["8081:80"])
        site.container("late", "b", SERVE, ports=["8082:80"])
        site.running("plain")
        eventually(lambda: fetch_page(site, 8081) == ["hello"])
        site.server.wait_for("requests/late/", status="RUNNING", host="a")
    assert "Port 8082/tcp of the host cannot be published: Address already in use." in str(site.api.all("events/"))
    site.delete("plain", "late")
    eventually(lambda: ":8081" not in site.hosts["b"].run("ss -ltn"))


def test_a_vm_comes_up_on_its_networks_cannot_spoof_and_migrates_with_its_address(site, tmp_path):
    api, red = site.api, site.inside("red-b")
    (tmp_path / "linux").write_bytes(linux_disk())
    api.post(
        "images/", {"name": "linux", "url": f"file://{tmp_path}/linux", "sha256": sha256(linux_disk()).hexdigest()}
    )
    fields = {"image": "linux", "user_data": VM_SCRIPT, "candidate_hosts": ["a"]}
    api.request("vm", resources=LINUX, networks=["red", {"network": "six", "min_kbps": 1000}], **fields)
    first, second = given = site.running("vm")["interfaces"]
    eventually(lambda: "checked" in api.get("requests/vm/console/")["text"], BOOT_SECONDS)
    shown = api.get("requests/vm/console/")["text"]
    assert f"eth0 {first['mac']} 1450\neth1 {second['mac']} 1400\nno answer to another address\n" in shown
    assert "10.0.0.99" not in red.run("ip neighbour")
    assert red.pings(first["address"]) and not site.inside("blue-a").pings(first["address"])

    move = api.post("requests/vm/move/", {"host": "b"})["id"]
    eventually(lambda: api.get(f"moves/{move}/")["status"] != "MOVING", BOOT_SECONDS)
    assert api.get(f"moves/{move}/")["status"] != "FAILED", api.get(f"moves/{move}/")
    site.server.wait_for("requests/vm/", host="b", status="RUNNING", interfaces=given)
    for name in ("red-a", "red-b"):
        eventually(lambda name=name: all(site.inside(name).pings(each["address"]) for each in given), 15)
    link = "mrg" + first["mac"].replace(":", "")
    eventually(lambda: link not in site.own_links("a"))
    assert link in site.hosts["b"].run("nft list table netdev moorage")
    site.delete("vm")
    assert link not in site.own_links("b")


def test_rules_outlast_the_agent_and_come_back_after_a_flush_a_lost_link_or_a_reboot(site):
    a, process = site.hosts["a"], site.process("red-a")
    site.kill_agent("a")
    assert forged(site) == set()
    a.run("nft delete table netdev moorage")
    assert {"another MAC", "another address", "ARP for another address"} <= forged(site)
    a.run(f"ip link delete mrx{site.api.get('networks/red/')['vni']:06x}")
    site.start_agent("a")
    eventually(lambda: site.inside("red-a").pings("10.0.0.2"))
    assert (forged(site), site.process("red-a")) == (set(), process)

    process = site.process("red-b")
    site.pretend_reboot("b")
    eventually(lambda: site.process("red-b") not in (0, process) and site.process("blue-b"), 60)
    eventually(lambda: site.inside("red-a").pings("10.0.0.2"))
    eventually(lambda: fetch_page(site) == ["hello"])
    own = macs(site, "red-b")[0]
    frames = {address: packed(own, ipv4(address, "10.0.0.255")) for address in ("10.0.0.7", "10.0.0.2")}
    assert delivered(site.inside("red-b"), site.inside("red-a"), frames) == ["10.0.0.2"]


def test_a_bridge_that_the_operator_adds_is_noticed(site):
    site.api.post("networks/", {"name": "new", "kind": "bridge", "cidr": "10.9.0.0/24", "bridge": "br9"})
    site.container("early", "a", networks=["new"])
    site.server.wait_for("requests/early/", status="WAITING")
    assert "no bridge for network new" in site.api.get("requests/early/")["reason"]
    site.hosts["a"].run("ip link add br9 mtu 9000 type bridge; ip link set br9 up")
    assert site.inside("early").links()["eth0"]["mtu"] == 9000
    site.delete("early")
    site.hosts["a"].run("ip link delete br9")


def test_with_the_last_guest_all_is_as_the_operator_had_it(site):
    assert {host: site.operators_part(host) for host in UNDERLAY} == site.at_first
    site.delete("red-a", "red-b", "blue-a", "blue-b")
    for name, host in site.hosts.items():
        assert (site.own_links(name), host.run("nft list tables")) == ([], "table inet operator\n")
        assert site.operators_part(name) == site.at_first[name]
    assert "Traceback" not in site.server.log()
