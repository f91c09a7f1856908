"""A container's disk limit, on real storage drivers."""

import subprocess
from uuid import uuid4

from scheduler.agent.drivers.podman import PodmanDriver, PodmanOptions
from scheduler.agent.protocol import Container
from tests.agent.parts import BUSYBOX, assignment, mounted, podman_with_busybox
from tests.pages.visitor import Visitor
from tests.parts import eventually, program


def make_driver(podman, folder):
    return PodmanDriver(uuid4(), folder, PodmanOptions((podman,), "none", stop_seconds=0))


def test_on_btrfs_with_quotas_a_container_cannot_take_more_than_it_claimed(fleet, admin, tmp_path):
    script = "for size in 900M 200M; do busybox fallocate -l $size /$size && echo got $size; done"
    container = Container(image=BUSYBOX, command=["/bin/sh", "-c", script])
    made = assignment(kind="container", container=container, resources={"VCPU": 1, "MEMORY_MB": 32, "DISK_GB": 1})
    with mounted("btrfs", "4G") as folder, podman_with_busybox("btrfs", folder) as podman:
        driver = make_driver(podman, tmp_path)
        assert "no quotas" in driver.describe().abilities["container"].no_disk_limit
        subprocess.run([program("btrfs"), "quota", "enable", folder], check=True)
        fleet.add("a").use(driver)
        assert admin.get("hosts/a/agent/")["container_disk"] == {"enforced": True, "reason": None}
        driver.create(made)
        driver.start(made.id)
        eventually(lambda: not driver.observe()[made.id].running)
        output = driver.console(made.id)
    assert (b"got 900M" in output, b"got 200M" in output, b"quota exceeded" in output) == (True, False, True)


def test_on_overlay_without_project_quotas_the_host_says_so_and_still_runs_containers(fleet, admin, tmp_path):
    with mounted("ext4", "64M") as folder, podman_with_busybox("overlay", folder) as podman:
        agent = fleet.add("a").use(driver := make_driver(podman, tmp_path))
        assert admin.get("hosts/a/agent/")["container_disk"]["enforced"] is False
        assert "not enforced. Podman's overlay" in Visitor("admin").get(f"/hosts/{agent.welcome.host}/").text
        made = assignment(kind="container", container=Container(image=BUSYBOX, command=["/bin/sh"]))
        driver.create(made)
        assert list(driver.observe()) == [made.id]
