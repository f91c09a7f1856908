"""What an agent finds in a sysfs tree, and which cores and devices it gives to which guest."""

from uuid import uuid4

import pytest

from scheduler.agent import cli
from scheduler.agent.drivers.base import DriverError
from scheduler.agent.hardware import devices, offer
from scheduler.agent.hardware.allotments import HostHardware
from scheduler.agent.hardware.messages import Cell, Hardware
from scheduler.agent.hardware.seating import Seating
from scheduler.agent.protocol import Leg
from tests.agent.stepped import report
from tests.hardware.sysfs import BRIDGE, NIC, SOUND, Sysfs

A100, CARD = "10de:20b5", "0000:3b:00.0"


@pytest.fixture
def sysfs(tmp_path):
    tree = Sysfs(tmp_path / "sys")
    tree.node(0, [[0, 8], [1, 9], [2, 10], [3, 11]], pages=512).node(1, [[4, 12], [5, 13], [6, 14], [7, 15]])
    tree.pci(CARD, A100, 7, node=1), tree.pci("0000:3b:00.1", "10de:1aef", 7, SOUND)
    tree.pci("0000:3a:00.0", "8086:2030", 7, BRIDGE)
    return tree


def described(host, kind="vm"):
    host.add_to(found := report(16), kind)
    return found, {part.key: part for part in found.parts}


def pinned(count, node="numa0", **more):
    cpus = list(range(count))
    return Hardware(cpus=count, pinned=cpus, cells=[Cell(node=node, cpus=cpus, memory_mb=64)], **more)


def cores(fitting):
    return [int(cpu) for cpu in fitting.seating.pins.values()]


def test_nodes_are_always_found_and_the_rest_only_if_the_file_offers_it(sysfs, tmp_path, fleet, admin):
    plain, parts = described(sysfs.host(tmp_path))
    assert (list(parts), plain.inventory, plain.traits) == (
        ["numa0", "numa1"],
        report(16).inventory,
        ["HW_CPU_HYPERTHREADING"],
    )

    file = tmp_path / "hardware.yaml"
    text = "dedicated_cpus: 2-3, 10-12\r\nhuge_pages: yes\r\n"
    file.write_text(text + "devices:\r\n- {pci: 3B:00.0, class: PGPU, traits: CUSTOM_A100}", "utf-8-sig")
    found, parts = described(HostHardware(tmp_path, offer.read(file), sysfs.root))
    assert {key: (part.node, part.inventory) for key, part in parts.items()} == {
        "numa0": (None, {"NUMA_THREAD": 4, "PCPU": 4, "NUMA_MEMORY_MB": 3072}),
        "numa0-pages-2MB": ("numa0", {"MEMORY_MB": 1024}),
        "numa1": (None, {"NUMA_THREAD": 7, "PCPU": 1, "NUMA_MEMORY_MB": 4096}),
        CARD: ("numa1", {"PGPU": 1}),
    }
    assert parts[CARD].traits == ["CUSTOM_A100", "CUSTOM_PCI_10DE_20B5"]
    assert {name: supply.total for name, supply in found.inventory.items()} == {"VCPU": 11, "MEMORY_MB": 15360}
    fleet.add("a", parts=found.parts)
    assert admin.get("hosts/a/")["capacity"] == {"VCPU": 4, "PCPU": 5, "PGPU": 1, "MEMORY_MB": 16384 + 1024}


