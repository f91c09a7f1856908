"""The libvirt driver, on real daemons and real QEMU guests under software emulation."""

import json
import subprocess

import pytest

from scheduler.agent.drivers.base import DriverError
from scheduler.agent.protocol import Exit
from tests.agent.parts import POWER_OFF_DISK, SMALL, assignment
from tests.parts import eventually


@pytest.fixture
def vm(driver, images):
    made = assignment(image=images.offer(), name="<b>&'\"\x07 web")
    driver.create(made)
    driver.start(made.id)
    wait_for_boot(driver, made, 1)
    return made


def wait_for_boot(driver, vm, number):
    eventually(lambda: f"boot number{number}".encode() in driver.console(vm.id))


def domain(driver, vm):
    import libvirt

    return libvirt.open(driver.options.uri).lookupByUUIDString(str(vm.id))


def size(driver, vm):
    found = domain(driver, vm)
    return {
        "VCPU": found.info()[3],
        "MEMORY_MB": found.info()[1] // 1024,
        "DISK_GB": found.blockInfo("vda")[0] // 2**30,
    }


def test_a_guest_boots_on_an_overlay_and_keeps_its_disk_through_power_changes(driver, vm):
    assert size(driver, vm) == SMALL
    disk = driver.folder / "vms" / str(vm.id) / "disk.qcow2"
    info = subprocess.check_output(["qemu-img", "info", "--force-share", "--output=json", disk])
    assert json.loads(info)["backing-filename"] == "base.img"

    driver.stop(vm.id)
    assert not driver.observe()[vm.id].running
    driver.start(vm.id)
    wait_for_boot(driver, vm, 2)
    driver.reboot(vm.id)
    wait_for_boot(driver, vm, 3)

    driver.delete(vm.id)
    driver.delete(vm.id)
    assert driver.observe() == {}
    assert not disk.parent.exists()


def test_a_guest_that_powers_itself_off_has_exited_and_one_whose_power_is_cut_has_not(driver, vm, images):
    job = assignment(image=images.offer(POWER_OFF_DISK))
    driver.create(job)
    assert driver.exit_of(job.id) is None
    driver.start(job.id)
    eventually(lambda: not driver.observe()[job.id].running)
    domain(driver, vm).destroy()
    assert (driver.exit_of(job.id), driver.exit_of(vm.id)) == (Exit(code=None), None)


def test_a_paused_guest_does_not_count_as_running_and_start_resumes_it(driver, vm):
    process = domain(driver, vm).ID()
    domain(driver, vm).suspend()
    seen = driver.observe()[vm.id]
    assert not seen.running and "paused" in seen.trouble
    driver.start(vm.id)
    assert (driver.observe()[vm.id].running, domain(driver, vm).ID()) == (True, process)


def test_resizing_restarts_the_guest_but_a_disk_grows_live(driver, vm):
    larger = {"VCPU": 2, "MEMORY_MB": 96, "DISK_GB": 1}
    driver.resize(vm.id, larger)
    wait_for_boot(driver, vm, 2)
    process = domain(driver, vm).ID()
    driver.resize(vm.id, larger | {"DISK_GB": 2})
    assert (size(driver, vm), domain(driver, vm).ID()) == (larger | {"DISK_GB": 2}, process)

    driver.stop(vm.id)
    driver.resize(vm.id, SMALL | {"DISK_GB": 3})
    assert size(driver, vm) == SMALL | {"DISK_GB": 3}
    assert not driver.observe()[vm.id].running


def test_a_resize_that_cannot_start_leaves_the_guest_running_at_its_old_size(driver, vm):
    with pytest.raises(DriverError):
        driver.resize(vm.id, SMALL | {"VCPU": 5000})
    assert size(driver, vm) == SMALL
    assert driver.observe()[vm.id].running


def test_another_agents_guest_is_neither_listed_nor_touched(driver, vm, make_driver, libvirt_uri):
    stranger = make_driver(libvirt_uri)
    assert stranger.observe() == {}
    stranger.delete(vm.id)
    with pytest.raises(DriverError, match="not created by this agent"):
        stranger.stop(vm.id)
    with pytest.raises(DriverError, match="already has a domain"):
        stranger.create(vm)
    assert driver.observe()[vm.id].running


def test_an_image_larger_than_the_disk_is_refused(driver, images, tmp_path):
    subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", tmp_path / "big", "2G"], check=True)
    with pytest.raises(DriverError, match="needs a disk of 2 GB, and the request has 1"):
        driver.create(assignment(image=images.offer((tmp_path / "big").read_bytes())))


def test_a_running_guest_migrates_with_its_memory_and_disk(driver, other, vm):
    driver.send(vm.id, other.expect(vm))
    other.settle(vm.id)
    assert driver.observe() == {}
    driver.delete(vm.id)
    eventually(lambda: b"..." in other.console(vm.id))
    assert b"boot" not in other.console(vm.id)
    other.reboot(vm.id)
    wait_for_boot(other, vm, 2)


def test_a_stopped_guest_migrates_and_stays_stopped(driver, other, vm):
    driver.stop(vm.id)
    driver.send(vm.id, other.expect(vm))
    other.settle(vm.id)
    assert not other.observe()[vm.id].running
    other.start(vm.id)
    wait_for_boot(other, vm, 2)


def test_a_failed_migration_leaves_the_guest_running_where_it_was(driver, other, vm):
    handover = other.expect(vm)
    process = domain(driver, vm).ID()
    other.delete(vm.id)
    with pytest.raises(DriverError, match="migration failed"):
        driver.send(vm.id, handover)
    assert (domain(driver, vm).ID(), other.observe()) == (process, {})


def test_a_host_says_what_it_cannot_do(make_driver, libvirt_uri):
    report = make_driver(libvirt_uri, migration_uri="").describe()
    assert set(report.inventory) == {"VCPU", "MEMORY_MB", "DISK_GB"}
    assert report.facts["virt_type"] == "qemu"
    assert "--migration-uri" in report.abilities["vm"].cannot["migrate"]
    with pytest.raises(DriverError, match="no bridge named br-absent"):
        make_driver(libvirt_uri, network_type="bridge", network="br-absent").describe()
    with pytest.raises(DriverError, match="network absent is not running"):
        make_driver(libvirt_uri, network_type="network", network="absent").describe()


@pytest.mark.parametrize("uri", ["qemu+ext:///system", "qemu+ssh://localhost/system?command=true", "localhost"])
def test_a_migration_uri_names_a_host_and_nothing_more(make_driver, libvirt_uri, uri):
    with pytest.raises(DriverError, match="A migration URI looks like"):
        make_driver(libvirt_uri, migration_uri=uri)
