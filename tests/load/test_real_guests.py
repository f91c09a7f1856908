"""The figures of real containers and real VMs, against what the kernel says of their processes."""

import time
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

from scheduler.agent.drivers import domain_counters
from scheduler.agent.drivers.podman import PodmanDriver, PodmanOptions
from scheduler.agent.load import counters
from scheduler.agent.load.counters import Counters
from scheduler.agent.load.meters import MachineMeter
from tests.agent import parts
from tests.agent.conftest import driver, images, libvirt_uri, make_driver, podman
from tests.agent.test_podman import launch
from tests.parts import eventually

__all__ = ["driver", "images", "libvirt_uri", "make_driver", "podman"]
# A boot sector that prints an exclamation mark and then spins.
SPINNING_DISK = (bytes.fromhex("baf803 b021 ee ebfe").ljust(510, b"\0") + b"\x55\xaa").ljust(2**20, b"\0")


def measured(driver, process):
    """A report over the time in which the process uses a second of CPU, and the least and most that it can say."""
    meter = MachineMeter([driver])

    def spent():
        return sum(process.cpu_times()[:2]), time.monotonic()

    outer_start, first, inner_start = spent(), meter.read(), spent()
    eventually(lambda: spent()[0] > inner_start[0] + 1, 120)
    inner_end, report, outer_end = spent(), meter.read(), spent()
    assert first is None
    least = (inner_end[0] - inner_start[0]) / (outer_end[1] - outer_start[1])
    most = (outer_end[0] - outer_start[0]) / (inner_end[1] - inner_start[1])
    assert 0.9 * least <= report.host.cpus <= 1.1 * report.host.total_cpus and not report.host.simulated
    assert 0 < report.host.memory_mb < report.host.total_memory_mb
    assert (report.host.cpu_pressure is not None) == Path("/proc/pressure/cpu").exists()
    return report, 0.9 * least, 1.1 * most


def test_a_busy_container_and_an_idle_one(podman, tmp_path):
    containers = PodmanDriver(uuid4(), tmp_path, PodmanOptions((podman,), "none", stop_seconds=0))
    idle = launch(containers, "sleep 600")
    busy = launch(containers, "head -c 16000000 /dev/zero > /dev/shm/held; echo full; while :; do :; done")
    try:
        eventually(lambda: b"full" in containers.console(busy))
        report, least, most = measured(containers, psutil.Process(containers.process_of(busy)))
    finally:
        containers.delete(busy)
    of_busy, of_idle = report.guests[str(busy)], report.guests[str(idle)]
    assert least <= of_busy.cpus <= most and 15 <= of_busy.memory_mb <= 20
    assert of_idle.cpus < 0.01 and of_idle.memory_mb < 4
    assert containers.counters().keys() == {idle}


def test_a_busy_vm_and_an_idle_one(driver, images):
    idle, busy = (parts.assignment(image=images.offer(disk)) for disk in (parts.BOOT_DISK, SPINNING_DISK))
    for vm in (idle, busy):
        driver.create(vm)
        driver.start(vm.id)
    eventually(lambda: b"!" in driver.console(busy.id) and b"boot number" in driver.console(idle.id), 120)
    [qemu] = [each for each in psutil.process_iter(["cmdline"]) if str(busy.id) in (each.info["cmdline"] or ())]
    report, least, most = measured(driver, qemu)
    of_busy = report.guests[str(busy.id)]
    assert least <= of_busy.cpus <= most and report.guests[str(idle.id)].cpus < of_busy.cpus / 4
    assert of_busy.memory_mb == pytest.approx(min(qemu.memory_info().rss // 2**20, 64), abs=2)
    assert (of_busy.cpu_pressure is not None) == Path("/proc/self/schedstat").exists()
    driver.stop(busy.id)
    assert driver.counters().keys() == {idle.id}


def test_a_vm_on_huge_pages_holds_all_of_its_memory():
    stats = {"cpu.time": 10**9, "balloon.maximum": 2**20, "balloon.rss": 2**15}
    backed = "<domain><memoryBacking><hugepages/></memoryBacking></domain>"
    assert [domain_counters.of(xml, stats).memory_mb for xml in ("<domain/>", backed)] == [32, 1024]


def test_huge_pages_that_no_guest_has_are_not_in_use(tmp_path, monkeypatch):
    (tmp_path / "hugepages-2048kB").mkdir()
    (tmp_path / "hugepages-2048kB/free_hugepages").write_text("100\n")
    memory = psutil.virtual_memory()._replace(total=2**30, available=2**29)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(counters, "HUGE_PAGES", tmp_path)
    assert counters.of_machine()[0].memory_mb == 512 - 200


def test_a_container_under_version_2_is_read_at_its_own_group(tmp_path, monkeypatch):
    files = {
        "proc/7/cgroup": "0::/machine.slice/libpod-abc.scope/container\n",
        "cg/machine.slice/libpod-abc.scope/cpu.stat": "usage_usec 2500000\nuser_usec 1\n",
        "cg/machine.slice/libpod-abc.scope/memory.current": f"{30 * 2**20}\n",
        "cg/machine.slice/libpod-abc.scope/memory.stat": f"anon 1\ninactive_file {10 * 2**20}\n",
        "cg/machine.slice/libpod-abc.scope/cpu.pressure": "some avg10=0.00 total=500000\nfull avg10=0.00 total=1\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(counters, "PROC", tmp_path / "proc")
    monkeypatch.setattr(counters, "CGROUPS", tmp_path / "cg")
    assert counters.of_container("abc", 7) == Counters(2.5, 20, 0.5, None)
    assert (counters.of_container("other", 7), counters.of_container("abc", 8)) == (None, None)
