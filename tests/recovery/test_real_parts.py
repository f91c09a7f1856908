"""Real fence agents against VirtualBMC and `snmpd`, and a real server whose fence agent hangs."""

import json
import os
import signal
import socket
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from scheduler.agent.drivers.simulated import Simulation
from scheduler.agent.protocol import HostReport, Supply
from scheduler.agent.simulation import BackgroundAgents, simulated_hosts
from scheduler.power import fence_agents
from tests import parts
from tests.faults import fence_switch
from tests.installation import Installation
from tests.parts import eventually
from tests.placement import peer
from tests.recovery.calls import put

HERE = Path(__file__).parent
PASSWORD = 'it\'s "$ecret" #1'


@pytest.fixture
def bmc():
    parts.needs_servers(), parts.program("fence_ipmilan", "/usr/sbin"), parts.program("ipmitool")
    binding = find_spec("libvirt") or parts.missing("libvirt-python")
    python = peer.build(HERE / "vbmc-requirements.txt") / "bin/python"
    command = [python, "-I", HERE / "virtual_bmc.py", Path(binding.origin).parent]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"BMC_PASSWORD": PASSWORD}, **pipes) as process:

        def power():
            print(file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield int(process.stdout.readline()), power
        process.kill()


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    """A file with the arguments of each program that a fence agent runs."""
    file = tmp_path / "arguments"
    for name in ("ipmitool", "snmpget", "snmpset", "snmpwalk"):
        (spy := tmp_path / name).write_text(f'#!/bin/sh\necho "$@" >> {file}\nexec {parts.program(name)} "$@"\n')
        spy.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return file


@pytest.fixture
def pdu(tmp_path):
    """The port of an `snmpd` with the one value by which an APC Master Switch shows and switches outlet 3."""
    parts.program("fence_apc_snmp")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    quoted = json.dumps(PASSWORD)
    (config := tmp_path / "pdu.conf").write_text(
        f"com2sec admins 127.0.0.1 {quoted}\ngroup all v1 admins\nview everything included .1\n"
        'access all "" any noauth exact everything everything none\n'
        f"createUser admin SHA {quoted} AES another-secret\nrwuser admin priv\n"
        "override -rw .1.3.6.1.4.1.318.1.1.4.4.2.1.3.3 integer 1\n"
    )
    log = tmp_path / "pdu.log"
    command = [parts.program("snmpd"), "-f", "-C", "-c", config, "-I", "-smux", "-Lf", log, f"udp:127.0.0.1:{port}"]
    with subprocess.Popen(command, env={"SNMP_PERSISTENT_DIR": str(tmp_path / "pdu"), "MIBS": ""}) as process:
        eventually(lambda: log.exists() and "NET-SNMP version" in log.read_text())
        yield port
        process.kill()


SNMP_V3 = {"snmp_version": "3", "username": "admin", "snmp_auth_prot": "SHA", "snmp_priv_prot": "AES"}


@pytest.mark.parametrize(
    "login", [{"community": PASSWORD}, SNMP_V3 | {"password": PASSWORD, "snmp_priv_passwd": "another-secret"}]
)
def test_an_snmp_agent_switches_an_outlet_with_no_secret_in_any_argument(pdu, arguments, login):
    options = {"ip": "127.0.0.1", "ipport": str(pdu), "plug": "3", **login}
    assert fence_agents.read_power("fence_apc_snmp", options) == "on"
    fence_agents.power_off("fence_apc_snmp", options)
    assert fence_agents.read_power("fence_apc_snmp", options) == "off"
    assert " i 2" in arguments.read_text() and "ecret" not in arguments.read_text()


def test_fence_ipmilan_powers_a_host_off(site, admin, bmc, arguments):
    port, power = bmc
    site.add("abc", fenced=False), site.run("web")
    method = {"ip": "127.0.0.1", "ipport": port, "lanplus": True, "cipher": 3, "username": "admin", "power_wait": 0}
    for name in ("ipmitool_path", "password_script", "use_sudo", "debug_file"):
        assert "not allowed" in put(admin, "a", "fence_ipmilan", 400, **method, **{name: "1"})["detail"]
    put(admin, "a", "fence_ipmilan", **method, password=PASSWORD), site.wait(10)
    tested = admin.get("hosts/a/fencing/")
    assert (tested["test_error"], tested["power"], power()) == (None, "on", "on")
    site.silent.add("a")
    site.wait(140, agents_work=False)
    assert power() == "off" and site.story(of="web") == ["placed"]
    assert "chassis power off" in arguments.read_text() and "ecret" not in arguments.read_text()


def test_a_hanging_agent_delays_no_scheduling_and_a_killed_server_carries_on(tmp_path):
    report = HostReport(inventory={"VCPU": Supply(total=4)})
    plans = simulated_hosts(dict.fromkeys("ab", report), tmp_path / "agents", Simulation())
    with Installation(tmp_path, HOST_DOWN_SECONDS="6", FENCE_GRACE_SECONDS="1") as site:
        fence_switch.install(site)
        asked, off = fence_switch.files(site, "a")
        server, api = site.serve(), site.api
        with BackgroundAgents(site.url, site.join_token(), plans) as agents:
            eventually(lambda: len(api.all("hosts/?state=up")) == 2)
            put(api, "a", fence_switch.AGENT, ip="127.0.0.1", plug="a")
            api.request("web", ha=True, candidate_hosts=["a"])
            site.wait_for("requests/web/", status="RUNNING")
            agents.switch("a", on=False)
            eventually(asked.exists)
            api.request("meanwhile")
            site.wait_for("requests/meanwhile/", status="RUNNING")
            assert api.get("failovers/a/")["status"] == "FENCING"

            parts.stop(server, signal.SIGKILL)
            off.touch()
            site.serve()
            # A server that was away for longer than a heartbeat asks first.
            eventually(lambda: api.get("failovers/a/")["status"] != "FENCING", 60)
            api.post("failovers/a/proceed/", expect=200)
            site.wait_for("failovers/a/", status="RECOVERED")
            agents.switch("a", on=True)
            eventually(lambda: api.get("failovers/a/")["ended_at"] and not list(plans[0].folder.glob("simulated/*")))
            assert api.get("requests/web/")["host"] == "b"
