"""Finds the devices that the hardware file offers, in sysfs, /dev and the CDI specs."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

import yaml

from scheduler.agent.hardware.offer import OfferedDevices
from scheduler.engine.hardware import parts

CDI_FOLDERS = (Path("/etc/cdi"), Path("/var/run/cdi"))
_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_KEY = re.compile("[!-~]{1,120}")
_BRIDGE, _STORAGE_OR_NETWORK = "0x06", ("0x01", "0x02")


@dataclass(frozen=True)
class Device:
    key: str
    type: Literal["pci", "mdev", "cdi", "path"]
    resource_class: str
    traits: tuple[str, ...]
    node: int
    """-1 if it is on none."""
    handles: tuple[str, ...]
    """What a driver passes on: the addresses of its IOMMU group, its type's folder, its CDI name or its real path."""
    occupies: frozenset[str]
    """PCI addresses and device nodes. No two devices on offer have one in common."""
    count: int = 1
    instances: frozenset[str] = frozenset()
    """The ids of the mediated devices of this type that exist."""


@dataclass
class Finder:
    entries: Sequence[OfferedDevices]
    sysfs: Path
    problems: list[str] = field(default_factory=list)
    """Why something that the file names is not offered."""

    def find(self) -> dict[str, Device]:
        """Of two entries for one piece of hardware, the first counts."""
        found: dict[str, Device] = {}
        for entry in self.entries:
            finder = self._pci if entry.pci else self._mdev if entry.mdev else self._cdi if entry.cdi else self._path
            problems, matched = len(self.problems), list(finder(entry))
            if not matched and len(self.problems) == problems:
                self.problems.append(f"The host has no {entry.pci or entry.mdev or entry.cdi or entry.path}.")
            for device in matched:
                if not _KEY.fullmatch(device.key):
                    self.problems.append(f"{device.key} is not offered: its name is too long, or not plain ASCII.")
                elif other := next((each for each in found.values() if each.occupies & device.occupies), None):
                    if other.key != device.key:
                        self.problems.append(f"{device.key} is not offered by itself, since it goes with {other.key}.")
                else:
                    found[device.key] = device
        return found

    def _pci(self, entry: OfferedDevices) -> Iterator[Device]:
        for folder in sorted(self.sysfs.glob("bus/pci/devices/*")):
            if not _matches(entry.pci, folder):
                continue
            members = sorted(folder.glob("iommu_group/devices/*"))
            group = [member for member in members if not _read(member / "class").startswith(_BRIDGE)]
            if obstacle := self._obstacle(folder, group):
                self.problems.append(f"{folder.name} is not offered: {obstacle}.")
                continue
            model, addresses = parts.pci_name(*_ids(folder)), tuple(member.name for member in group)
            roles = {"physfn": parts.VIRTUAL_FUNCTION, "sriov_totalvfs": parts.PHYSICAL_FUNCTION}
            traits = (*entry.traits, model, *(trait for name, trait in roles.items() if (folder / name).exists()))
            name = entry.resource_class or model
            yield Device(folder.name, "pci", name, traits, _node(folder), addresses, frozenset(addresses))

    def _obstacle(self, folder: Path, group: list[Path]) -> str:
        """A guest takes the whole group away from the host, so all of it must be meant, as a card's sound is."""
        if folder.name not in (member.name for member in group):
            return "it is a bridge" if group else "it is in no IOMMU group. Is the IOMMU turned on?"
        if (folder / "virtfn0").exists():
            return "it has virtual functions, which passing it through would destroy"
        for member in group:
            is_same_card = member.name.rpartition(".")[0] == folder.name.rpartition(".")[0]
            is_harmless = is_same_card and not _read(member / "class").startswith(_STORAGE_OR_NETWORK)
            if not (is_harmless or any(_matches(entry.pci, member) for entry in self.entries)):
                return f"its IOMMU group also holds {member.name}, which the file does not offer"
        return ""

    def _mdev(self, entry: OfferedDevices) -> Iterator[Device]:
        """The entry is TYPE or PARENT/TYPE. A parent gives one type, since its types draw on the same memory."""
        wanted_parent, _, wanted_type = entry.mdev.rpartition("/")
        for folder in sorted(self.sysfs.glob("class/mdev_bus/*/mdev_supported_types/*")):
            parent = folder.parent.parent
            if folder.name != wanted_type or not fnmatchcase(parent.name, wanted_parent or "*"):
                continue
            instances = frozenset(each.name for each in folder.glob("devices/*"))
            if count := int(_read(folder / "available_instances") or 0) + len(instances):
                traits = (*entry.traits, "CUSTOM_MDEV_" + re.sub("[^A-Z0-9]", "_", folder.name.upper()))
                key, name, own = (
                    f"{parent.name}/{folder.name}",
                    entry.resource_class or "VGPU",
                    frozenset([parent.name]),
                )
                yield Device(key, "mdev", name, traits, _node(parent), (str(folder),), own, count, instances)

    def _path(self, entry: OfferedDevices) -> Iterator[Device]:
        for path in sorted(Path("/").glob(entry.path.lstrip("/") or "*")):
            if path.is_char_device() or path.is_block_device():
                yield self._of_nodes(entry, "path", str(path), str(path.resolve()), [path])

    def _cdi(self, entry: OfferedDevices) -> Iterator[Device]:
        kind, _, name = entry.cdi.partition("=")
        for file in (file for folder in CDI_FOLDERS for file in sorted(folder.glob("*"))):
            try:
                spec = yaml.load(file.read_bytes(), yaml.BaseLoader) if file.suffix in (".json", ".yaml") else {}
                named = [each for each in spec["devices"] if each["name"] == name] if spec.get("kind") == kind else []
                paths = [[_host_path(node) for node in each["containerEdits"].get("deviceNodes", ())] for each in named]
            except (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError):
                self.problems.append(f"{file} is no CDI spec.")
                continue
            yield from (self._of_nodes(entry, "cdi", entry.cdi, entry.cdi, each) for each in paths)

    def _of_nodes(
        self, entry: OfferedDevices, type: Literal["cdi", "path"], key: str, handle: str, paths: list[Path]
    ) -> Device:
        cards = [card for path in paths if (card := self._card_of(path))]
        occupies = frozenset([key, *(str(path.resolve()) for path in paths), *(card.name for card in cards)])
        node = _node(cards[0]) if cards else -1
        return Device(key, type, entry.resource_class, tuple(entry.traits), node, (handle,), occupies)

    def _card_of(self, path: Path) -> Path | None:
        """The PCI device that a device node belongs to directly, as a render node does to its GPU."""
        with suppress(OSError):
            status = path.stat()
            kind, number = "block" if stat.S_ISBLK(status.st_mode) else "char", status.st_rdev
            card = (self.sysfs / f"dev/{kind}/{os.major(number)}:{os.minor(number)}/device").resolve()
            return card if _ADDRESS.fullmatch(card.name) else None
        return None


def _host_path(node: Any) -> Path:
    return Path(node.get("hostPath") or node["path"])


def _matches(pattern: str, folder: Path) -> bool:
    return fnmatchcase(folder.name, pattern) if "." in pattern else pattern == ":".join(_ids(folder))


def _ids(folder: Path) -> tuple[str, str]:
    return _read(folder / "vendor").removeprefix("0x"), _read(folder / "device").removeprefix("0x")


def _node(folder: Path) -> int:
    return int(_read(folder / "numa_node") or -1)


def _read(path: Path) -> str:
    """Empty for an attribute that the device lacks, or has lost by being unplugged."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""
