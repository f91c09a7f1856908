"""Cores, NUMA nodes and devices with real VMs and containers. No test has VFIO, or real huge pages."""

import json
import os
import subprocess
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

from scheduler.agent.drivers.base import DriverError
from scheduler.agent.drivers.podman import PodmanDriver, PodmanOptions
from scheduler.agent.hardware.devices import CDI_FOLDERS
from scheduler.agent.hardware.messages import Cell, Hardware
from scheduler.agent.host import Intervals
from scheduler.agent.protocol import Container, Leg
from scheduler.agent.runner import HostPlan
from scheduler.agent.simulation import BackgroundAgents
from tests.agent.linux_guest import LINUX, PROMPT, linux_disk
from tests.agent.parts import BUSYBOX, SMALL, assignment
from tests.agent.test_libvirt import domain
from tests.agent.viewer import Viewer
from tests.hardware.calls import DEDICATED, TWO_NODES, addresses
from tests.hardware.sysfs import SOUND, Sysfs
from tests.installation import Installation
from tests.parts import eventually, missing
from tests.reviews.calls import adopt

CARD = "0000:3b:00.0"
PINNED = Hardware(cpus=1, pinned=[0], cells=[Cell(node="numa0", cpus=[0], memory_mb=64)])
ONE_CORE = {"PCPU": 1, "MEMORY_MB": 64, "DISK_GB": 1}


@pytest.fixture
def cpus():
    """Two of the machine's own."""
    return sorted(os.sched_getaffinity(0))[:2] if len(os.sched_getaffinity(0)) > 1 else missing("A second CPU")


@pytest.fixture
def sysfs(tmp_path, cpus):
    tree = Sysfs(tmp_path / "sys").node(0, [[cpu] for cpu in cpus], pages=64)
    tree.pci(CARD, "10de:20b5", 7), tree.pci("0000:3b:00.1", "10de:1aef", 7, SOUND)
    return tree


@pytest.fixture
def offering(sysfs):
    """Gives a libvirt driver another hardware file, as a restart of its agent would."""

    def restart(driver, **offer):
        give(driver, sysfs.host(driver.folder, **offer))
        return {part.key: part for part in driver.describe().parts}

    return restart


def give(driver, hardware):
    hardware.uses, driver.hardware = driver.hardware.uses, hardware


def threads(guest):
    """The CPUs that the kernel lets each virtual CPU of a guest run on, and then QEMU's main thread."""
    [qemu] = [each for each in psutil.process_iter(["cmdline"]) if str(guest) in (each.info["cmdline"] or ())]
    named = {task.joinpath("comm").read_text(): int(task.name) for task in Path(f"/proc/{qemu.pid}/task").iterdir()}
    ids = [id for name, id in sorted(named.items()) if "CPU" in name]
    return [sorted(os.sched_getaffinity(id)) for id in (*ids, qemu.pid)]


