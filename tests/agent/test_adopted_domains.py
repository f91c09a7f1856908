"""Adopting libvirt domains that were made by hand, through the server, on real daemons and QEMU guests."""

import subprocess
from pathlib import Path
from uuid import UUID, uuid4

import pytest

from scheduler.agent.drivers import uefi
from tests.agent.parts import BOOT_DISK
from tests.parts import eventually, program

DOMAIN = """<domain type='qemu'><name>{name}</name><uuid>{id}</uuid><memory unit='KiB'>65536</memory><vcpu>1</vcpu>
<os><type arch='x86_64' machine='pc'>hvm</type></os><features><acpi/></features>
<cpu><topology sockets='1' cores='1' threads='1'/></cpu><devices>
<disk type='file'><driver type='raw'/><source file='{folder}/root.img'/><target dev='hda'/></disk>
<disk type='file'><driver type='qcow2'/><source file='{folder}/data.qcow2'/><target dev='vdb' bus='virtio'/></disk>
<disk type='file' device='cdrom'><source file='{folder}/tools.iso'/><target dev='hdc'/><readonly/></disk>
{serial}<controller type='usb' model='none'/></devices></domain>"""
POOL = "<pool type='dir'><name>disks</name><target><path>{folder}</path></target></pool>"
AS_INSTALLED = """<domain type='qemu'><name>desktop</name><memory unit='MiB'>128</memory>
<os firmware='efi'><type arch='x86_64' machine='q35'>hvm</type><nvram>{folder}/vars.fd</nvram>
<firmware><feature name='secure-boot' enabled='no'/></firmware></os><features><acpi/></features><devices>
<disk type='volume'><driver type='raw'/><source pool='disks' volume='root'/><target dev='vda' bus='virtio'/></disk>
<interface type='user'><mac address='52:54:00:12:34:56'/><model type='virtio'/><rom enabled='no'/></interface>
<serial type='pty'/></devices></domain>"""
WITH_TPM = """<domain type='qemu'><name>sealed</name><memory unit='MiB'>64</memory>
<os><type arch='x86_64' machine='pc'>hvm</type></os>
<devices><tpm model='tpm-tis'><backend type='emulator' version='2.0'/></tpm></devices></domain>"""


@pytest.fixture
def by_hand(libvirt_uri, tmp_path):
    import libvirt

    connection, made = libvirt.open(libvirt_uri), []

    def make(name, transient=False, pty=False, backing=None):
        (folder := tmp_path / name).mkdir()
        (folder / "root.img").write_bytes(BOOT_DISK)
        (folder / "tools.iso").write_bytes(bytes(4096))
        beneath = ["-b", backing, "-F", "raw"] if backing else []
        subprocess.run(["qemu-img", "create", "-qf", "qcow2", *beneath, folder / "data.qcow2", "8M"], check=True)
        serial = "<serial type='pty'/>" if pty else f"<serial type='file'><source path='{folder}/out'/></serial>"
        xml = DOMAIN.format(name=name, id=uuid4(), folder=folder, serial=serial)
        made.append(connection.createXML(xml) if transient else connection.defineXML(xml))
        return made[-1], folder

    yield make
    for domain in connection.listAllDomains():
        if domain.UUIDString() in {each.UUIDString() for each in made}:
            persistent = domain.isPersistent()
            domain.isActive() and domain.destroy()
            persistent and domain.undefine()


def listed(admin, host="a"):
    return {guest["name"]: guest for guest in admin.all(f"hosts/{host}/unknown-guests/")}


def booted(driver, domain, number):
    eventually(lambda: f"boot number{number}".encode() in driver.console(UUID(domain.UUIDString())))


def power(fleet, name, action):
    fleet.admin.post(f"requests/{name}/power/", {"action": action}, 202)
    fleet.settle()


def test_a_running_domain_is_adopted_resized_moved_and_deleted(fleet, admin, driver, other, by_hand):
    domain, folder = by_hand("wiki")
    domain.setAutostart(1)
    domain.create()
    process = domain.ID()
    fleet.add("a").use(driver)
    fleet.add("b").use(other)
    fleet.settle()
    found = listed(admin)["wiki"]
    assert (found["state"], found["held"]) == ("running", {"VCPU": 1, "MEMORY_MB": 64, "DISK_GB": 1})
    assert str(folder / "data.qcow2") in found["disks"] and "autostart" in found["notes"][0]

    vm = admin.post(f"hosts/a/unknown-guests/{found['id']}/adopt/", {"project": "admin"})
    fleet.settle()
    again = domain.connect().lookupByName("wiki")
    assert (again.ID(), again.autostart(), listed(admin), fleet.read(vm, "status")) == (process, 0, {}, "RUNNING")
    booted(driver, domain, 1)

    admin.post("requests/wiki/move/", {"resources": {"VCPU": 2, "MEMORY_MB": 96}, "auto_confirm": True, "host": "a"})
    fleet.settle()
    booted(driver, domain, 2)
    assert (domain.info()[3], domain.info()[1]) == (2, 96 * 1024)

    move = admin.post("requests/wiki/move/", {"host": "b"})
    fleet.settle()
    assert admin.get(f"moves/{move['id']}/")["reason"] is None
    assert (fleet.read(vm, "status", "host"), driver.observe(), listed(admin, "b")) == (("RUNNING", "b"), {}, {})
    # It counts its boots on its own disk, so that has come along.
    power(fleet, "wiki", "reboot")
    booted(other, domain, 3)
    power(fleet, "wiki", "stop")
    admin.post(f"moves/{move['id']}/revert/", {}, 200)
    fleet.settle()
    assert fleet.read(vm, "status", "host") == ("STOPPED", "a")
    power(fleet, "wiki", "start")
    booted(driver, domain, 4)

    admin.delete("requests/wiki/", 202)
    fleet.settle()
    assert {path.name for path in folder.iterdir()} == {"root.img", "data.qcow2", "tools.iso", "out"}
    assert (admin.all("claims/"), list(driver.folder.glob("vms/*")), list(other.folder.glob("vms/*"))) == ([], [], [])
    assert domain.connect().listAllStoragePools() == []


