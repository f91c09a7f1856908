"""Pools on real parts: two libvirt daemons that share a directory, and QEMU guests under software emulation."""

import os
import shutil
import subprocess
import threading
from uuid import uuid4

import pytest

from scheduler.agent.drivers import pool_files
from scheduler.agent.drivers.base import DriverError
from scheduler.agent.guests import Guests
from scheduler.agent.protocol import Pool, PooledDisk, Removal, Volume
from tests.agent.linux_guest import BOOT_SECONDS, LINUX, linux_disk
from tests.agent.parts import assignment
from tests.agent.test_libvirt import domain, size, wait_for_boot
from tests.agent.test_processes import domains, libvirt_options
from tests.installation import Installation
from tests.parts import eventually, missing

# It tells what its root disk holds, and then each change to its volume. It leaves a mark on both.
SCRIPT = """#!/bin/sh
echo "root [$(cat /data/note 2> /dev/null)]"
echo written > /data/note
while sleep 0.5; do
  now=none
  [ -b /dev/vdc ] && read now < /sys/block/vdc/size
  [ "$now" = "$last" ] && continue
  last=$now
  [ "$now" = none ] && echo "volume none" && continue
  had=$(head -c 4096 /dev/vdc | tr -d '\\0')
  printf written | dd of=/dev/vdc conv=fsync 2> /dev/null
  echo "volume $((now / 2097152)) GB [$had] $(cat /sys/block/vdc/serial)"
done
"""


def test_a_linux_guest_keeps_its_files_through_a_migration_and_the_loss_of_its_host(
    tmp_path, images, libvirt_uri, other_libvirt_uri
):
    import libvirt

    uris, shared = {"a": libvirt_uri, "b": other_libvirt_uri}, tmp_path / "shared"
    shared.mkdir()
    (tmp_path / "site").mkdir()
    with Installation(tmp_path / "site") as site:
        site.serve()
        api = site.api
        agents = {name: site.agent(name, *libvirt_options(uri), token=site.join_token()) for name, uri in uris.items()}
        for name in uris:
            site.wait_for(f"hosts/{name}/", state="up")
        api.aggregate("mounted", list(uris), {})
        api.post("pools/", {"name": "nfs", "capacity_gb": 4, "aggregate": "mounted", "path": str(shared)})
        site.wait_for("pools/nfs/", hosts_ready=2)
        api.post("images/", {"name": "linux", **dict(images.offer(linux_disk()))})
        wanted = {"resources": LINUX, "image": "linux", "user_data": SCRIPT, "candidate_hosts": ["a"]}
        vm = api.request("vm", root_pool="nfs", **wanted)["id"]

        def says(host, text, times=1):
            log = site.folder / host / "vms" / vm / "console.log"
            eventually(lambda: log.exists() and log.read_text(errors="replace").count(text) >= times, BOOT_SECONDS)
            return log.read_text(errors="replace")

        def disks():
            return sorted(path.name for path in shared.glob("[!.]*"))

        def move(ending, **body):
            id = api.post("requests/vm/move/", {"auto_confirm": True, **body})["id"]
            site.wait_for(f"moves/{id}/", status=ending)
            return api.get(f"moves/{id}/")

        assert "root []" in says("a", "volume none")
        first = api.post("volumes/", {"name": "data", "size_gb": 1, "request": "vm"})
        says("a", f"volume 1 GB [] {first['device'].rpartition('-')[2]}")
        api.patch("volumes/data/", {"size_gb": 2})
        says("a", "volume 2 GB [written]")
        api.patch("volumes/data/", {"request": None})
        says("a", "volume none", 2)
        site.wait_for("volumes/data/", status="AVAILABLE")
        api.delete("volumes/data/")
        site.wait_for("pools/nfs/", used_gb=1)
        second = api.post("volumes/", {"name": "data", "size_gb": 3, "request": "vm"})["id"]
        says("a", "volume 3 GB []")
        site.wait_for("volumes/data/", status="ATTACHED")
        both = [f"root-{vm}.qcow2", f"volume-{second}.raw"]
        assert disks() == both

        move("CONFIRMED", host="b")
        assert not list(site.folder.glob("*/vms/*/*.qcow2"))
        process = domains(uris["b"])[vm]

        # Cut off: the server counts the host as down, and its guest runs on.
        agents["b"].kill()
        agents["b"].wait()
        api.delete("hosts/b/agent/")
        assert "is not off" in move("FAILED", evacuate=True)["reason"]
        assert (domains(uris["a"]), domains(uris["b"]), disks()) == ({}, {vm: process}, both)

        libvirt.open(uris["b"]).lookupByUUIDString(vm).destroy()
        move("CONFIRMED", evacuate=True)
        assert "root [written]" in says("a", "volume 3 GB [written]")
        process = domains(uris["a"])[vm]

        token = api.post("join-tokens/", {"host": "b"})["token"]
        site.agent("b", *libvirt_options(uris["b"]), token=token)
        eventually(lambda: not domains(uris["b"]) and not list(site.folder.glob("b/guests/*")), 60)
        assert (domains(uris["a"]), disks()) == ({vm: process}, both)

        api.post("requests/vm/rebuild/", {"image": "linux"}, 202)
        site.wait_for("requests/vm/", status="RUNNING")
        assert "root []" in says("a", "volume 3 GB [written]")

        api.delete("requests/vm/", 202)
        site.wait_for("volumes/data/", status="AVAILABLE")
        assert (disks(), api.get("pools/nfs/")["used_gb"]) == (both[1:], 3)