def test_a_linux_guest_sees_the_cpus_and_nodes_that_it_claimed(tmp_path, cpus, images, make_driver, libvirt_uri):
    # The machine may have one node, so the tree's second is called 00, and the kernel's node 0 backs both.
    shared, dedicated = cpus
    sysfs = Sysfs(tmp_path / "sys").node(0, [[shared]]).node("00", [[dedicated]])
    driver = make_driver(libvirt_uri, cpu_model="Nehalem")  # The emulator's default model cannot show threads.
    give(driver, sysfs.host(driver.folder, dedicated_cpus=dedicated))
    plan = HostPlan("a", tmp_path / "agent", lambda owner, folder: [driver])
    specs = TWO_NODES | {"hw:cpu_policy": "mixed", "hw:cpu_dedicated_mask": "1", "hw:emulator_threads_policy": "share"}
    (tmp_path / "site").mkdir()

    def seen(viewer):
        viewer.socket.send("\n")
        viewer.expect(PROMPT)
        files = (
            "cpu/cpu?/topology/physical_package_id",
            "cpu/cpu?/topology/thread_siblings_list",
            "node/node?/cpulist",
        )
        return [viewer.ask("nproc"), *(viewer.ask(f"cat /sys/devices/system/{each}").split() for each in files)]

    with Installation(tmp_path / "site") as site:
        site.serve()
        with BackgroundAgents(f"http://127.0.0.1:{site.port}", site.join_token(), [plan], Intervals()):
            site.api.post("images/", {"name": "linux", **dict(images.offer(linux_disk()))})
            for name, each in (("mixed", specs), ("threads", {"hw:cpu_threads": "2"})):
                site.api.post("flavors/", {"name": name, "resources": LINUX | {"VCPU": 2}, "extra_specs": each})
            vm = site.api.request("vm", flavor="mixed", image="linux")["id"]
            site.wait_for(f"requests/{vm}/", status="RUNNING")
            assert threads(vm) == [[shared], [dedicated], [shared]]
            with Viewer(site, vm) as viewer:
                assert seen(viewer.ready()) == ["2", ["0", "1"], ["0", "1"], ["0", "1"]]

            site.api.aggregate("all", ["a"], {"cpu_allocation_ratio": "4"})
            move = site.api.post("requests/vm/move/", {"flavor": "threads"})
            site.wait_for(f"moves/{move['id']}/", status="AWAITING_CONFIRM")
            assert threads(vm) == [[shared]] * 3
            with Viewer(site, vm) as viewer:
                assert seen(viewer.ready()) == ["2", ["0", "0"], ["0-1", "0-1"], ["0-1"]]


def test_guests_take_each_hosts_own_cores_as_they_are_resized_and_moved(driver, other, offering, cpus, images):
    low, high = cpus
    plain, vm = (assignment(image=images.offer()) for _ in range(2))
    for each in (plain, vm):
        driver.create(each), driver.start(each.id)
    offering(driver, dedicated_cpus=high), offering(other, dedicated_cpus=low)
    assert threads(plain.id) == [[low]] * 2
    driver.refit(vm.id, ONE_CORE, PINNED)
    assert threads(vm.id) == [[high]] * 2
    with pytest.raises(DriverError, match="0 are free"):
        driver.refit(plain.id, ONE_CORE, PINNED)

    def move(guest, source, destination, cold=False, **there):
        arriving = guest.model_copy(update=there | {"leg": Leg(move=uuid4(), number=1, role="receive", cold=cold)})
        source.send(guest.id, destination.expect(arriving))
        assert source.hardware.allotments.get(guest.id) is None
        destination.settle(guest.id)
        started = domain(destination, guest).ID()
        destination.refit(guest.id, arriving.resources, arriving.hardware)
        assert domain(destination, guest).ID() == started
        source.delete(guest.id)
        destination.start(guest.id)
        return threads(guest.id)

    assert move(vm, driver, other, resources=ONE_CORE, hardware=PINNED) == [[low]] * 2
    assert move(plain, driver, other) == [[high]] * 2
    other.reboot(vm.id), other.reboot(plain.id)
    assert (threads(vm.id), threads(plain.id)) == ([[low]] * 2, [[high]] * 2)
    other.stop(vm.id)
    assert move(vm, other, driver, cold=True) == [[low]] * 2
    assert (driver.hardware.allotments.all(), other.hardware.allotments.all()) == ({}, {})


