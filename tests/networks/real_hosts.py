"""Two hosts in network namespaces, each with an agent, Podman and libvirt. Their bridges br0 are joined by a cable."""

import json
import socket
import struct
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address

from scheduler.queries.networks.wiring import BANDWIDTH
from tests.agent import parts
from tests.installation import MANAGE, Installation
from tests.networks.namespaces import Namespace, namespace
from tests.parts import eventually

UNDERLAY = {"a": "198.51.100.1", "b": "198.51.100.2"}
OPERATORS_RULES = "table inet operator { chain input { type filter hook input priority 0; tcp dport 23 drop; }; }"
HIGH_MAC = "fe:ff:ff:ff:ff:f"
"""With a host's name as its last digit. A bridge gives up its cable's MAC for any lower one that a port has."""
_EVERY_PROTOCOL = 3


class Site:
    def __init__(self, server, podman, hosts, daemons):
        self.server, self.api, self.podman, self.hosts, self.daemons = server, server.api, podman, hosts, daemons
        self.agents = {}

    def start_agent(self, name):
        uri, address = self.daemons[name], UNDERLAY[name]
        options = ["--driver=libvirt", "--driver=podman", f"--podman={self.podman}", "--podman-network=none"]
        options += ["--no-network", "--virt-type=qemu", "--stop-seconds=0", f"--overlay-address={address}"]
        options += [f"--libvirt-uri={uri}", f"--migration-uri={uri}", f"--migration-address={address}"]
        command = [*self.hosts[name].prefix, *MANAGE]
        self.agents[name] = self.server.agent(name, *options, token=self.server.join_token(), command=command)

    def kill_agent(self, name):
        self.agents[name].kill()
        self.agents[name].wait()

    def container(self, name, host, script="sleep 3600", **fields):
        fields |= {"kind": "container", "image": parts.BUSYBOX, "command": ["/bin/sh", "-c", script]}
        self.api.request(name, resources={"VCPU": 1, "MEMORY_MB": 32}, candidate_hosts=[host], **fields)

    def running(self, name):
        self.server.wait_for(f"requests/{name}/", status="RUNNING")
        return self.api.get(f"requests/{name}/")

    def process(self, name):
        command = [self.podman, "inspect", "--format={{.State.Pid}}", f"moorage-{self.running(name)['id']}"]
        return int(subprocess.check_output(command))

    def inside(self, name):
        """A container's namespace, where a test has all the rights that a VM's root has in its own."""
        return Namespace(self.process(name))

    def delete(self, *names):
        for id in [self.api.delete(f"requests/{name}/", 202)["id"] for name in names]:
            self.server.wait_for(f"requests/{id}/", status="DELETED")

    def own_links(self, host):
        return sorted(name for name in self.hosts[host].links() if name.startswith("mr"))

    def operators_part(self, host):
        """All of the host's links, addresses, routes and rules that are not the agent's."""
        kept = ("mtu", "address", "master", "flags")
        links = {
            name: [*map(link.get, kept), [each["local"] for each in link["addr_info"]]]
            for name, link in self.hosts[host].links().items()
            if not name.startswith("mr")
        }
        return links, self.hosts[host].run("ip route; nft list table inet operator; cat /proc/sys/net/ipv4/ip_forward")

    def pretend_reboot(self, host):
        """Its containers end, and what the kernel knew of the agent's links and rules is lost."""
        self.kill_agent(host)
        for file in (self.server.folder / host / "guests").glob("*.json"):
            record = json.loads(file.read_text())
            if record["kind"] == "container":
                subprocess.run([self.podman, "kill", f"moorage-{file.stem}"], check=True, capture_output=True)
            file.write_text(json.dumps(record | {"running_in": "an earlier boot"}))
        self.hosts[host].run("".join(f"ip link delete {name} || true\n" for name in self.own_links(host)))
        self.hosts[host].run(f"nft 'flush ruleset; {OPERATORS_RULES}'")
        self.start_agent(host)


@contextmanager
def two_hosts(folder):
    with ExitStack() as stack:
        hosts = {name: stack.enter_context(namespace()) for name in UNDERLAY}
        hosts["a"].run(f"ip link add cable type veth peer name cable netns {hosts['b'].process}")
        for name, host in hosts.items():
            host.run(
                f"ip link add br0 type bridge; ip address add {UNDERLAY[name]}/24 dev br0; ip link set br0 up\n"
                f"ip link set cable address {HIGH_MAC}{name} master br0 up; nft '{OPERATORS_RULES}'"
            )
        eventually(lambda: hosts["a"].pings(UNDERLAY["b"]))
        daemons = {name: stack.enter_context(parts.libvirt_daemon(host.prefix)) for name, host in hosts.items()}
        podman, server = stack.enter_context(parts.podman_with_busybox()), stack.enter_context(Installation(folder))
        server.serve()
        site = Site(server, podman, hosts, daemons)
        for name, host in hosts.items():
            stack.enter_context(host.lent(server.port))
            site.start_agent(name)
        for name in hosts:
            server.wait_for(f"hosts/{name}/", state="up")
            inventory = server.api.get(f"hosts/{name}/")["inventory"]
            inventory["VCPU"]["allocation_ratio"] = 16
            server.api.patch(f"hosts/{name}/", {"inventory": inventory | {BANDWIDTH: 10**6}})
        yield site


def packed(*fields):
    """MACs and addresses as text, and the rest as bytes."""

    def as_bytes(text):
        return bytes.fromhex(text.replace(":", "")) if len(text) == 17 and "::" not in text else ip_address(text).packed

    return b"".join(as_bytes(each) if isinstance(each, str) else each for each in fields)


def ipv4(source, target, protocol=253, payload=b""):
    header = packed(struct.pack("!BBH4xBB2x", 0x45, 0, 20 + len(payload), 1, protocol), source, target)
    total = sum(struct.unpack("!10H", header))
    return b"\x08\x00" + header[:10] + struct.pack("!H", -total % 0xFFFF) + header[12:] + payload


def ipv6(source, protocol=253, payload=b""):
    return packed(b"\x86\xdd", struct.pack("!B3xHBB", 0x60, len(payload), protocol, 255), source, "ff02::1", payload)


def arp(mac, address):
    return packed(bytes.fromhex("0806 0001 0800 06 04 0002"), mac, address, bytes(6), address)


def delivered(sender, receiver, frames, link="eth0"):
    """Which of these broadcasts arrive. The last must be one that does, and shows that the others have had time."""

    def opened():
        raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_EVERY_PROTOCOL))
        raw.bind((link, 0))
        raw.settimeout(10)
        return raw

    with sender.call(opened) as out, receiver.call(opened) as into:
        names = {b"\xff" * 6 + frame: name for name, frame in frames.items()}
        for frame in names:
            out.send(frame)
        arrived = []
        with suppress(TimeoutError):
            while list(frames)[-1] not in arrived:
                arrived += filter(None, [names.get(into.recv(2048))])
    return arrived