def marked(folder):
    folder.mkdir(exist_ok=True)
    pool = Pool(id=uuid4(), name="nfs", path=str(folder))
    return pool.model_copy(update={"directory": pool_files.look(pool, may_mark=True).directory})


@pytest.fixture
def pool(tmp_path):
    return marked(tmp_path / "shared")


def rooted(pool, images, **changes):
    id = uuid4()
    return assignment(id=id, image=images.offer(), root_disk=PooledDisk(id=id, pool=pool, size_gb=1), **changes)


def new_volume(pool, **changes):
    return Volume(**{"id": uuid4(), "pool": pool, "size_gb": 1, "status": "ATTACHING"} | changes)


def guests_of(driver):
    guests = Guests(driver.folder, [driver], durable=False)
    guests.describe()
    return guests


def test_a_stopped_guest_moves_with_its_local_disk_and_a_volume_that_no_other_guest_can_have(
    driver, other, images, pool
):
    data = new_volume(pool)
    vm, rival = assignment(image=images.offer(), volumes=[data]), assignment(image=images.offer())
    guests_of(driver).build(vm)
    wait_for_boot(driver, vm, 1)
    other.create(rival)
    for refused in (
        lambda: other.storage.attach(rival.id, data),
        lambda: other.storage.remove(pool, Removal(id=data.id)),
    ):
        with pytest.raises(DriverError, match="still has the volume open"):
            refused()

    driver.stop(vm.id)
    driver.send(vm.id, other.expect(vm))
    other.settle(vm.id)
    driver.delete(vm.id)
    other.storage.attach(vm.id, data.model_copy(update={"size_gb": 2}))
    other.start(vm.id)
    wait_for_boot(other, vm, 2)
    assert domain(other, vm).blockInfo("vdc")[0] == 2 * 2**30

    other.stop(vm.id)
    other.storage.detach(vm.id, data)
    assert other.storage.volumes(vm.id) == set()
    other.storage.remove(pool, Removal(id=data.id))
    with pytest.raises(DriverError, match="missing from pool nfs"):
        other.storage.attach(vm.id, data.model_copy(update={"made": True}))