def test_libvirt_accepts_a_guest_with_devices_and_huge_pages_and_it_never_runs_without_them(
    driver, other, offering, sysfs, images
):
    import libvirt

    sysfs.pci("0000:5e:00.0", "10de:1eb8", 9), sysfs.mdev_type("0000:5e:00.0", "nvidia-63", 2)
    for each in (driver, other):
        offering(each, huge_pages=True, devices=[{"pci": CARD}, {"mdev": "nvidia-63"}])
    cell, given = Cell(node="numa0", cpus=[0], memory_mb=64, page_kib=2048), {CARD: 1, "0000:5e:00.0/nvidia-63": 1}
    vm = assignment(image=images.offer(), hardware=Hardware(cpus=1, topology=(1, 1, 1), cells=[cell], devices=given))
    driver.create(vm)
    with pytest.raises(DriverError, match="Another guest"):
        driver.create(assignment(image=vm.image, hardware=vm.hardware))
    with pytest.raises(DriverError, match=r"(?i)pci|vfio|mediated"):
        driver.start(vm.id)

    # It travels without them, and has the other host's before it could start there.
    driver.send(vm.id, other.expect(vm))
    other.settle(vm.id)
    other.refit(vm.id, vm.resources, vm.hardware)
    arrived = domain(other, vm)
    xml = arrived.connect().defineXMLFlags(arrived.XMLDesc(), libvirt.VIR_DOMAIN_DEFINE_VALIDATE).XMLDesc()
    for function in (0, 1):
        assert f"<address domain='0x0000' bus='0x3b' slot='0x00' function='0x{function}'/>" in xml
    assert (xml.count("type='pci' managed='yes'"), xml.count("type='mdev'"), "<page size='2048'" in xml) == (2, 1, True)
    assert not arrived.isActive()


def test_a_refit_that_fails_leaves_the_guest_running_as_it_was(driver, offering, cpus, images):
    offering(driver, dedicated_cpus=cpus[1], devices=[{"pci": CARD}])
    vm = assignment(image=images.offer(), resources=ONE_CORE, hardware=PINNED)
    driver.create(vm), driver.start(vm.id)
    with pytest.raises(DriverError, match="could not be given its new hardware"):
        driver.refit(vm.id, SMALL | {"VCPU": 2}, Hardware(cpus=2, devices={CARD: 1}))
    assert (threads(vm.id), driver.hardware.allotments.get(vm.id).held) == ([[cpus[1]]] * 2, {cpus[1]})
    assert "hostdev" not in domain(driver, vm).XMLDesc()


def test_what_a_foreign_domain_has_is_reserved_and_given_to_no_guest(driver, offering, libvirt_uri, cpus, images):
    import libvirt

    foreign = libvirt.open(libvirt_uri).defineXML(
        "<domain type='qemu'><name>by-hand</name><memory unit='MiB'>64</memory><os><type arch='x86_64'>hvm</type></os>"
        f"<cputune><vcpupin vcpu='0' cpuset='{cpus[1]}'/></cputune><devices><hostdev mode='subsystem' type='pci'>"
        "<source><address bus='0x3b' slot='0' function='1'/></source></hostdev></devices></domain>"
    )
    try:
        parts = offering(driver, dedicated_cpus=cpus[1], devices=[{"pci": CARD, "class": "PGPU"}])
        assert (parts["numa0"].taken, parts[CARD].taken) == ({"PCPU": 1}, {"PGPU": 1})
        for hardware in (PINNED, Hardware(cpus=1, devices={CARD: 1})):
            with pytest.raises(DriverError, match=r"0 are free|Another guest"):
                driver.create(assignment(image=images.offer(), hardware=hardware))
    finally:
        foreign.undefine()


def test_an_adopted_domain_is_kept_off_the_dedicated_cores_until_it_claims_one(
    fleet, admin, driver, offering, libvirt_uri, cpus
):
    import libvirt

    foreign = libvirt.open(libvirt_uri).createXML(
        "<domain type='qemu'><name>wiki</name><memory unit='MiB'>64</memory><os><type arch='x86_64'>hvm</type></os>"
        "</domain>"
    )
    offering(driver, dedicated_cpus=cpus[1])
    fleet.add("a").use(driver)
    fleet.settle()
    guest, process = {"id": foreign.UUIDString()}, foreign.ID()
    assert cpus[1] in threads(guest["id"])[0]
    adopt(admin, "a", guest, project="admin")
    fleet.settle()
    assert (threads(guest["id"]), foreign.ID()) == ([cpus[:1]] * 2, process)
    admin.post("flavors/", {"name": "pinned", "resources": {"PCPU": 1, "MEMORY_MB": 64}})
    move = admin.post("requests/wiki/move/", {"flavor": "pinned", "resources": {"VCPU": 0}})
    fleet.settle()
    assert threads(guest["id"]) == [cpus[1:]] * 2
    admin.post(f"moves/{move['id']}/revert/", {}, 200)
    fleet.settle()
    assert (threads(guest["id"]), driver.hardware.allotments.all()) == ([cpus[:1]] * 2, {})


