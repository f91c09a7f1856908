"""Adopting containers that were made by hand, through the server, on a real Podman."""

import subprocess
from uuid import uuid4

import pytest

from scheduler.agent.drivers.podman import PodmanDriver, PodmanOptions
from tests.agent.parts import BUSYBOX, podman_with_busybox
from tests.parts import eventually


@pytest.fixture
def podman():
    """One of its own, since every container in it is seen."""
    with podman_with_busybox() as program:
        yield program


def call(podman, *arguments):
    return subprocess.run([podman, *arguments], check=True, capture_output=True, text=True).stdout.strip()


def by_hand(podman, verb, name, *options):
    script = "echo out; echo err >&2; sleep 600"
    call(podman, *verb.split(), f"--name={name}", "--network=none", *options, BUSYBOX, "/bin/sh", "-c", script)


def make_driver(podman, folder):
    return PodmanDriver(uuid4(), folder, PodmanOptions((podman,), "none", stop_seconds=0))


def test_a_running_container_is_adopted_and_deleted_without_its_volumes(fleet, admin, podman, tmp_path):
    by_hand(podman, "run -d", "db", "--cpus=1.5", "--memory=48m", "--volume=/anonymous", "--volume=data:/data")
    process, driver = call(podman, "inspect", "--format={{.State.Pid}}", "db"), make_driver(podman, tmp_path)
    agent = fleet.add("a").use(driver)
    agent.settle()
    [found] = admin.all("hosts/a/unknown-guests/")
    assert (found["held"], found["estimated"], len(found["disks"])) == ({"VCPU": 2, "MEMORY_MB": 48}, [], 2)

    made = admin.post(f"hosts/a/unknown-guests/{found['id']}/adopt/", {"project": "admin", "name": "database"})
    agent.settle()
    [(guest, seen)] = driver.observe().items()
    assert (made["kind"], seen.running, seen.console_mark > 0) == ("container", True, True)
    assert call(podman, "inspect", "--format={{.State.Pid}}", "db") == process
    eventually(lambda: set(driver.console(guest).split()) == {b"out", b"err"})
    second = make_driver(podman, tmp_path)
    assert (second.foreign_guests(), second.observe()) == ([], {})

    admin.post("requests/database/power/", {"action": "stop"}, 202)
    agent.settle()
    assert (fleet.read(made, "status"), call(podman, "ps", "-q")) == ("STOPPED", "")
    admin.delete("requests/database/", 202)
    agent.settle()
    assert (call(podman, "ps", "-aq"), len(call(podman, "volume", "ls", "-q").split())) == ("", 2)


def test_containers_with_no_limits_or_that_others_manage(fleet, admin, podman, tmp_path):
    by_hand(podman, "create", "unlimited", "--volume=own:/own", "--volume=shared:/shared")
    by_hand(podman, "create", "passing", "--rm", "--volume=shared:/shared")
    by_hand(podman, "create", "service", "--label=PODMAN_SYSTEMD_UNIT=web.service", f"--volume={tmp_path}:/host")
    call(podman, "pod", "create", "--infra=false", "--name=pod")
    by_hand(podman, "create", "sidecar", "--pod=pod")
    agent = fleet.add("a").use(make_driver(podman, tmp_path))
    agent.settle()
    found = {guest["name"]: guest for guest in admin.all("hosts/a/unknown-guests/")}
    unlimited, passing = (f"hosts/a/unknown-guests/{found[name]['id']}/" for name in ("unlimited", "passing"))
    assert (found["unlimited"]["estimated"], fleet.used("a")) == (["VCPU", "MEMORY_MB"], 0)
    assert "--rm" in admin.post(f"{passing}adopt/", {}, 409)["detail"]
    admin.delete(passing, 409)
    assert [name for name, guest in found.items() if "folders or namespaces" in str(guest["notes"])] == ["service"]
    assert "systemd" in found["service"]["obstacle"] and "pod" in found["sidecar"]["obstacle"]

    made = admin.post(f"{unlimited}adopt/", {"resources": {"MEMORY_MB": 100}})
    assert (made["status"], made["resources"]) == ("STOPPED", {"VCPU": 1, "MEMORY_MB": 100})
    admin.delete("requests/unlimited/?delete_disks=true", 202)
    agent.settle()
    assert (call(podman, "volume", "ls", "-q"), fleet.read(made, "status")) == ("shared", "DELETED")
