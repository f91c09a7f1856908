"""Rebuilding through the server, with a real VM and a real container."""

from uuid import UUID, uuid4

from scheduler.agent.drivers.podman import PodmanDriver, PodmanOptions
from tests.agent.parts import BOOT_DISK, BUSYBOX, SMALL
from tests.parts import eventually


def test_a_vm_keeps_its_disk_until_an_image_passes_its_check(fleet, admin, driver, images):
    second = images.offer(BOOT_DISK.replace(b"boot number", b"BOOT NUMBER"))
    admin.post("images/", {"name": "first", **images.offer().model_dump()})
    admin.post("images/", {"name": "second", **second.model_dump()})
    admin.post("images/", {"name": "damaged", "url": second.url, "sha256": "0" * 64})
    fleet.add("a").use(driver)
    vm = fleet.run("vm", image="first", resources=SMALL)
    guest = UUID(vm["id"])
    eventually(lambda: b"boot number1" in driver.console(guest))

    admin.post("requests/vm/rebuild/", {"image": "damaged"}, 202)
    fleet.settle()
    assert fleet.read(vm, "status", "image") == ("RUNNING", "first") and "SHA-256" in fleet.read(vm, "reason")
    assert driver.observe()[guest].running and driver.console(guest).count(b"boot number") == 1

    admin.post("requests/vm/rebuild/", {"image": "second"}, 202)
    fleet.settle()
    eventually(lambda: b"BOOT NUMBER1" in driver.console(guest))
    assert (fleet.read(vm, "status", "claims"), b"boot" in driver.console(guest)) == (("RUNNING", vm["claims"]), False)


def test_a_container_starts_afresh_with_its_command(fleet, admin, podman, tmp_path):
    driver = PodmanDriver(uuid4(), tmp_path, PodmanOptions((podman,), "none", stop_seconds=0))
    fleet.add("a").use(driver)
    command = ["/bin/sh", "-c", "echo -n x >> /runs; cat /runs; echo; sleep 600"]
    web = fleet.run("web", kind="container", image=BUSYBOX, command=command, resources={"VCPU": 1, "MEMORY_MB": 32})
    guest = UUID(web["id"])
    eventually(lambda: driver.console(guest) == b"x\n")
    driver.reboot(guest)
    eventually(lambda: driver.console(guest) == b"x\nxx\n")
    admin.post("requests/web/rebuild/", {"image": BUSYBOX}, 202)
    fleet.settle()
    eventually(lambda: driver.console(guest) == b"x\n")
    assert fleet.read(web, "status", "attempt") == ("RUNNING", 2)
    driver.delete(guest)
