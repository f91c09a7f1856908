"""A made-up sysfs tree, laid out as the kernel lays out its own."""

from scheduler.agent.hardware.allotments import HostHardware
from scheduler.agent.hardware.offer import Offer
from scheduler.engine.hardware.cpu_lists import spell

GPU, SOUND, NIC, BRIDGE = "0x030200", "0x040300", "0x020000", "0x060400"


class Sysfs:
    def __init__(self, root):
        self.root, self.online = root, set()

    def write(self, folder, **files):
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (self.root / folder / name).write_text(f"{value}\n")

    def link(self, path, target):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).symlink_to(self.root / target)

    def node(self, number, cores, memory_mb=4096, pages=0):
        """Each core is a list of CPUs. The pages are of 2 MB."""
        cpus, folder = {cpu for core in cores for cpu in core}, f"devices/system/node/node{number}"
        self.online |= cpus
        self.write(folder, cpulist=spell(cpus), meminfo=f"\nNode {number} MemTotal:    {memory_mb * 1024} kB")
        self.write(f"{folder}/hugepages/hugepages-2048kB", nr_hugepages=pages)
        self.write(f"{folder}/hugepages/hugepages-1048576kB", nr_hugepages=0)
        self.write("devices/system/cpu", online=spell(self.online))
        for core in cores:
            for cpu in core:
                self.write(f"devices/system/cpu/cpu{cpu}/topology", thread_siblings_list=spell(core))
        return self

    def pci(self, address, ids, group, kind=GPU, node=-1, **more):
        folder, (vendor, product) = f"devices/pci0000:00/{address}", ids.split(":")
        self.write(folder, vendor=f"0x{vendor}", device=f"0x{product}", numa_node=node, **{"class": kind}, **more)
        self.link(f"bus/pci/devices/{address}", folder)
        if group is not None:
            self.link(f"kernel/iommu_groups/{group}/devices/{address}", folder)
            self.link(f"{folder}/iommu_group", f"kernel/iommu_groups/{group}")

    def mdev_type(self, address, name, available, existing=()):
        folder = f"devices/pci0000:00/{address}/mdev_supported_types/{name}"
        self.write(folder, available_instances=available, create="")
        for id in existing:
            self.write(f"{folder}/devices/{id}")
        if not (self.root / f"class/mdev_bus/{address}").exists():
            self.link(f"class/mdev_bus/{address}", f"devices/pci0000:00/{address}")
        return self.root / folder

    def host(self, folder, **offer):
        return HostHardware(folder, Offer.model_validate(offer), self.root)