def test_a_uefi_guest_keeps_its_variables_in_the_pool_and_its_root_disk_grows_there(driver, other, images, pool):
    vm = rooted(pool, images, uefi=True)
    guests_of(driver).build(vm)
    driver.stop(vm.id)
    variables = pool_files.variables_file(pool, vm.id)
    with variables.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"mine")
    driver.send(vm.id, other.expect(vm))
    other.settle(vm.id)
    other.resize(vm.id, vm.resources | {"DISK_GB": 2})
    guests_of(other).remove(vm.id)

    guests_of(driver).build(vm, start=False)
    assert f">{variables}</nvram>" in domain(driver, vm).XMLDesc()
    assert (variables.read_bytes()[-4:], size(driver, vm)["DISK_GB"]) == (b"mine", 2)


def test_a_failed_build_removes_only_a_root_disk_that_it_made(driver, images, pool):
    guests, vm = guests_of(driver), rooted(pool, images)
    unstartable = vm.model_copy(update={"resources": vm.resources | {"VCPU": 5000}})
    for kept in (False, True):
        with pytest.raises(DriverError):
            guests.build(unstartable)
        assert pool_files.root_file(pool, vm.id).exists() == kept
        guests.build(vm, start=False)


def test_a_full_file_system_fails_a_rebuild_plainly_and_keeps_the_old_disk(driver, images, tmp_path):
    folder = tmp_path / "small"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "pool", folder], capture_output=True).returncode:
        missing("The right to mount a file system")
    try:
        vm = rooted(marked(folder), images)
        guests_of(driver).build(vm, start=False)
        before = {path.name: path.read_bytes() for path in folder.iterdir()}
        vm.image, vm.root_disk.replace = images.offer(b"x" * 2**22), True
        # A rebuild fetches first, while the old guest still runs.
        for step in (driver.fetch, guests_of(driver).build):
            with pytest.raises(DriverError, match="The file system of pool nfs is full"):
                step(vm)
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    finally:
        subprocess.run(["umount", folder], check=True)


def test_an_empty_mount_point_and_a_copy_are_not_the_pool_and_get_no_file(driver, images, pool, tmp_path):
    path, vm = tmp_path / "shared", rooted(pool, images, volumes=[new_volume(pool)])
    path.rename(tmp_path / "away")
    assert "no directory" in driver.storage.look(pool).problem
    path.mkdir()
    assert "is not mounted there" in driver.storage.look(pool).problem
    for _ in ("empty", "copy"):
        before = sorted(path.iterdir())
        with pytest.raises(DriverError, match="Pool nfs is not mounted"):
            guests_of(driver).build(vm)
        assert sorted(path.iterdir()) == before
        shutil.copytree(tmp_path / "away", path, dirs_exist_ok=True)

    shutil.rmtree(path)
    (tmp_path / "away").rename(path)
    guests_of(driver).build(vm, start=False)
    assert dict(driver.storage.listing(pool)) == {"volumes": {vm.volumes[0].id: 1}, "roots": {vm.id: 1}}


def test_a_mount_that_hangs_costs_one_wait_and_one_thread(pool, monkeypatch):
    answered, asked, look = threading.Event(), [], pool_files.look
    monkeypatch.setattr(pool_files, "look", lambda *given: (asked.append(1), answered.wait(), look(*given))[2])
    monkeypatch.setattr(pool_files, "ANSWER_SECONDS", 0.05)
    looks = pool_files.Looks()
    assert [looks.at(pool, False).problem for _ in range(3)] == [f"{pool.path} does not answer."] * 3
    assert eventually(lambda: asked) == [1]
    answered.set()
    eventually(lambda: looks.at(pool, False).directory == pool.directory)


def test_a_mount_whose_locks_stay_on_the_host_is_told_from_one_that_shares_them():
    table = "/dev/vda / ext4 rw 0 0\nn:/a /mnt/a nfs rw,nolock 0 0\nn:/b /mnt/a/b\\040c nfs4 rw,local_lock=none 0 0\n"
    assert [pool_files.local_locking(path, table) for path in ("/mnt/a/x", "/mnt/a/b c", "/mnt")] == [
        "nolock",
        None,
        None,
    ]
