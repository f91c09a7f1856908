"""UEFI: which hosts get such a guest, and its variables on real daemons."""

from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import pytest

from scheduler.agent.drivers import uefi
from scheduler.agent.drivers.base import DriverError
from tests.agent.linux_guest import LINUX, linux_disk, wait_for_output
from tests.agent.parts import assignment, libvirt_daemon
from tests.agent.test_libvirt import domain

# Each boot prints a non-volatile UEFI variable, and adds a letter to it.
COUNT_BOOTS = r"""#!/bin/sh
variable=/sys/firmware/efi/efivars/Boots-6d6f6f72-6167-6500-8000-000000000001
so_far=$(cat /sys/firmware/efi/efivars/BootCurrent-* > /dev/null && tail -c +5 $variable 2> /dev/null)
echo "earlier boots: [$so_far]"
printf "\007\000\000\000${so_far}x" > /tmp/value && cat /tmp/value > $variable
"""


def test_only_a_host_that_offers_uefi_gets_or_receives_such_a_guest(fleet, admin):
    def without_uefi(name):
        agent = fleet.add(name)
        report = agent.guests.describe()
        report.abilities["vm"].features = []
        agent.client.report_host(report)

    without_uefi("old")
    admin.post("images/", {"name": "modern", "properties": {"hw_firmware_type": "UEFI"}})
    vm = fleet.run("vm", image="modern")
    assert "unable to boot it by UEFI" in vm["reason"] and vm["host"] is None

    new = fleet.add("new")
    fleet.settle()
    assert fleet.read(vm, "status", "host") == ("RUNNING", "new")
    assert [each.uefi for each in new.client.sync(new.guests.holdings()).assignments] == [True]
    assert "UEFI" in admin.post("requests/vm/move/", {"host": "old"}, 409)["detail"]

    admin.patch("images/modern/", {"properties": {"hw_firmware_type": "uefi", "os_secure_boot": "required"}})
    assert "Secure Boot" in fleet.run("strict", image="modern")["reason"]
    refusal = admin.patch("images/modern/", {"properties": {"hw_firmware_type": "efi"}}, 400)
    assert refusal["detail"] == "hw_firmware_type must be bios or uefi."


def test_a_daemon_that_finds_no_ovmf_does_not_offer_uefi():
    with libvirt_daemon() as uri:
        from scheduler.agent.drivers.libvirt import LibvirtDriver, LibvirtOptions

        # An empty file in the user's own folder hides the firmware of the same name.
        hidden = Path(uri.partition("socket=")[2]).parents[1] / "qemu/firmware"
        hidden.mkdir(parents=True)
        for descriptor in Path("/usr/share/qemu/firmware").iterdir():
            (hidden / descriptor.name).touch()
        options = LibvirtOptions(uri, "none", virt_type="qemu")
        assert "uefi" not in LibvirtDriver(uuid4(), hidden, options).describe().abilities["vm"].features


def test_a_uefi_guest_keeps_its_variables_through_a_live_and_a_stopped_move(driver, other, images):
    driver.options, other.options = (replace(each.options, stop_seconds=120) for each in (driver, other))
    assert "uefi" in driver.describe().abilities["vm"].features
    vm = assignment(image=images.offer(linux_disk()), resources=LINUX, user_data=COUNT_BOOTS, uefi=True)
    driver.create(vm)
    driver.start(vm.id)
    assert "earlier boots: []" in wait_for_output(driver, vm.id)

    def move(source, destination):
        source.send(vm.id, destination.expect(vm))
        destination.settle(vm.id)
        destination.settle(vm.id)
        source.delete(vm.id)
        assert list(source.folder.glob("vms/*")) == []

    move(driver, other)
    other.stop(vm.id)
    move(other, driver)
    assert not driver.observe()[vm.id].running
    assert ":variables" not in domain(driver, vm).XMLDesc()
    driver.start(vm.id)
    assert "earlier boots: [x]" in wait_for_output(driver, vm.id)

    variables = uefi.variables_file(domain(driver, vm).XMLDesc())
    assert variables.exists()
    driver.delete(vm.id)
    assert (variables.exists(), driver.observe()) == (False, {})


def test_a_rebuild_starts_the_variables_afresh_and_takes_the_new_images_firmware(fleet, admin, driver, images):
    fleet.add("a").use(driver)
    source = images.offer().model_dump(include={"url", "sha256"})
    for firmware in ("uefi", "bios"):
        admin.post("images/", {"name": firmware, **source, "properties": {"hw_firmware_type": firmware}})
    vm = admin.request("vm", resources=LINUX, image="uefi")
    fleet.settle()

    def variables_after_rebuild(image):
        admin.post("requests/vm/rebuild/", {"image": image}, 202)
        fleet.settle()
        assert fleet.read(vm, "status") == "RUNNING"
        return [file.read_bytes() for file in driver.folder.glob(f"vms/*/{uefi.VARIABLES}")]

    with (driver.folder / "vms" / vm["id"] / uefi.VARIABLES).open("r+b") as file:
        file.seek(-100, 2)
        file.write(b"from before")
    [fresh] = variables_after_rebuild("uefi")
    assert b"from before" not in fresh
    assert variables_after_rebuild("bios") == []


def test_a_uefi_guest_is_not_sent_to_a_host_that_does_not_offer_it(driver, other, images):
    vm = assignment(image=images.offer(), resources=LINUX, uefi=True)
    driver.create(vm)
    handover = other.expect(vm)
    del handover["uefi"]
    with pytest.raises(DriverError, match="boots by UEFI, and the other host cannot"):
        driver.send(vm.id, handover)
    assert (driver.observe()[vm.id].running, other.observe()) == (False, {})