def test_a_device_is_offered_only_if_passing_it_through_takes_nothing_else_from_the_host(sysfs, tmp_path, caplog):
    sysfs.pci("0000:01:00.0", A100, None)
    sysfs.pci("0000:02:00.0", A100, 2), sysfs.pci("0000:03:00.0", "8086:1572", 2, NIC)
    sysfs.pci("0000:04:00.0", A100, 4), sysfs.pci("0000:05:00.0", A100, 4)
    (sysfs.pci("0000:06:00.0", "15b3:101d", 6, NIC, sriov_totalvfs=8, virtfn0=""),)
    sysfs.pci("0000:06:00.2", "15b3:101e", 8, NIC, physfn="")
    sysfs.pci("0000:07:00.0", "14e4:165f", 9, NIC), sysfs.pci("0000:07:00.1", "14e4:165f", 9, NIC)
    wanted = (A100, "06:00.*", "0000:07:00.1", "1002:740f")
    host = sysfs.host(tmp_path, devices=[{"pci": each} for each in wanted])
    _, parts = described(host)
    assert list(parts)[2:] == ["0000:04:00.0", CARD, "0000:06:00.2"]
    assert parts["0000:06:00.2"].inventory == {"CUSTOM_PCI_15B3_101E": 1}
    assert "CUSTOM_PCI_TYPE_VF" in parts["0000:06:00.2"].traits
    assert list(described(host, "container")[1]) == ["numa0", "numa1"]
    why = ("IOMMU turned on", "holds 0000:03:00.0", "goes with 0000:04:00.0", "virtual functions", "holds 0000:07:00.0")
    assert [caplog.text.count(text) for text in (*why, "has no 1002:740f")] == [1] * 6
    assert host.allot(uuid4(), Hardware(cpus=1, devices={CARD: 1})).handles == {"pci": [CARD, "0000:3b:00.1"]}


def test_one_piece_of_hardware_is_offered_in_one_way(sysfs, tmp_path, monkeypatch):
    sysfs.mdev_type(CARD, "nvidia-63", 4)
    sysfs.link("dev/char/1:5/device", f"devices/pci0000:00/{CARD}")
    (tmp_path / "gpu.yaml").write_text(
        "kind: example.org/gpu\ndevices:\n- {name: 0, containerEdits: {deviceNodes: [{path: /dev/zero}]}}\n"
        "- {name: all, containerEdits: {deviceNodes: [{path: /dev/a, hostPath: /dev/zero}, {path: /dev/full}]}}"
    )
    (tmp_path / "broken.json").write_text("[")
    monkeypatch.setattr(devices, "CDI_FOLDERS", [tmp_path])
    ways = [{"cdi": "example.org/gpu=0"}, {"cdi": "example.org/gpu=all"}, {"path": "/dev/zer?"}, {"pci": A100}]
    ways = [way | {"class": "PGPU"} for way in (*ways, {"mdev": "nvidia-63"})]
    keys = ["example.org/gpu=0", "example.org/gpu=all", "/dev/zero", CARD, f"{CARD}/nvidia-63"]
    for first, key in enumerate(keys):
        host = sysfs.host(tmp_path, devices=ways[first:] + ways[:first])
        offered = [*described(host)[0].parts[2:], *described(host, "container")[0].parts[2:]]
        assert [(part.key, part.node) for part in offered] == [(key, "numa1")]


def test_a_mediated_device_is_made_for_its_guest_and_removed_with_it(sysfs, tmp_path):
    folder, key, guest = sysfs.mdev_type(CARD, "nvidia-63", 3, [uuid4()]), f"{CARD}/nvidia-63", uuid4()
    host = sysfs.host(tmp_path, devices=[{"mdev": "nvidia-63"}])
    before = described(host)[1][key]
    assert (before.inventory, before.taken, before.traits) == ({"VGPU": 4}, {"VGPU": 1}, ["CUSTOM_MDEV_NVIDIA_63"])
    [made] = host.allot(guest, Hardware(cpus=1, devices={key: 1})).handles["mdev"]
    assert (folder / "create").read_text() == made

    # As after a restart of the host, the kernel does not have it.
    (folder / "create").write_text("")
    sysfs.host(tmp_path, devices=[{"mdev": "nvidia-63"}]).renew(guest)
    assert (folder / "create").read_text() == made
    sysfs.mdev_type(CARD, "nvidia-63", 2, [made]), sysfs.write(f"bus/mdev/devices/{made}")
    assert described(host)[1][key] == before
    host.release(guest)
    assert (sysfs.root / f"bus/mdev/devices/{made}/remove").read_text() == "1"


