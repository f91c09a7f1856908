"""The Podman driver, on real containers."""

import subprocess
from uuid import uuid4

import pytest

from scheduler.agent.drivers.base import BadGuest, Undecided
from scheduler.agent.drivers.podman import PodmanDriver, PodmanOptions
from scheduler.agent.guests import Guests
from scheduler.agent.protocol import Container, Exit, check_container
from tests.agent.parts import BUSYBOX, assignment
from tests.parts import eventually


@pytest.fixture
def driver(podman, tmp_path):
    return PodmanDriver(uuid4(), tmp_path, PodmanOptions((podman,), "none", stop_seconds=0))


def launch(driver, script, **environment):
    container = Container(image=BUSYBOX, command=["/bin/sh", "-c", script], environment=environment)
    made = assignment(kind="container", name="Café 1", container=container, resources={"VCPU": 1, "MEMORY_MB": 32})
    driver.create(made)
    driver.start(made.id)
    return made.id


def test_a_container_gets_its_name_and_environment_and_the_limits_of_its_claim(driver):
    limits = "cpu.max memory.max cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes"
    script = f'hostname; echo "$GREETING" >&2; cd /sys/fs/cgroup; cat {limits} 2>/dev/null; sleep 600'
    guest = launch(driver, script, GREETING="a b=$(c)")
    eventually(lambda: {b"33554432", b"a b=$(c)"} <= set(driver.console(guest).splitlines()))
    assert {b"cafe-1", b"100000"} <= set(driver.console(guest).split())
    assert driver.observe()[guest].running

    driver.stop(guest)
    assert not driver.observe()[guest].running
    driver.reboot(guest)
    eventually(lambda: driver.console(guest).count(b"cafe-1") == 2)

    driver.delete(guest)
    driver.delete(guest)
    assert driver.observe() == {}
    assert not any((driver.folder / "containers").iterdir())


def test_a_container_that_ends_is_stopped_and_keeps_its_log_and_code(driver):
    guest = launch(driver, "echo done; exit 7")
    eventually(lambda: not driver.observe()[guest].running)
    assert driver.console(guest) == b"done\n"
    assert driver.exit_of(guest) == Exit(code=7)


def test_a_job_runs_once_and_gives_its_room_back(driver, fleet, admin):
    agent = fleet.add("a")
    agent.guests = Guests(driver.folder, [driver], durable=False)
    agent.guests.describe()
    fields = {"kind": "container", "image": BUSYBOX, "command": ["/bin/sh", "-c", "echo -n done; exit 7"]}
    job = fleet.run("job", resources={"VCPU": 1, "MEMORY_MB": 32}, on_exit="release", **fields)
    eventually(lambda: not agent.step() and fleet.read(job, "status") == "DELETED")
    assert (fleet.read(job, "exit_code"), admin.get("requests/job/console/")["text"]) == (7, "done")
    assert (driver.observe(), admin.all("claims/")) == ({}, [])


def test_no_exit_is_read_while_the_host_shuts_down(driver, tmp_path, monkeypatch):
    (tmp_path / "systemctl").write_text("#!/bin/sh\necho stopping; exit 1\n")
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with pytest.raises(Undecided, match="shutting down"):
        driver.exit_of(uuid4())


def test_other_containers_are_neither_listed_nor_touched(driver, podman):
    guest = uuid4()
    subprocess.run([podman, "create", f"--name=moorage-{guest}", BUSYBOX, "/bin/sh"], check=True, capture_output=True)
    assert driver.observe() == {}
    driver.delete(guest)
    assert subprocess.run([podman, "container", "exists", f"moorage-{guest}"]).returncode == 0


def test_a_command_that_does_not_exist_is_named(driver):
    made = assignment(kind="container", container=Container(image=BUSYBOX, command=["--absent"]))
    driver.create(made)
    with pytest.raises(BadGuest, match="--absent"):
        driver.start(made.id)
    assert driver.exit_of(made.id) is None


def test_the_host_offers_containers_only(driver):
    report = driver.describe()
    assert list(report.abilities) == ["container"]
    assert "cannot migrate" in report.abilities["container"].cannot["migrate"]


@pytest.mark.parametrize("image", ["nginx", "nginx:1.27", "localhost:5000/a/b_c:v1", f"ghcr.io/a/b@sha256:{'0' * 64}"])
def test_usual_image_references_are_accepted(image):
    assert check_container(Container(image=image)) is None


@pytest.mark.parametrize(
    "fields",
    [
        *({"image": image} for image in ("", "--rm", "a b", "dir:images", "oci:5000/x", "docker://nginx", "nginx\n")),
        *({"environment": {name: "x"}} for name in ("", "A=B", "A*", " A")),
        {"command": ["a\0"]},
    ],
)
def test_what_podman_would_read_as_something_else_is_refused(fields):
    with pytest.raises(ValueError):
        check_container(Container(**{"image": "nginx"} | fields))