@pytest.fixture
def cdi_name(podman, tmp_path):
    """Podman reads CDI specs only from the system's folders."""
    kind, spec = f"moorage.test/d{uuid4().hex}", CDI_FOLDERS[1] / f"moorage-test-{uuid4()}.json"
    os.mknod(tmp_path / "card", 0o20666, os.makedev(1, 7))
    node = {"path": "/dev/accelerator", "hostPath": str(tmp_path / "card")}
    listed = [{"name": "first", "containerEdits": {"deviceNodes": [node]}}]
    spec.parent.mkdir(exist_ok=True)
    spec.write_text(json.dumps({"cdiVersion": "0.5.0", "kind": kind, "devices": listed}))
    yield f"{kind}=first"
    spec.unlink()


def test_a_container_reads_its_own_device_and_runs_on_its_own_core(
    fleet, admin, podman, sysfs, cpus, tmp_path, cdi_name
):
    os.mknod(tmp_path / "dongle", 0o20666, os.makedev(1, 5))
    offered = [{"path": str(tmp_path / "dongle"), "class": "CUSTOM_DONGLE"}, {"cdi": cdi_name, "class": "PGPU"}]
    owner, options, agent = uuid4(), PodmanOptions((podman,), "none", stop_seconds=0), fleet.add("a")
    script = (
        f"for d in {tmp_path}/dongle /dev/accelerator; do head -c 3 $d 2> /dev/null | busybox wc -c; done; sleep 600"
    )
    container = Container(image=BUSYBOX, command=["/bin/sh", "-c", script])

    def run(name, specs=None, **amounts):
        size = {"VCPU": 1, "MEMORY_MB": 32} | amounts
        return fleet.run(name, resources=size, extra_specs=specs or {}, kind="container", **container.model_dump())

    def seen(guest):
        eventually(lambda: len(driver.console(guest).split()) > 1)
        pid = subprocess.check_output([podman, "inspect", "--format={{.State.Pid}}", f"moorage-{guest}"])
        return driver.console(guest).decode().split()[:2], sorted(os.sched_getaffinity(int(pid)))

    driver = PodmanDriver(owner, tmp_path, options, sysfs.host(tmp_path))
    agent.use(driver)
    admin.patch("hosts/a/", {"inventory": {"VCPU": {"total": 2, "allocation_ratio": 4}, "MEMORY_MB": 1024}})
    early = run("early")
    driver = PodmanDriver(owner, tmp_path, options, sysfs.host(tmp_path, dedicated_cpus=cpus[1], devices=offered))
    agent.use(driver)
    by_path, by_cdi = run("path", DEDICATED, CUSTOM_DONGLE=1), run("cdi", PGPU=1)
    assert (addresses(by_path), addresses(by_cdi)) == ([str(tmp_path / "dongle")], [cdi_name])
    found = [seen(each["id"]) for each in (early, by_path, by_cdi)]
    assert found == [(["0", "0"], cpus[:1]), (["3", "0"], cpus[1:]), (["0", "3"], cpus[:1])]
    limits = subprocess.run(
        [
            podman,
            "exec",
            f"moorage-{early['id']}",
            "cat",
            "/sys/fs/cgroup/memory.max",
            "/sys/fs/cgroup/memory/memory.limit_in_bytes",
        ],
        capture_output=True,
        check=False,
    )
    assert limits.stdout.split() == [b"33554432"]

    admin.post("requests/early/power/", {"action": "reboot"}, 202)
    assert run("next", DEDICATED, CUSTOM_DONGLE=1)["status"] == "WAITING"
    admin.delete("requests/path/", 202)
    fleet.settle()
    assert (seen(admin.get("requests/next/")["id"]), seen(early["id"])[1]) == ((["3", "0"], cpus[1:]), cpus[:1])