def test_no_core_or_device_is_given_twice_across_a_restart_and_a_failed_change(sysfs, tmp_path):
    def restarted():
        return sysfs.host(tmp_path, dedicated_cpus="1-3,9-11", devices=[{"pci": A100}])

    first, second, third, gpu = uuid4(), uuid4(), uuid4(), {"devices": {CARD: 1}}
    assert cores(restarted().allot(first, pinned(1, **gpu))) == [1]
    assert cores(restarted().allot(second, pinned(2))) == [2, 10]
    for wanted, refusal in (
        (pinned(4), "4 dedicated CPUs on numa0, and 3 are free"),
        (pinned(1, **gpu), "Another guest"),
    ):
        with pytest.raises(DriverError, match=refusal):
            restarted().allot(third, wanted)

    host = restarted()
    with pytest.raises(DriverError, match="Another guest"), host.changing(first, pinned(3)) as grown:
        assert cores(grown) == [1, 9, 3]
        host.allot(third, Hardware(cpus=1, **gpu))
    assert restarted().renew(first).handles
    isolated = restarted().allot(third, pinned(1, emulator="isolate"))
    assert (cores(isolated), isolated.seating.emulator, isolated.seating.shared) == ([3], "11", "0,4-8,12-15")
    host = restarted()
    with host.changing(first, None):
        pass
    assert cores(host.allot(uuid4(), pinned(2, **gpu))) == [1, 9]


def test_a_guest_keeps_its_cores_when_the_file_changes_and_starts_only_with_all_that_it_claimed(sysfs, tmp_path):
    guest = uuid4()
    sysfs.host(tmp_path, dedicated_cpus="1-2", devices=[{"pci": A100}]).allot(guest, pinned(2, devices={CARD: 1}))
    assert sysfs.host(tmp_path).plain().seating.shared == "0,3-15"
    for offered, refusal in (("2", "and 1 are free"), ("2-3", "no longer offers the device")):
        with pytest.raises(DriverError, match=refusal):
            sysfs.host(tmp_path, dedicated_cpus=offered).renew(guest)
    assert cores(sysfs.host(tmp_path, dedicated_cpus="2-3", devices=[{"pci": A100}]).renew(guest)) == [2, 3]
    with pytest.raises(DriverError, match="Leave at least one"):
        described(sysfs.host(tmp_path, dedicated_cpus="0-15"))


def test_the_pins_of_a_large_guest_fit_in_a_handover():
    seating = Seating(pins={str(cpu): str(cpu + 500) for cpu in range(384)}, emulator="0", nodes=[0, 1])
    leg = Leg(move=uuid4(), number=1, role="send", handover=seating.handover())
    assert Seating.from_handover(leg.handover) == seating


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("dedicated_cpu: 1", "dedicated_cpu: There is no such key."),
        ("dedicated_cpus: 4-2", "dedicated_cpus: '4-2' is not a CPU"),
        ("dedicated_cpus: 1\ndedicated_cpus: 2", "dedicated_cpus is given twice."),
        ("devices:\n- pci: 03:00.0\n- pci: nvidia", "devices: entry 2: pci: Must be like 10de:20b5"),
        ("devices: [{path: /dev/dri/card0}]", "Give its class"),
        ("devices: [{cdi: nvidia.com/gpu=*, class: PGPU}]", "must name one device"),
        ("devices: [{mdev: a, path: /a}]", "exactly one of"),
        ("devices: [{mdev: a, class: GPU}]", "GPU is no class of devices"),
        ("devices: [{mdev: a, traits: [FAST]}]", "FAST is no trait"),
        ("- pci: 10de:20b5", "Must be keys with values."),
        ("devices: [", "line 1"),
    ],
)
def test_a_bad_hardware_file_is_refused_with_its_cause(tmp_path, capsys, text, complaint):
    (file := tmp_path / "hardware.yaml").write_text(text)
    with pytest.raises(SystemExit):
        cli.parse(["--url=http://127.0.0.1", "--driver=libvirt", f"--hardware={file}"])
    assert complaint in capsys.readouterr().err
