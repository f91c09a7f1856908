"""UEFI: which hosts get such a guest, and its variables on real daemons."""

from dataclasses import replace

import pytest

from scheduler.agent.drivers import uefi
from scheduler.agent.drivers.base import DriverError
from tests.agent.linux_guest import LINUX, linux_disk, wait_for_output
from tests.agent.parts import assignment
from tests.agent.test_libvirt import domain

# Each boot prints a non-volatile UEFI variable, and adds a letter to it.
COUNT_BOOTS = r"""#!/bin/sh
variable=/sys/firmware/efi/efivars/Boots-6d6f6f72-6167-6500-8000-000000000001
so_far=$(cat /sys/firmware/efi/efivars/BootCurrent-* > /dev/null && tail -c +5 $variable 2> /dev/null)
echo "earlier boots: [$so_far]"
printf "\007\000\000\000${so_far}x" > /tmp/value && cat /tmp/value > $variable
"""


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


def test_a_uefi_guest_is_not_sent_to_a_host_that_does_not_offer_it(driver, other, images):
    vm = assignment(image=images.offer(), resources=LINUX, uefi=True)
    driver.create(vm)
    handover = other.expect(vm)
    del handover["uefi"]
    with pytest.raises(DriverError, match="boots by UEFI, and the other host cannot"):
        driver.send(vm.id, handover)
    assert (driver.observe()[vm.id].running, other.observe()) == (False, {})
