"""The libvirt driver with a guest that has an operating system."""

import subprocess
from dataclasses import replace

from tests.agent.linux_guest import LINUX, linux_disk, wait_for_output
from tests.agent.parts import assignment
from tests.agent.test_libvirt import domain

SCRIPT = """#!/bin/sh
echo "name $(hostname)"
[ -e /data/note ] && cat /data/note && exit
echo "kept on disk" > /data/note
echo "waiting for a disk"
until [ -b /dev/vdc ]; do sleep 0.1; done
echo "sectors $(cat /sys/block/vdc/size)"
"""


def test_linux_reads_its_seed_takes_a_new_disk_shuts_down_when_asked_and_keeps_its_files(driver, images, tmp_path):
    import libvirt

    driver.options = replace(driver.options, stop_seconds=120)
    vm = assignment(image=images.offer(linux_disk()), resources=LINUX, user_data=SCRIPT)
    driver.create(vm)
    driver.start(vm.id)
    assert "name web-1\n" in wait_for_output(driver, vm.id, b"waiting for a disk")

    subprocess.run(["qemu-img", "create", "-q", tmp_path / "extra", "1M"], check=True)
    domain(driver, vm).attachDevice(
        f"<disk type='file'><source file='{tmp_path}/extra'/><target dev='vdc' bus='virtio'/></disk>"
    )
    assert "sectors 2048\n" in wait_for_output(driver, vm.id)

    driver.stop(vm.id)
    assert domain(driver, vm).state() == [libvirt.VIR_DOMAIN_SHUTOFF, libvirt.VIR_DOMAIN_SHUTOFF_SHUTDOWN]
    driver.start(vm.id)
    assert "kept on disk\n" in wait_for_output(driver, vm.id, times=2)
