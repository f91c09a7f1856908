"""A real server, `moorage agent` processes, and real guests."""

import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.agent import cli
from tests.agent.parts import BUSYBOX, SMALL
from tests.installation import MANAGE, Installation
from tests.parts import eventually, stop


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("site")) as installation:
        installation.serve()
        yield installation


@pytest.fixture
def site(server):
    """The shared server. Each test's agents are stopped after it, and their hosts disabled."""
    yield server
    while len(server.processes) > 1:
        stop(server.processes.pop())
    for host in server.api.all("hosts/"):
        server.api.patch(f"hosts/{host['id']}/", {"enabled": False})


def libvirt_options(uri):
    options = ["--driver=libvirt", "--no-network", "--virt-type=qemu", "--stop-seconds=0"]
    return [*options, f"--libvirt-uri={uri}", f"--migration-uri={uri}", "--migration-address=127.0.0.1"]


def domains(uri):
    import libvirt

    return {domain.UUIDString(): domain.ID() for domain in libvirt.open(uri).listAllDomains()}


def test_one_agent_runs_a_real_vm_and_a_real_container_and_removes_them(site, images, libvirt_uri, podman):
    api = site.api
    options = [*libvirt_options(libvirt_uri), "--driver=podman", f"--podman={podman}", "--podman-network=none"]
    agent = site.agent("both", *options, token=site.run("join-token").stdout.strip())
    api.post("images/", {"name": "tiny", **dict(images.offer())})
    vm = api.request("vm", resources=SMALL, image="tiny")["id"]
    script = {"command": ["/bin/sh", "-c", "echo hello $WHO; sleep 600"], "environment": {"WHO": "ann"}}
    box = api.request("box", resources={"VCPU": 1, "MEMORY_MB": 32}, kind="container", image=BUSYBOX, **script)["id"]
    for request, text in ((vm, "boot number1"), (box, "hello ann")):
        site.wait_for(f"requests/{request}/", status="RUNNING")
        site.wait_for_console(request, text)
    assert api.get("hosts/both/")["used"] == {"VCPU": 2, "MEMORY_MB": 96, "DISK_GB": 1}

    before = domains(libvirt_uri)
    agent.kill()
    agent.wait()
    api.delete(f"requests/{box}/", 202)
    site.agent("both", *options)
    site.wait_for(f"requests/{box}/", status="DELETED")
    assert domains(libvirt_uri) == before and vm in before

    api.delete(f"requests/{vm}/", 202)
    site.wait_for(f"requests/{vm}/", status="DELETED")
    assert (domains(libvirt_uri), api.all("claims/"), list(site.folder.glob("both/vms/*"))) == ({}, [], [])
    assert not subprocess.check_output([podman, "ps", "--all", "--quiet", f"--filter=name={box}"])


def test_a_real_vm_is_resized_onto_another_daemon_and_reverted_with_its_disk(
    site, images, libvirt_uri, other_libvirt_uri
):
    api, token = site.api, site.join_token()
    for name, uri in (("a", libvirt_uri), ("b", other_libvirt_uri)):
        site.agent(name, *libvirt_options(uri), token=token)
    for name in "ab":
        site.wait_for(f"hosts/{name}/", state="up")
    api.post("images/", {"name": "counter", **dict(images.offer())})
    vm = api.request("vm", resources=SMALL | {"DISK_GB": 2}, image="counter", candidate_hosts=["a"])["id"]
    site.wait_for_console(vm, "boot number1")
    assert "cannot shrink" in api.post("requests/vm/move/", {"resources": {"DISK_GB": 1}}, 409)["detail"]

    move = api.post("requests/vm/move/", {"host": "b", "resources": {"MEMORY_MB": 96, "DISK_GB": 3}})["id"]
    site.wait_for(f"moves/{move}/", status="AWAITING_CONFIRM")
    site.wait_for_console(vm, "boot number2")
    assert (list(domains(libvirt_uri)), list(domains(other_libvirt_uri))) == ([], [vm])

    api.post(f"moves/{move}/revert/", {}, 200)
    site.wait_for(f"moves/{move}/", status="REVERTED")
    # It restarted at its old size before it travelled, and that boot may or may not have been counted by now.
    api.post("requests/vm/power/", {"action": "reboot"}, 202)
    site.wait_for_console(vm, "boot number[34]")
    assert (list(domains(libvirt_uri)), list(domains(other_libvirt_uri))) == ([vm], [])
    assert [api.get(f"hosts/{name}/")["used"]["MEMORY_MB"] for name in "ab"] == [64, 0]
    eventually(lambda: not list(site.folder.glob("b/vms/*")))
    api.delete("requests/vm/", 202)
    site.wait_for(f"requests/{vm}/", status="DELETED")


def test_hosts_outlast_a_server_outage_go_down_in_silence_and_stop_when_revoked(tmp_path):
    with Installation(tmp_path, HOST_DOWN_SECONDS=8) as site:
        server, api = site.serve(), site.api
        options = ["--driver=simulated", "--delay=0"]
        pair = site.agent("pair", *options, "--hosts=2", token=site.join_token())
        lone = site.agent("lone", *options, token=site.join_token())
        eventually(lambda: len(api.all("hosts/")) == 3, 60)
        stop(server)
        site.serve()
        api.request("vm", candidate_hosts=["pair-0002"])
        site.wait_for("requests/vm/", status="RUNNING")
        site.wait_for_console("vm", r"\[simulated\] vm started")
        assert api.get("requests/vm/")["address"].startswith("198.1")
        assert [event for event in api.get("events/?prefix=host/")["results"] if event["type"] == "updated"] == []

        stop(pair)
        site.wait_for("hosts/pair-0001/", state="down")
        assert api.get("hosts/lone/")["state"] == "up"
        api.delete("hosts/lone/agent/")
        assert lone.wait(30) == 1
        assert "revoked" in site.log()


def test_the_agent_loads_no_django():
    check = "import sys, scheduler.agent.cli, scheduler.agent.drivers.podman; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=Path(MANAGE[1]).parent).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--url=moorage.example"], "is not a URL"),
        (["--driver=libvirt"], "cannot be combined"),
        (["--hosts=0"], "whole number from 1"),
        (["--failure-rate=nan"], "from 0 to 1"),
        (["--inventory=VCPU"], "CLASS=N"),
        (["--overlay-address=127.0.0.1"], "at which other hosts could reach"),
    ],
)
def test_bad_options_are_explained(capsys, arguments, complaint):
    with pytest.raises(SystemExit):
        cli.parse(["--url=http://127.0.0.1:1", "--driver=simulated", *arguments])
    assert complaint in capsys.readouterr().err