def test_a_transient_domain_outlasts_a_stop_and_gains_a_log(fleet, admin, driver, by_hand):
    domain, folder = by_hand("passing", transient=True, pty=True)
    fleet.add("a").use(driver)
    fleet.settle()
    [vm] = admin.post("hosts/a/unknown-guests/adopt/", {"project": "admin"})["results"]
    power(fleet, "passing", "stop")
    admin.post("requests/passing/move/", {"resources": {"DISK_GB": 2}, "auto_confirm": True})
    fleet.settle()
    assert (fleet.read(vm, "status"), (folder / "root.img").stat().st_size) == ("STOPPED", 2**30 + len(BOOT_DISK))
    power(fleet, "passing", "start")
    booted(driver, domain, "")
    admin.delete("requests/passing/?delete_disks=true", 202)
    fleet.settle()
    assert [path.name for path in folder.iterdir()] == ["tools.iso"]


def test_a_removal_with_disks_spares_one_that_lies_beneath_another_domains(fleet, admin, driver, by_hand):
    _, folder = by_hand("template")
    by_hand("clone", backing=folder / "root.img")
    (lost := folder.parent / "lost.img").write_bytes(BOOT_DISK)
    by_hand("broken", backing=lost)
    lost.unlink()
    fleet.add("a").use(driver)
    fleet.settle()
    admin.delete(f"hosts/a/unknown-guests/{listed(admin)['template']['id']}/?delete_disks=true", 202)
    fleet.settle()
    assert set(listed(admin)) == {"clone", "broken"}
    assert {path.name for path in folder.iterdir()} == {"root.img", "tools.iso"}


def test_of_two_agents_on_one_daemon_only_one_gets_a_domain(fleet, admin, driver, make_driver, libvirt_uri, by_hand):
    domain, _ = by_hand("shared")
    original = domain.XMLDesc()
    fleet.add("a").use(driver)
    fleet.add("b").use(make_driver(libvirt_uri))
    fleet.settle()
    vm = admin.post(f"hosts/a/unknown-guests/{domain.UUIDString()}/adopt/", {})
    assert admin.post(f"hosts/b/unknown-guests/{vm['id']}/adopt/", {}, 409)["code"] == "guest_not_adoptable"
    fleet.settle()
    assert (listed(admin, "b"), fleet.used("a"), fleet.used("b")) == ({}, 1, 0)

    domain.connect().defineXML(original)
    fleet.settle()
    assert (fleet.read(vm, "status"), [str(id) for id in driver.observe()]) == ("STOPPED", [vm["id"]])


def test_a_uefi_domain_on_a_pool_volume_moves_with_its_interface_and_variables(fleet, admin, driver, other, tmp_path):
    import libvirt

    connection = libvirt.open(driver.options.uri)
    (folder := tmp_path / "pool").mkdir()
    pool = connection.storagePoolCreateXML(POOL.format(folder=folder))
    pool.createXML("<volume><name>root</name><capacity unit='MiB'>1</capacity></volume>")
    domain = connection.defineXML(AS_INSTALLED.format(folder=tmp_path))
    domain.createWithFlags(libvirt.VIR_DOMAIN_START_PAUSED)
    domain.destroy()
    with (tmp_path / "vars.fd").open("r+b") as variables:
        variables.seek(4096)
        variables.write(b"its own")
    fleet.add("a").use(driver)
    fleet.add("b").use(other)
    fleet.settle()
    [vm] = admin.post("hosts/a/unknown-guests/adopt/", {"project": "admin"})["results"]
    assert (vm["status"], vm["resources"]["DISK_GB"]) == ("STOPPED", 1)
    move = admin.post("requests/desktop/move/", {"auto_confirm": True})
    fleet.settle()
    assert (admin.get(f"moves/{move['id']}/")["reason"], fleet.read(vm, "host")) == (None, "b")
    xml = libvirt.open(other.options.uri).lookupByName("desktop").XMLDesc()
    assert "52:54:00:12:34:56" in xml
    assert uefi.variables_file(xml).read_bytes() == (tmp_path / "vars.fd").read_bytes()
    power(fleet, "desktop", "start")
    assert fleet.read(vm, "status") == "RUNNING"
    admin.delete("requests/desktop/", 202)
    fleet.settle()
    assert (pool.listVolumes(), (folder / "root").exists(), (tmp_path / "vars.fd").exists()) == (["root"], True, True)
    pool.destroy()


def test_deleting_a_domain_keeps_the_state_of_its_tpm(fleet, admin, driver, tmp_path):
    """It may hold the only key to the disks that stay."""
    import libvirt

    program("swtpm")
    domain = libvirt.open(driver.options.uri).defineXML(WITH_TPM)
    home = Path(driver.options.uri.partition("socket=")[2]).parent
    (state := home / "qemu/swtpm" / domain.UUIDString() / "tpm2").mkdir(parents=True)
    (state / "tpm2-00.permall").write_text("keys")
    fleet.add("a").use(driver)
    fleet.settle()
    admin.delete(f"hosts/a/unknown-guests/{domain.UUIDString()}/", 202)
    fleet.settle()
    assert (listed(admin), (state / "tpm2-00.permall").exists()) == ({}, True)
